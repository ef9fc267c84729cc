"""Tells of texts that a model cannot read, since all of them get much the same embedding."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wfsl_ext.encoders.found_model import FoundModel
from wfsl_ext.errors import warn_caller

_CHARACTERS_TRIED = 500


@functools.lru_cache(maxsize=2)
def _tokenizer(path: Path, _fingerprint: str) -> Any:
    """Not the model's own, which a full cache never loads."""
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(path))


def _is_unknown(tokenizer: Any, text: str) -> bool:
    """Whether the unknown token stands for most of it."""
    unknown = tokenizer.token_to_id("[UNK]"), tokenizer.token_to_id("<unk>")
    found = tokenizer.encode(text[:_CHARACTERS_TRIED])
    spans = zip(found.ids, found.offsets, strict=True)
    return (
        sum(end - start if token in unknown else start - end for token, (start, end) in spans) > 0
    )


def warn_of_unknown_characters(model: FoundModel, texts: Sequence[Any], source: str) -> None:
    path, rows = next((path for path in model.files if path.name == "tokenizer.json"), None), []
    with contextlib.suppress(Exception):  # The library raises no narrower kind.
        for row, text in enumerate(texts if path else ()):
            if not text.isascii() and _is_unknown(_tokenizer(path, model.fingerprint), text):
                rows.append(row)
    if rows:
        warn_caller(
            f"{source}: the encoder does not know the characters of {len(rows):,} of "
            f"{len(texts):,} texts, so it cannot tell them apart, first at row {rows[0]} (counting "
            f"from 0), {texts[rows[0]][:30]!r}; choose a multilingual encoder",
            UserWarning,
        )
