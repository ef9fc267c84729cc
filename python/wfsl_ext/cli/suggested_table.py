"""What `wfsl suggest` puts in its table, and how that is undone when the table is read again."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from wfsl_ext._core.csv_lines import unguarded
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.texts import column_names, read_texts
from wfsl_ext.errors import InputError

ROW = "row"
# Where a suggested picture is. It stays there, since a class folder could not mark it.
PATH = "path"
# Only this column can tell a text that was guarded from one that really starts with a quote.
QUOTE_ADDED = "quote_added"

_START = re.compile(rb'(\xef\xbb\xbf)?"?row\b')


def numbered_dimensions(width: int) -> list[str]:
    return [f"e{i}" for i in range(width)]


def _header(path: Path, choices: Choices) -> list[str]:
    """Nothing for another kind of file. The reader proper reports what is wrong with it."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                if not _START.match(file.read(16)):
                    return []
            return column_names(str(path), choices)
    return []


def own_dimensions(path: Path, choices: Choices) -> list[str] | None:
    """The columns that hold the embedding, so that no id is taken for one."""
    header = _header(path, choices)
    last = header[header.index("e0") :] if "e0" in header else None
    return last if last and last == numbered_dimensions(len(last)) else None


def read_listed_pictures(path: Path, choices: Choices) -> Inputs[list[Path]]:
    if PATH not in column_names(str(path), choices):
        raise InputError(
            f"{path}: is neither a folder of pictures nor a table of them from `wfsl suggest`"
        )
    listed = read_texts(str(path), replace(choices, text_column=PATH))
    pictures = [path.parent / cell for cell in listed.items]
    for picture in pictures:
        if not picture.is_file():
            raise InputError(f"{path}: lists {picture}, which is not there; correct its {PATH!r}")
        choices.limits.check_file(picture)
    return Inputs(pictures, listed.labels, suggested=listed.suggested)


def read_unguarded_texts(path: Path, choices: Choices) -> Inputs[list[str]]:
    if QUOTE_ADDED not in _header(path, choices):
        return read_texts(str(path), choices)
    ignored = ",".join(filter(None, [str(choices.ignore_columns or ""), QUOTE_ADDED]))
    inputs = read_texts(str(path), replace(choices, ignore_columns=ignored))
    only_marks = replace(
        choices, text_column=QUOTE_ADDED, labelled=False, label_file=None, labels_key=None
    )
    marks = read_texts(str(path), replace(only_marks, ignore_columns=(), guesses=[])).items
    texts = [
        unguarded(text).strip() if mark.casefold() == "true" else text
        for text, mark in zip(inputs.items, marks, strict=True)
    ]
    return replace(inputs, items=texts)
