"""Reads a command's FILE, and embeds it if it holds texts or pictures.

Reading is quick and embedding is slow, so a command reads and checks all that it can first.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.cli.messages import note
from wfsl_ext.cli.outputs import refuse_replacing
from wfsl_ext.cli.reading import Reading
from wfsl_ext.cli.suggested_table import own_dimensions, read_listed_pictures, read_unguarded_texts
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labelled import read_embeddings
from wfsl_ext.data.readers.names import is_text, shard_names
from wfsl_ext.data.readers.texts import column_names
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress

if TYPE_CHECKING:  # These bring torch, which a refused file should not wait for.
    from wfsl_ext.classifiers.rows import Rows
    from wfsl_ext.encoders.encoder import Encoder
    from wfsl_ext.encoders.found_model import Takes

_TABLE_SUFFIXES = {
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".feather",
    ".arrow",
    ".xlsx",
}


@dataclass(frozen=True)
class Source:
    path: Path
    inputs: Inputs[Any]
    holds: Takes | None  # None for embeddings.
    guesses: list[str]
    reading: Reading

    def __len__(self) -> int:
        return len(self.inputs.items)

    @property
    def labels(self) -> NDArray[Any]:
        assert self.inputs.labels is not None
        return self.inputs.labels

    def named_labels(self, other: Source | None = None) -> NDArray[Any]:
        """Class numbers as the names that this file gives them, or else that the other does."""
        names = self.inputs.class_names or (other and other.inputs.class_names) or []
        is_named = self.labels.dtype.kind in "iu" and len(set(names)) == len(names)
        if not (is_named and 0 <= self.labels.min() <= self.labels.max() < len(names)):
            return self.labels
        return np.array(names)[self.labels]

    @property
    def noun(self) -> str:
        """What one of its rows is called."""
        return (self.holds or "rows").removesuffix("s")

    @property
    def suggested(self) -> NDArray[np.bool_]:
        marks = self.inputs.suggested
        return np.zeros(len(self), dtype=bool) if marks is None else marks

    def require_random_sample(self) -> None:
        if self.suggested.any():
            raise InputError(
                f"{self.path}: `wfsl suggest` chose {self.suggested.sum():,} of its {self.noun}s, "
                "so they are no random sample. Give them to fit, and hold out random ones."
            )

    def noted(self) -> Source:
        """Tells the user what the reader had to guess."""
        for guess in self.guesses:
            note(guess)
        return self

    def encoder(self, name: str | None, record: dict[str, str] | None = None) -> Encoder | None:
        """`record` is that of the classifier whose encoder it must be."""
        if name is None or self.holds is None:
            return None
        from wfsl_ext.encoders.encoder import Encoder

        device, level, shown = self.reading.device, self.reading.white_level, Progress(shown=True)
        encoder = Encoder(name, device=device, white_level=level, cache=True, progress=shown)
        encoder = encoder.matching(record or {})
        self._require_kind(encoder)
        return encoder

    def _require_kind(self, encoder: Encoder) -> None:
        if (takes := encoder.model(self.holds).takes) != self.holds:
            wanted = "a table of texts" if takes == "texts" else "a folder of pictures"
            raise InputError(f"{self.path}: {encoder.name} embeds {takes}, so it needs {wanted}")

    def protect(self, encoder: Encoder | None, out: Path | None, flag: str = "--out") -> None:
        """The pictures, the shards and the encoder's files are inputs too."""
        refuse_replacing(out, flag, self.inputs.items if self.holds == "pictures" else ())
        refuse_replacing(out, flag, self.path.iterdir() if holds_tables(self.path) else ())
        refuse_replacing(out, flag, encoder.model().files if encoder else ())

    def rows(self, encoder: Encoder | None) -> Rows:
        from wfsl_ext.classifiers.rows import Rows

        if encoder is None:
            return Rows(self.inputs.items)
        self._require_kind(encoder)
        return Rows.embedded(self.inputs.items, encoder, str(self.path))


def holds_tables(path: Path) -> bool:
    """Whether it is a folder of shards, which only their names can tell from one of pictures."""
    names = shard_names(os.listdir(path)) if path.is_dir() and os.access(path, os.R_OK) else []
    return bool(names) and all(
        _TABLE_SUFFIXES.intersection(Path(n.lower()).suffixes) for n in names
    )


def read_source(
    path: Path,
    reading: Reading,
    is_encoded: bool,
    dimensions: list[str] | None = None,
    after: Takes | None = None,
) -> Source:
    """`dimensions` names the columns that a table of embeddings is expected to have.

    `after` is what the file before it held.
    """
    choices = replace(reading.choices(), dimensions=dimensions)
    inputs: Inputs[Any]
    holds: Takes | None
    if is_encoded and path.is_dir() and not holds_tables(path):
        from wfsl_ext.data.images.picture_inputs import list_pictures

        inputs, holds = list_pictures(path, choices), "pictures"
    elif after == "pictures":
        inputs, holds = read_listed_pictures(path, choices), "pictures"
    elif is_encoded:
        inputs, holds = read_unguarded_texts(path, choices), "texts"
    else:
        inputs, holds = _read_embeddings(path, choices), None
    if reading.white_level is not None and holds != "pictures":
        raise InputError(f"--white-level does not apply: {path} is not a folder of pictures")
    return Source(path, inputs, holds, choices.guesses, reading)


def _read_embeddings(path: Path, choices: Choices) -> Inputs[NDArray[Any]]:
    if choices.dimensions is None:
        choices = replace(choices, dimensions=own_dimensions(path, choices))
    try:
        return read_embeddings(str(path), choices)
    except InputError as error:
        if path.is_dir() and not holds_tables(path):
            raise InputError(f"{error} (a folder of pictures needs --encoder)") from None
        if any(map(is_text, column_names(str(path), choices))):
            raise InputError(f"{error} (to embed its texts, pass --encoder)") from None
        raise


def check_width(path: Path, rows: Rows, expected: int, owner: object) -> None:
    if (width := rows.vectors.shape[1]) != expected:
        raise InputError(
            f"{path}: the embeddings have width {width:,}, but those of {owner} have width "
            f"{expected:,}"
        )
