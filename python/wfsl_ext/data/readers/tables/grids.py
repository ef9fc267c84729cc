"""Text or a sheet as ragged rows, in which to look for a header and for the line of a fault."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from wfsl_ext._core.spelling import keyword, limit
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.tables.cells import Kind
from wfsl_ext.data.readers.tables.table import SAMPLE_ROWS
from wfsl_ext.errors import InputError

DELIMITERS = "\t;|, "  # The rarer a mark is inside a cell, the more it says.
ONE_COLUMN = "\x1f"  # A delimiter that no text holds.
WHOLE_LINES = "\n"  # As a delimiter: each line is one cell, with any quotes that it has.

_SAMPLE_CHARACTERS, _LEAST_SAMPLE_ROWS = 200_000, 12
_CHARACTERS_A_VALUE = 100
_STRING_BYTES = 64  # A Python string, and its place in a list.


class Row(NamedTuple):
    line: int  # Where it starts, counting from 1.
    cells: list[str]

    def comes_again(self, column: int, rows: list["Row"]) -> bool:
        """Whether another row has this cell too. A label does, and a column's name does not."""
        others = (row.cells[column : column + 1] for row in rows if row.cells != self.cells)
        return bool(self.cells[column]) and [self.cells[column]] in others


class Layout(NamedTuple):
    delimiter: str
    header: Row | None
    names: list[str]  # One for each column, and empty where the file gives none.
    sample: list[Row]  # The first rows of data.
    kinds: list[Kind] | None = None  # None for a table of words.


def filled_length(cells: list[str]) -> int:
    """Without the empty cells that a spreadsheet pads a row with."""
    return next((i + 1 for i in reversed(range(len(cells))) if cells[i]), 0)


class Grid:
    def __init__(self, utf8: bytes, choices: Choices) -> None:
        self.utf8, self.choices = utf8, choices
        self.ends_mid_line = utf8[-1:] not in b"\r\n"
        self._longest = int(min(_CHARACTERS_A_VALUE * max(choices.limits.width, 10_000), 2**31 - 1))

    def _lines(self, delimiter: str) -> Iterator[str]:
        padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')
        text = io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8")
        for number, line in enumerate(iter(lambda: text.readline(self._longest), ""), 1):
            if len(line) == self._longest:
                raise InputError(
                    f"line {number} is over {self._longest:,} characters long; raise the limit "
                    f"with {limit('width')}"
                )
            if number > self.choices.skip_lines:
                line = line.removeprefix("\ufeff")  # Files that were joined keep their marks.
                line = line.strip() + "\n" if delimiter == " " else line
                yield padding.sub('"', line) if '" ' in line and delimiter != WHOLE_LINES else line

    def rows(self, delimiter: str, keeps_quoted: bool = False) -> Iterator[Row]:
        """The rows that are not blank, with no spaces around their cells. `""` may count as one."""
        lines, first, last = self._lines(delimiter), self.choices.skip_lines + 1, ""
        if delimiter == WHOLE_LINES:
            yield from (Row(n, [s.strip()]) for n, s in enumerate(lines, first) if s.strip())
            return
        lines = (last := text for text in lines)
        # Strict, or one stray quote would swallow the rows after it.
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            line, before = first + reader.line_num, csv.field_size_limit(self._longest)
            try:
                cells = list(map(str.strip, next(reader)))
            except StopIteration:
                return
            except csv.Error as error:
                raise InputError(
                    f"line {line} has a quote that is not closed properly, or the file is cut "
                    f"short ({error})"
                ) from None
            finally:
                csv.field_size_limit(before)
            if any(cells) or (keeps_quoted and '"' in last):
                yield Row(line, cells)

    def sample(self, delimiter: str) -> list[Row]:
        """The first rows. A fault after them is left for the full reading to report."""
        rows: list[Row] = []
        characters = 0
        with contextlib.suppress(InputError):
            for row in self.rows(delimiter):
                rows.append(row)
                characters += sum(map(len, row.cells)) + len(row.cells)
                enough = SAMPLE_ROWS if characters < _SAMPLE_CHARACTERS else _LEAST_SAMPLE_ROWS
                if len(rows) >= enough:
                    break
        return rows

    def note_title(self, first: Row, start: Row) -> None:
        if first.line < start.line:
            self.choices.guesses.append(
                f"the text above line {start.line} is read as a title; "
                f"{keyword('skip_lines')} settles it"
            )


def sheet_rows(rows: Iterable[Sequence[Any]], choices: Choices) -> Iterator[Row]:
    """The rows that are not blank, with each value as CSV would spell it."""
    nbytes, decimal = 0, choices.decimal or "."
    for line, values in enumerate(rows, 1):
        cells = []
        for value in values:
            text = "" if value is None else str(value).strip()
            nbytes += _STRING_BYTES + len(text)  # Any number of cells may share one long text.
            choices.limits.check_unpacked(nbytes, "the start of the sheet")
            cells.append(text.replace(".", decimal) if isinstance(value, float) else text)
        if line > choices.skip_lines and any(cells):
            yield Row(line, cells)


class Sheet(Grid):
    """Rows that are already split into cells."""

    def __init__(self, rows: Iterable[Sequence[Any]], choices: Choices) -> None:
        super().__init__(b"", choices)
        self._rows = list(sheet_rows(rows, choices))
        self._width = max((len(row.cells) for row in self._rows), default=0)
        choices.limits.check_unpacked(8 * self._width * len(self._rows), "the sheet")

    def rows(self, delimiter: str, keeps_quoted: bool = False) -> Iterator[Row]:
        return (Row(n, cells + [""] * (self._width - len(cells))) for n, cells in self._rows)
