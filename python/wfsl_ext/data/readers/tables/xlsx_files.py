"""Excel's workbooks. A sheet is read as the CSV that it would be saved as."""

import warnings
from collections.abc import Iterator
from typing import IO, Any

import openpyxl

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.damage import damaged
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import quote, quote_all
from wfsl_ext.data.readers.stored import library_errors
from wfsl_ext.data.readers.tables.grids import Grid, Row
from wfsl_ext.errors import InputError

_MOST_ROWS = 2**20  # Excel's own limit.
_CELL_BYTES = 64  # A Python string, and its place in a list.


class _Sheet(Grid):
    def __init__(self, rows: list[Row], choices: Choices) -> None:
        super().__init__(b"", choices)
        self._rows = [row for row in rows if row.line > choices.skip_lines]
        self._width = max((len(row.cells) for row in self._rows), default=0)
        choices.limits.check_unpacked(8 * self._width * len(self._rows), "the sheet")

    def rows(self, delimiter: str) -> Iterator[Row]:
        return (Row(n, cells + [""] * (self._width - len(cells))) for n, cells in self._rows)


def _cell(value: Any, decimal: str) -> str:
    text = "" if value is None else str(value).strip()
    return text.replace(".", decimal) if isinstance(value, float) else text


def _rows(sheet: Any, choices: Choices) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    nbytes = 0
    for line, values in enumerate(sheet.values, 1):
        if line > _MOST_ROWS:
            raise InputError(damaged("a sheet has more rows than Excel allows"))
        cells = [_cell(value, choices.decimal or ".") for value in values]
        # Any number of cells may share one long text.
        nbytes += _CELL_BYTES * len(cells) + sum(map(len, cells))
        choices.limits.check_unpacked(nbytes, "the sheet")
        if any(cells):
            yield Row(line, cells)


def read_sheet(file: IO[bytes], choices: Choices) -> Grid:
    with library_errors(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and charts, which are not read.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        names = [sheet.title for sheet in book.worksheets]
        if choices.sheet is None:
            names = [name for name in names if book[name].sheet_state == "visible"]
            names = [name for name in names if next(_rows(book[name], choices), None)]
            if len(names) > 1:
                raise InputError(
                    f"the table could be on any of the sheets {quote_all(names)}; name one with "
                    f"{keyword('sheet')}"
                )
        elif choices.sheet not in names:
            raise InputError(
                f"{argument('sheet')} is {quote(choices.sheet)}, but the sheets are "
                f"{quote_all(names)}"
            )
        return _Sheet(
            list(_rows(book[choices.sheet or names[0]], choices)) if names else [], choices
        )
