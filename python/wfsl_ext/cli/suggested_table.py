"""What `wfsl suggest` puts in its table, and how that is undone when the table is read again."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wfsl_ext._core.csv_lines import unguarded
from wfsl_ext.data.readers.inputs import Inputs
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
    return Inputs(
        pictures, listed.labels, listed.beside, suggested=listed.suggested, kept=listed.kept
    )


def unguarded_texts(table: Table) -> Inputs[list[str]]:
    if not {ROW, QUOTE_ADDED} <= set(table.names):
        return texts_in(table)
    ignored = ",".join(filter(None, [str(table.choices.ignore_columns or ""), QUOTE_ADDED]))
    table.choices = replace(table.choices, ignore_columns=ignored)
    inputs, marks = texts_in(table), table.cells(table.names.index(QUOTE_ADDED))
    texts = [
        unguarded(text).strip() if str(marks[row]).casefold() == "true" else text
        for text, row in zip(inputs.items, inputs.row_numbers, strict=True)
    ]
    return replace(inputs, items=texts)
