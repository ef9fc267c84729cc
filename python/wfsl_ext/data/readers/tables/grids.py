"""Text or a sheet as ragged rows, in which to look for a header and for the line of a fault."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.tables.cells import Kind
from wfsl_ext.data.readers.tables.table import SAMPLE_ROWS, check_length
from wfsl_ext.errors import InputError

DELIMITERS = "\t;|, "  # The rarer a mark is inside a cell, the more it says.
ONE_COLUMN = "\x1f"  # A delimiter that no text holds.
WHOLE_LINES = "\n"  # As a delimiter: each line is one cell, with any quotes that it has.

_SAMPLE_CHARACTERS, _LEAST_SAMPLE_ROWS = 200_000, 12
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


def _split(lines: Iterable[str], delimiter: str) -> list[str] | None:
    """The cells of the first row, or None if a quote in it is not closed properly."""
    before = csv.field_size_limit(2**31 - 1)
    try:  # Strict, or one stray quote would swallow the rows after it.
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    finally:
        csv.field_size_limit(before)


def _patterns(line: str, delimiter: str) -> set[tuple[int, str]]:
    """What rows of one table share: a label, or the form of a number, in the same column."""
    cells = re.sub(r"-?\d+", "0", line).split(delimiter)
    return {(column, cell.strip()) for column, cell in enumerate(cells) if cell.strip()}


def _patterns_at_start(utf8: bytes, delimiter: str) -> set[tuple[int, str]]:
    lines = utf8[:_SAMPLE_CHARACTERS].decode(errors="ignore").splitlines()
    plain = (line for line in lines if '"' not in line and delimiter in line)
    return {pattern for line in plain for pattern in _patterns(line, delimiter)}


class Grid:
    def __init__(self, utf8: bytes, choices: Choices) -> None:
        self.utf8, self.choices = utf8, choices
        self.ends_mid_line = utf8[-1:] not in b"\r\n"
        self.stray_quotes: dict[str, int] = {}  # The first line that has one, by the delimiter.
        self._plain_patterns = cache(partial(_patterns_at_start, utf8))

    def _lines(self, delimiter: str) -> Iterator[tuple[int, str]]:
        padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8"), 1):
            if number > self.choices.skip_lines:
                line = line.removeprefix("\ufeff")  # Files that were joined keep their marks.
                line = line.strip() + "\n" if delimiter == " " else line
                is_padded = '" ' in line and delimiter != WHOLE_LINES
                yield number, padding.sub('"', line) if is_padded else line

    def _is_stray(self, lines: list[str], is_closed: bool, delimiter: str, width: int) -> bool:
        """Whether the quote that opens on the first of these lines is only part of a text."""
        if not is_closed:
            is_bare = delimiter in (
                "\t",
                ONE_COLUMN,
            )  # Such files are often written with no quotes.
            in_sentence = re.search(f'"[^{re.escape(delimiter)}"]*["]? ', lines[0])
            fits = lines[0].count(delimiter) + 1 == width
            return (is_bare and (fits or not width)) or bool(fits and in_sentence)
        return (len(lines) > 1 and delimiter in lines[0]) and all(
            line.count(delimiter) + 1 == (width or lines[0].count(delimiter) + 1)
            and (delimiter == "\t" or _patterns(line, delimiter) & self._plain_patterns(delimiter))
            for line in lines
            if line.strip()
        )

    def rows(self, delimiter: str, keeps_quoted: bool = False) -> Iterator[Row]:
        """The rows that are not blank, with no spaces around their cells. `""` may count as one."""
        lines, again, width = self._lines(delimiter), list[tuple[int, str]](), 0

        def texts(taken: list[tuple[int, str]]) -> Iterator[str]:
            yield taken[0][1]
            while line := again.pop() if again else next(lines, None):
                taken.append(line)
                yield line[1]

        while first := again.pop() if again else next(lines, None):
            (number, text), taken = first, [first]
            cells = [text] if delimiter == WHOLE_LINES else _split(texts(taken), delimiter)
            if self._is_stray([line for _, line in taken], cells is not None, delimiter, width):
                cells = text.split(delimiter)
                again += taken[:0:-1]
                self.stray_quotes.setdefault(delimiter, number)
            if cells is None:
                raise InputError(
                    f"line {number} has a quote that is not closed properly, or the file is cut short"
                )
            check_length(max(cells, key=len, default=""), partial("line {}".format, number))
            if any(cells := list(map(str.strip, cells))) or (keeps_quoted and '"' in text):
                width = len(cells)
                yield Row(number, cells)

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


def mended(text: str) -> str:
    """Half of a pair of surrogates, as a text that was cut inside an emoji has, is no text."""
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)


def sheet_rows(rows: Iterable[Sequence[Any]], choices: Choices) -> Iterator[Row]:
    """The rows that are not blank, with each value as CSV would spell it."""
    nbytes, decimal = 0, choices.decimal or "."
    for line, values in enumerate(rows, 1):
        cells = []
        for value in values:
            text = "" if value is None else mended(str(value).strip())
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
