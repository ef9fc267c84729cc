"""Reads a command's FILE, and embeds it if it holds texts or pictures.

Reading is quick and embedding is slow, so a command reads and checks all that it can first.
"""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.cli.messages import note
from wfsl_ext.cli.names_table import names_in
from wfsl_ext.cli.options import given
from wfsl_ext.cli.outputs import refuse_replacing
from wfsl_ext.cli.reading import Reading
from wfsl_ext.cli.tables import read_file
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.formats import naming_guesses, opened, shards_in
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labels import merged
from wfsl_ext.data.readers.names import NEEDED_TABLE, is_picture, is_table, quote, quote_all
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress

if TYPE_CHECKING:  # These bring torch, which a refused file should not wait for.
    from wfsl_ext.classifiers.rows import Rows
    from wfsl_ext.encoders.encoder import Encoder
    from wfsl_ext.encoders.found_model import Takes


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
        if self.inputs.class_names or other is None:
            return named(self.labels, self.inputs.class_names)
        return named_as_in_another(self.labels, other.inputs.class_names)

    @property
    def row_numbers(self) -> NDArray[np.intp]:
        """Where each row is among the file's rows of data, counting from 0."""
        return self.inputs.row_numbers

    def remembered(self) -> dict[str, str]:
        """What a model must keep of how this file was read, to read later ones alike."""
        names = self.inputs.class_names
        return self.inputs.columns | ({"class_names": json.dumps(names)} if names else {})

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
        own = given(prompt=self.reading.prompt)
        encoder = Encoder(name, device=device, white_level=level, cache=True, progress=shown, **own)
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
        refuse_replacing(out, flag, [self.path / name for name in _table_names(self.path)])
        refuse_replacing(out, flag, encoder.model().files if encoder else ())

    def rows(self, encoder: Encoder | None) -> Rows:
        from wfsl_ext.classifiers.rows import Rows

        if encoder is None:
            return Rows(self.inputs.items)
        self._require_kind(encoder)
        return Rows.embedded(self.inputs.items, encoder, str(self.path))


def named(labels: NDArray[Any], names: list[str] | None) -> NDArray[Any]:
    """Class numbers as their names, if those tell them apart. One with no name stays as it is."""
    if not (names and labels.dtype.kind in "iu" and len(set(names)) == len(names)):
        return labels
    numbers, positions = np.unique(labels, return_inverse=True)
    return np.array([names[n] if 0 <= n < len(names) else str(n) for n in numbers])[positions]


def named_as_in_another(labels: NDArray[Any], names: list[str] | None) -> NDArray[Any]:
    """Numbers as the names that another file gives them, unless they are those names."""
    return labels if set(map(str, np.unique(labels))) <= set(names or ()) else named(labels, names)


def _table_names(path: Path) -> list[str]:
    """Those of a folder of shards, which only their names can tell from one of pictures."""
    names = list(shards_in(str(path))) if path.is_dir() and os.access(path, os.R_OK) else []
    return names if all(map(is_table, names)) else []


def is_for_pictures(path: Path) -> bool:
    return path.is_dir() and not _table_names(path)


def _may_hold_embeddings(folder: Path) -> bool:
    """Its tables may have any names, so long as nothing else is there."""
    return not any(is_picture(n) or (folder / n).is_dir() for n in shards_in(str(folder)))


def _read_folder(folder: Path, choices: Choices, is_encoded: bool) -> Inputs[list[Path]]:
    has_pictures = any(is_picture(path.name) for path in folder.rglob("*"))
    if not has_pictures and (text := next(folder.rglob("*.txt"), None)):
        raise InputError(f"{folder}: holds files of text, such as {text}. {NEEDED_TABLE}")
    if not is_encoded:
        raise InputError(f"{folder}: a folder of pictures needs --encoder")
    from wfsl_ext.data.images.picture_inputs import list_pictures

    return list_pictures(folder, replace(choices, merge_labels=None))


def read_source(
    path: Path,
    reading: Reading,
    is_encoded: bool,
    dimensions: list[str] | None = None,
    after: Takes | None = None,
    *,
    remembered: dict[str, str] | None = None,
    may_be_embedded: bool = False,
) -> Source:
    """`dimensions` names the columns that a table of embeddings is expected to have.

    `after` is what the file before it held, and `remembered` is how that file was read. If it
    `may_be_embedded`, a file of arrays needs no encoder.
    """
    choices = replace(reading.choices(), dimensions=dimensions)
    inputs: Inputs[Any]
    holds: Takes | None = (after or "texts") if is_encoded else None
    if is_encoded and is_picture(path.name) and path.is_file():
        raise InputError(f"{path}: is one picture; give the folder that holds it")
    if is_for_pictures(path) and (is_encoded or not _may_hold_embeddings(path)):
        inputs, holds = _read_folder(path, choices, is_encoded), "pictures"
    else:
        choices.refuse("class_folders", because=f"{path} is not a folder of pictures")
        inputs, holds = read_file(path, choices, holds, remembered or {}, may_be_embedded)
    if reading.white_level is not None and holds != "pictures":
        raise InputError(f"--white-level does not apply: {path} is not a folder of pictures")
    if reading.prompt is not None and holds != "texts":
        raise InputError(f"--prompt does not apply: {path} is not read as texts")
    if holds and inputs.labels is not None:
        with naming_guesses(str(path), choices):
            inputs = replace(inputs, labels=(labels := merged(inputs.labels, choices)))
            choices.limits.check_classes(len(np.unique(labels)))
            choices.guesses.extend(two_labels(inputs.items, labels) if holds == "texts" else ())
    return Source(path, inputs, holds, choices.guesses, reading)


def two_labels(texts: list[Any], labels: NDArray[Any]) -> list[str]:
    """A note on the texts that have several labels, if any has."""
    found: dict[str, tuple[str, dict[Any, None]]] = {}
    for text, label in zip(texts, labels.tolist(), strict=True):
        found.setdefault(" ".join(text.lower().split()), (text, {}))[1][label] = None
    torn = [(text, own) for text, own in found.values() if len(own) > 1]
    more = f", and {len(torn) - 1:,} more have several too" if len(torn) > 1 else ""
    return [f"the text {quote(t)} has the labels {quote_all(own)}{more}" for t, own in torn[:1]]


def read_names(path: Path, reading: Reading) -> tuple[NDArray[Any], list[str]]:
    """Each label, and its description. Options about columns and lines belong to the other file."""
    choices = Choices(encoding=reading.encoding, limits=reading.choices().limits)
    with opened(str(path), choices) as (content, _):
        if not callable(content):
            raise InputError("holds no table of labels and their descriptions")
        labels, texts = names_in(content("names"))
    for guess in choices.guesses:
        note(guess)
    return labels, texts


def check_width(path: Path, rows: Rows, expected: int, owner: object) -> None:
    if (width := rows.vectors.shape[1]) != expected:
        raise InputError(
            f"{path}: the embeddings have width {width:,}, but those of {owner} have width "
            f"{expected:,}"
        )
