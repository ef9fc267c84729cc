"""Embeds texts or pictures a batch at a time, and only those that the cache lacks."""

import contextlib
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.storage import file_errors
from wfsl_ext.data.embeddings import GuessWarning
from wfsl_ext.data.images.levels import range_warning
from wfsl_ext.data.images.pictures import Encoded, deep_extremes
from wfsl_ext.encoders.cache import Cache
from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.errors import InputError, warn_caller
from wfsl_ext.progress import Progress

# sentence-transformers sorts a batch by length and splits it again, which saves padding.
_BATCH = {"texts": 192, "pictures": 16}


def _read(item: str | Path, white_level: float | None) -> tuple[bytes, str | Encoded]:
    """The digest of the content, and the content as a model takes it."""
    if isinstance(item, str):
        return hashlib.sha256(item.encode(errors="surrogatepass")).digest(), item
    with file_errors(item):
        content = item.read_bytes()
    digest = hashlib.sha256(content).digest()
    if white_level is not None:
        digest = hashlib.sha256(digest + repr(white_level).encode()).digest()
    return digest, Encoded(str(item), content, white_level)


def embed_all(
    encoder: Encoder,
    items: Sequence[str] | Sequence[Path],
    source: str,
    progress: Progress,
    device: str | None = None,
) -> NDArray[np.float32]:
    """`[len(items), D]`. Equal items get equal rows. Messages call the items `source`."""
    model = functools.cache(lambda: encoder.load(device))  # A full cache never loads it.
    embeddings, cut_at = np.empty((0, 0), np.float32), np.zeros(len(items), np.int32)
    step = _BATCH[encoder.takes]
    with (
        contextlib.closing(Cache(encoder.fingerprint)) as cache,
        progress.task(f"wfsl: embedding {encoder.takes}", len(items)) as task,
    ):
        for start in range(0, len(items), step):
            batch = [_read(item, encoder.white_level) for item in items[start : start + step]]
            known = cache.read(dict(batch))
            if new := {digest: content for digest, content in batch if digest not in known}:
                fresh = dict(zip(new, model()(list(new.values())), strict=True))
                if not all(np.isfinite(vector).all() for vector, _ in fresh.values()):
                    raise InputError(f"{encoder.name}: gives a NaN or an infinity for {source}")
                cache.write(fresh)
                known |= fresh
            for row, (digest, _) in enumerate(batch, start):
                if row == 0:
                    embeddings = np.empty((len(items), len(known[digest].vector)), np.float32)
                embeddings[row], cut_at[row] = known[digest]
            task.advance(len(batch))
    extremes = deep_extremes(item for item in items if isinstance(item, Path))
    if sentence := range_warning(source, extremes, encoder.white_level):
        warn_caller(sentence, GuessWarning)
    if len(cut := cut_at.nonzero()[0]):
        warn_caller(
            f"{source}: the encoder reads only the first {cut_at.max():,} tokens of a text, which "
            f"cuts {len(cut):,} of {len(items):,} texts, first at row {cut[0]} (counting from 0)",
            UserWarning,
        )
    return embeddings
