"""CSV, TSV and their kin. Errors give the line, counting from 1 as an editor does."""

import array
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.cells import decimal_mark, kind_of, list_items, number, plain_numbers
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.columns import Kind, Table
from wfsl_ext.data.readers.labels import from_cells
from wfsl_ext.data.readers.names import quote
from wfsl_ext.data.readers.precision import narrowed
from wfsl_ext.data.readers.text_files import Row, TextFile
from wfsl_ext.data.readers.text_layout import find_layout
from wfsl_ext.errors import InputError


class TextTable(Table):
    def __init__(self, file: TextFile, choices: Choices) -> None:
        self._file, self._choices = file, choices
        self._layout = layout = find_layout(file, choices)
        self.has_header, self.kinds = layout.header is not None, layout.kinds
        unnamed = "column{}" if self.has_header else "{}"
        self.names = [name or unnamed.format(i) for i, name in enumerate(layout.names, 1)]
        self._spacers = [
            column
            for column, name in enumerate(layout.names)
            if not name and not any(any(row.cells[column : column + 1]) for row in layout.sample)
        ]
        first = min(set(range(len(self.names))) - set(self._spacers), default=0)
        is_index = self.has_header and not layout.names[first]
        if is_index and self.kinds[first] == Kind.TEXT:  # An index that repeats may be the labels.
            cells = [tuple(row.cells[first : first + 1]) for row in layout.sample]
            is_index = len(set(cells)) == len(cells)
        self.indexes = frozenset(self._spacers + [first] * is_index)
        self.unshown = self._spacers

    def _rows(self) -> Iterator[Row]:
        delimiter, header, names, _, sample = self._layout
        width, row = len(names), sample[0]
        for row in self._file.rows(delimiter):
            # Files that were joined repeat their header.
            if row.line < sample[0].line or (header and row.cells == header.cells):
                continue
            if len(row.cells) < width or any(row.cells[width:]):
                raise self._ragged(row)
            for column in self._spacers:
                if row.cells[column]:
                    raise InputError(f"{self._place(row, column)} has a value, unlike those above")
            yield row
        self._check_ending(row)

    def _ragged(self, row: Row) -> InputError:
        hint = "; the file seems to be cut short" if self._file.ends_mid_line else ""
        if row.line == self._layout.sample[0].line and not self.has_header:
            hint = f"; if it is a title, pass {keyword('skip_lines', row.line)}"
        return InputError(
            f"line {row.line} has {len(row.cells):,} cells, but the table has "
            f"{len(self.names):,} columns{hint}"
        )

    def _check_ending(self, last: Row) -> None:
        """A cut inside the very last cell leaves a table that is otherwise whole."""
        above = (row.cells[-1] for row in self._layout.sample if row.line < last.line)
        if self._file.ends_mid_line and len(last.cells[-1]) < min(map(len, above), default=0):
            self._choices.guesses.append(
                f"line {last.line} has no line end, and its last cell {quote(last.cells[-1])} is "
                "shorter than those above; check that the file is not cut short"
            )

    def _place(self, row: Row, column: int) -> str:
        return f"line {row.line}, column {quote(self.names[column])}"

    def _number(self, cell: str, decimal: str, row: Row, column: int) -> float:
        value = number(cell, decimal, self._choices.decimal is not None)
        if value is not None and math.isfinite(value):
            return value
        if not cell:
            cause = f"has no value ({keyword('ignore_columns')} leaves a column out)"
        elif value is not None:
            cause = f"has {quote(cell)}, a NaN or an infinity"
        elif cell == "...":
            cause = "has a list that was shortened to '...' when printed; save it with .tolist()"
        elif kind_of(cell) == Kind.NUMBER and ("." if decimal == "," else ",") in cell:
            option = keyword("decimal")
            cause = f"has {quote(cell)}, but the decimal mark is {decimal!r}; see {option}"
        else:
            cause = f"has {quote(cell)}, which is not a number"
        raise InputError(f"{self._place(row, column)} {cause}")

    def _parse(self, cells: list[str], decimal: str, row: Row, of: Sequence[int]) -> list[float]:
        values = plain_numbers(cells, decimal)
        if values is not None and math.isfinite(sum(values)):
            return values
        return [self._number(c, decimal, row, column) for c, column in zip(cells, of, strict=True)]

    def _matrix(self, rows: Iterator[list[float]]) -> NDArray[Any]:
        values, width = array.array("d"), 1
        for row in rows:
            width = len(row)
            self._choices.limits.check_unpacked(8 * (len(values) + width), "the embeddings")
            values.fromlist(row)
        if not values:
            raise InputError("the table has a header and no rows")
        return np.frombuffer(values).reshape(-1, width)

    def numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        sample = [row for row in self._layout.sample if len(row.cells) >= len(self.names)]
        decimal = self._choices.decimal or decimal_mark(
            ((row.line, row.cells[column]) for row in sample for column in columns),
            self._layout.delimiter,
        )
        return self._matrix(
            self._parse([row.cells[column] for column in columns], decimal, row, columns)
            for row in self._rows()
        )

    def typed(self, numbers: NDArray[Any], columns: Sequence[int]) -> NDArray[Any]:
        return narrowed(numbers)

    def _lists(self, column: int) -> Iterator[list[float]]:
        first_line = width = 0
        for row in self._rows():
            items = list_items(row.cells[column])
            if not items:
                raise InputError(
                    f"{self._place(row, column)} has {quote(row.cells[column])}, which is not a "
                    "list of numbers"
                )
            if not width:
                first_line, width = row.line, len(items)
                self._choices.limits.check_width(width)
            if len(items) != width:
                raise InputError(
                    f"{self._place(row, column)} has {len(items):,} values, but line "
                    f"{first_line} has {width:,}"
                )
            yield self._parse(items, ".", row, [column] * width)

    def vectors(self, column: int) -> NDArray[Any]:
        return narrowed(self._matrix(self._lists(column)))

    def labels(self, column: int) -> NDArray[Any]:
        cells, lines = [], []
        for row in self._rows():
            if not row.cells[column]:
                raise InputError(f"{self._place(row, column)} has no label")
            cells.append(row.cells[column])
            lines.append(row.line)
        return from_cells(cells, lines, self._choices)

    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        found: list[list[Any]] = [[] for _ in columns]
        for row in self._rows():
            for cells, column in zip(found, columns, strict=True):
                cells.append(row.cells[column])
        return found
