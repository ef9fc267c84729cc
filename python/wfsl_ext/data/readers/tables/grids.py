"""Text or a sheet as ragged rows, in which to look for a header and for the line of a fault."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.limits import LONGEST_CELL
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.tables.cells import Kind
from wfsl_ext.data.readers.tables.table import LONG_CELL, SAMPLE_ROWS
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


def _split(lines: Iterable[str], delimiter: str, line: int) -> list[str] | None:
    """The cells of the first row, or None if a quote in it is not closed properly."""
    before = csv.field_size_limit(LONGEST_CELL)
    try:  # Strict, or one stray quote would swallow the rows after it.
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(f"line {line} {LONG_CELL}, or a quote that is not closed") from None
        return None
    finally:
        csv.field_size_limit(before)


def _patterns(line: str, delimiter: str) -> list[tuple[int, str]]:
    """What rows of one table share: a label, or the form of a number, in the same column."""
    return list(enumerate(map(str.strip, re.sub(r"-?\d+", "0", line).split(delimiter))))


def _usual_patterns(utf8: bytes, delimiter: str) -> set[tuple[int, str]]:
    lines = re.sub('"[^"]*"', "", utf8[:_SAMPLE_CHARACTERS].decode(errors="ignore")).splitlines()
    return {found for line in lines for found in _patterns(line, delimiter) if found[1]}


class Grid:
    def __init__(self, utf8: bytes, choices: Choices) -> None:
        self.utf8, self.choices = utf8, choices
        self.ends_mid_line = utf8[-1:] not in b"\r\n"
        self.stray_quotes: dict[str, int] = {}  # The first line that has one, by the delimiter.
        self._usual = cache(partial(_usual_patterns, utf8))

    def _lines(self, delimiter: str) -> Iterator[tuple[int, str]]:
        padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8"), 1):
            if number > self.choices.skip_lines:
                line = line.removeprefix("\ufeff")  # Files that were joined keep their marks.
                line = line.strip() + "\n" if delimiter == " " else line
                is_padded = '" ' in line and delimiter != WHOLE_LINES
                yield number, padding.sub('"', line) if is_padded else line

    def _is_stray(self, lines: list[str], cells: list[str] | None, mark: str, width: int) -> bool:
        """Whether a quote on the first line is only text, though it made `cells` of them all."""
        is_bare = mark in ("\t", ONE_COLUMN)  # Such files are often written with no quoting.
        if cells is None:
            in_sentence = re.search(f'"[^{re.escape(mark)}"]*"? ', lines[0])
            fits = lines[0].count(mark) + 1 == width
            return (fits or not width) if is_bare else bool(fits and in_sentence)
        if len(lines) == 1 or {n.count(mark) + 1 for n in lines if n.strip()} != {len(cells)} - {1}:
            return False
        # Each line could be a row. It is one if what the quotes enclose is like the other rows.
        column = ["\n" in cell for cell in cells].index(True)
        enclosed = _patterns(lines[0], mark)[column + 1 :], _patterns(lines[-1], mark)[:column]
        return is_bare or all(self._usual(mark).intersection(part) for part in enclosed if part)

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
            cells = [text] if delimiter == WHOLE_LINES else _split(texts(taken), delimiter, number)
            if self._is_stray([line for _, line in taken], cells, delimiter, width):
                cells = text.split(delimiter)
                again += taken[:0:-1]
                self.stray_quotes.setdefault(delimiter, number)
            elif cells is None:
                cause = "has a quote that is not closed properly, or the file is cut short"
                raise InputError(f"line {number} {cause}")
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
