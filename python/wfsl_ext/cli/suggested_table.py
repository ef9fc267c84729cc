"""What `wfsl suggest` puts in its table, and how that is undone when the table is read again."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.csv_lines import unguarded
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.names import MARKED, SUGGESTED, is_label, plain
from wfsl_ext.data.readers.texts import texts_in
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from wfsl_ext.data.readers.tables.table import Table

ROW = "row"
# Where a suggested picture is. It stays there, since a class folder could not mark it.
PATH = "path"
# Only this column can tell a text that was guarded from one that really starts with a quote.
QUOTE_ADDED = "quote_added"


def numbered_dimensions(width: int) -> list[str]:
    return [f"e{i}" for i in range(width)]


def unmarked(table: Table) -> tuple[Table, NDArray[np.bool_] | None]:
    """Less the suggested rows that nobody labelled, and a mask of all that were suggested."""
    from wfsl_ext.data.readers.tables.named_columns import find_columns

    choices, label = table.choices, plain(str(table.choices.label_column or ""))
    ignored = find_columns(table.names, choices.ignore_columns, "ignore_columns")
    for column in set(table.called(SUGGESTED)).difference(ignored) if label != SUGGESTED else ():
        cells = [str(cell or "").strip().lower() for cell in table.cells(column)]
        if set(cells) <= {MARKED, "true", "", "no", "false"}:  # Any other is the user's own.
            marks = np.isin(cells, [MARKED, "true"])
            table.indexes |= {column}
            called = [c for c, name in enumerate(table.names) if is_label(name)]
            labels = table.called(label) if label else called
            if labels and choices.labelled and not choices.label_file:
                rows = zip(*map(table.label_cells, labels), strict=True)
                is_empty = np.array([all(cell is None for cell in row) for row in rows])
                table = table.without(
                    marks & is_empty, "they were suggested, and nobody labelled them"
                )
            return table, marks
    return table, None


def with_own_dimensions(table: Table) -> Table:
    """Names the columns that hold the embedding, so that no id is taken for one."""
    names = table.names
    last = names[names.index("e0") :] if names[0] == ROW and "e0" in names else None
    if table.choices.dimensions is None and last and last == numbered_dimensions(len(last)):
        table.choices = replace(table.choices, dimensions=last)
    return table


def listed_pictures(table: Table, folder: Path) -> Inputs[list[Path]]:
    if PATH not in table.names:
        raise InputError(
            "the model needs a folder of pictures, or a table of them from `wfsl suggest`"
        )
    table.choices = replace(table.choices, text_column=PATH)
    listed = texts_in(table)
    pictures = [folder / cell for cell in listed.items]
    for picture in pictures:
        if not picture.is_file():
            raise InputError(f"lists {picture}, which is not there; correct its {PATH!r}")
        table.choices.limits.check_file(picture)
    found: Inputs[Any] = listed
    return replace(found, items=pictures, columns={})


def are_own_answers(names: list[str]) -> bool:
    """Whether `wfsl predict` wrote a table with these columns."""
    return {"label", "confidence"} <= set(names) and not {"like", "set"}.isdisjoint(names)


def unguarded_texts(table: Table) -> Inputs[list[str]]:
    choices = table.choices
    is_told = choices.label_column or choices.label_file
    if choices.labelled and not is_told and are_own_answers(table.names):
        raise InputError(
            "its column 'label' holds a model's own answers, which prove nothing; name the true "
            "labels with --label-column, even if they are that column, corrected"
        )
    if not {ROW, QUOTE_ADDED} <= set(table.names):
        return texts_in(table)
    ignored = ",".join(filter(None, [str(table.choices.ignore_columns or ""), QUOTE_ADDED]))
    table.choices = replace(table.choices, ignore_columns=ignored)
    inputs, marks = texts_in(table), table.cells(table.names.index(QUOTE_ADDED))
    rows = np.arange(len(marks)) if table.kept is None else np.flatnonzero(table.kept)
    is_guarded = {row for row, mark in zip(rows, marks, strict=True) if str(mark).lower() == "true"}
    texts = [
        unguarded(text).strip() if row in is_guarded else text
        for text, row in zip(inputs.items, inputs.row_numbers, strict=True)
    ]
    return replace(inputs, items=texts)
