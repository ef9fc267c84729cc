"""A text file of labels alone: one per line, or a table with a column of them."""

import contextlib
from typing import Any

from numpy.typing import NDArray

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.columns import find_column
from wfsl_ext.data.readers.labels import from_cells
from wfsl_ext.data.readers.names import is_label, quote_all
from wfsl_ext.data.readers.text_files import DELIMITERS, NO_DELIMITER, Row, TextFile
from wfsl_ext.errors import InputError


def _rows(file: TextFile, choices: Choices) -> list[Row]:
    """Split only if every line splits alike, since a label may hold a comma itself."""
    for delimiter in DELIMITERS if choices.label_column is not None else DELIMITERS.strip(" "):
        with contextlib.suppress(InputError):
            rows = list(file.rows(delimiter))
            widths = {len(row.cells) for row in rows}
            if len(widths) == 1 and widths != {1}:
                return rows
    return list(file.rows(NO_DELIMITER))


def _column(rows: list[Row], choices: Choices) -> tuple[int, bool]:
    """Which column, and whether the first row is a header."""
    first = rows[0].cells
    if choices.label_column is not None:
        numbers = [str(i) for i in range(1, len(first) + 1)]
        is_number = str(choices.label_column) in numbers
        column = find_column(numbers if is_number else first, choices.label_column, "label_column")
        if not is_number:
            return column, True
    else:
        is_series = len(first) == 2 and not first[0]  # From pandas, with its index.
        named = [1] if is_series else [i for i, name in enumerate(first) if is_label(name)]
        if len(first) > 1 and len(named) != 1:
            raise InputError(
                f"cannot tell which cell of {quote_all(first)} is the label; name its column with "
                f"{keyword('label_column')}"
            )
        column = named[0] if named else 0
    comes_again = any(row.cells[column] == first[column] for row in rows[1:])
    return column, not first[0] or (is_label(first[column]) and not comes_again)


def read_text_labels(file: TextFile, choices: Choices) -> NDArray[Any]:
    choices.refuse("labels_key", because="the file is text")
    rows = _rows(file, choices)
    if not rows:
        raise InputError("the file is empty")
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            raise InputError(f"line {row.line} holds a control character")
    column, has_header = _column(rows, choices)
    rows = rows[1:] if has_header else rows
    for row in rows:
        if not row.cells[column]:
            raise InputError(f"line {row.line} has no label")
    return from_cells([row.cells[column] for row in rows], [row.line for row in rows], choices)
