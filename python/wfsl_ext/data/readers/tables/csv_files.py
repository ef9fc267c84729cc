"""CSV, TSV and their kin, as pyarrow reads them. Errors give the line, as an editor counts it."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.damage import NoRows
from wfsl_ext.data.limits import unpacked_bytes
from wfsl_ext.data.readers.inputs import Wanted
from wfsl_ext.data.readers.names import is_identifier, is_label, quote
from wfsl_ext.data.readers.tables.cells import Kind, decimal_mark
from wfsl_ext.data.readers.tables.grids import Grid, Layout, Row
from wfsl_ext.data.readers.tables.number_layout import number_layout
from wfsl_ext.data.readers.tables.table import Table
from wfsl_ext.data.readers.tables.word_layout import label_layout, text_layout
from wfsl_ext.errors import InputError

_NO_ROWS = "the table has a header and no rows"
_BLOCK_BYTES = 2**22
_LINE_END = re.compile(rb"[\r\n]")
_CELL_BYTES = 4  # The least that one takes in memory.
_MOST_OTHER_NUMBERS = 100  # Columns such as ids, which may prove to be no part of the embedding.


def _read_csv(
    text: Any, types: list[Any], longest: int, decimal: str = ".", **dialect: Any
) -> list[Any]:
    names = list(map(str, range(len(types))))
    block = min(max(_BLOCK_BYTES, 8 * longest), 2**31 - 1)
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block),
        pyarrow.csv.ParseOptions(**dialect),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=[], decimal_point=decimal
        ),
    ).columns


def _body(grid: Grid, layout: Layout) -> Iterator[Row]:
    """The rows of data, all as wide as the table."""
    delimiter, header, names, sample, kinds = layout
    width, start = len(names), header.line + 1 if header else sample[0].line
    # With one column, `""` is how a program writes a row whose cell is empty.
    for row in grid.rows(delimiter, keeps_quoted=width == 1):
        # Files that were joined repeat their header. With one column, that could be a text.
        is_repeat = header and row.cells == header.cells and (kinds or width > 1)
        if (row.line < start and (header or any(row.cells))) or is_repeat:
            continue
        if (kinds and len(row.cells) < width) or any(row.cells[width:]):
            hint = "; the file seems to be cut short" if grid.ends_mid_line else ""
            if not kinds:
                hint = f"; a text that holds {delimiter!r} needs quotes around it"
            elif row.line == sample[0].line and not header:
                hint = f"; if it is a title, pass {keyword('skip_lines', row.line)}"
            raise InputError(
                f"line {row.line} has {len(row.cells):,} cells, but the table has {width:,} "
                f"columns{hint}"
            )
        yield Row(row.line, row.cells[:width] + [""] * (width - len(row.cells)))


def _read_tidied(grid: Grid, layout: Layout) -> list[Any]:
    """The columns as text. pyarrow takes no padding or ragged rows, so they are removed first."""
    text, longest = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), 0
    writer = csv.writer(text)
    for count, row in enumerate(_body(grid, layout), 1):
        grid.choices.limits.check_unpacked(_CELL_BYTES * count * len(row.cells), "the table")
        longest = max(longest, writer.writerow(row.cells))
    if not longest:
        raise NoRows(_NO_ROWS)
    types = [pa.string()] * len(layout.names)
    return _read_csv(text.detach().getvalue(), types, longest, newlines_in_values=True)


def _has_a_huge_line(text: memoryview) -> bool:
    starts = range(0, len(text) - _BLOCK_BYTES, _BLOCK_BYTES)
    return any(not _LINE_END.search(text, at, at + _BLOCK_BYTES) for at in starts)


def _quotes_enclose_cells(text: memoryview, delimiter: str) -> bool:
    """pyarrow lets any other quote pass, and one that is never closed swallows the rows below."""
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = codes.take(np.r_[quotes[::2] - 1, quotes[1::2] + 1], mode="clip")
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'{delimiter}"\r\n'.encode())).all())


def _read_in_place(grid: Grid, layout: Layout, decimal: str | None) -> list[Any] | None:
    """The columns, with their numbers parsed, or None if the text needs tidying."""
    delimiter, header, names, sample, kinds = layout
    above = re.match(rb"(?:[^\r\n]*(?:\r\n?|\n)){%d}" % (sample[0].line - 1), grid.utf8)
    if not (above and grid.utf8):
        return None
    text, has_quotes = memoryview(grid.utf8)[above.end() :], grid.utf8.find(b'"', above.end()) >= 0
    if has_quotes and not _quotes_enclose_cells(text, delimiter):
        return None
    types = [pa.string()] * max(len(sample[0].cells), len(names))
    # Labels and ids keep their spelling. Any other column can be read again, at a cost.
    for column, name in list(enumerate(names))[1:-1] if kinds and decimal else ():
        if kinds and kinds[column] == Kind.NUMBER and not (is_label(name) or is_identifier(name)):
            types[column] = pa.float64()
    longest, dialect = sum(map(len, sample[0].cells)), {"newlines_in_values": has_quotes}
    if _has_a_huge_line(text):  # Older pyarrow can hang once it has failed on one.
        return None
    try:
        columns = _read_csv(text, types, longest, decimal or ".", delimiter=delimiter, **dialect)
    except ValueError:
        return None
    for column in (i for i, dtype in enumerate(types) if dtype == pa.string()):
        cells = pc.replace_substring_regex(columns[column], "\r\n?", "\n")
        columns[column] = pc.utf8_trim_whitespace(cells)
        spanning = cells.filter(pc.match_substring(cells, "\n"))
        if pc.any(pc.match_substring(spanning, delimiter)).as_py():
            return None  # A stray quote may have swallowed rows.
    # These begin a blank row, a padded one, a repeated header, or a file joined to this one.
    starts = ["", header.cells[0] if header else ""]
    is_odd = any(cell in starts or cell[0] == "\ufeff" for cell in columns[0].unique().to_pylist())
    return None if is_odd or any(map(_is_filled, columns[len(names) :])) else columns[: len(names)]


def _is_filled(column: Any) -> bool:
    return bool(pc.max(pc.binary_length(column)).as_py())


def _layout(grid: Grid, wanted: Wanted) -> Layout:
    choices, limits = grid.choices, grid.choices.limits
    if wanted == "embeddings":
        layout = number_layout(grid, choices)
    elif wanted == "labels":
        layout = label_layout(grid, choices)
    else:
        layout = text_layout(grid, choices, wanted)
    if not layout.sample:
        sum(1 for _ in grid.rows(layout.delimiter))  # Raises what the sample passed over.
        raise NoRows(_NO_ROWS if layout.header else "the file is empty")
    if _CELL_BYTES * len(grid.utf8) > unpacked_bytes(limits) and layout.delimiter != " ":
        limits.check_unpacked(_CELL_BYTES * grid.utf8.count(layout.delimiter.encode()), "the table")
    width = (layout.kinds or []).count(Kind.NUMBER)
    is_all_wanted = not (choices.embedding_columns or choices.ignore_columns)
    if is_all_wanted and width > limits.width + _MOST_OTHER_NUMBERS:
        limits.check_width(width)
    return layout


def _decimal(layout: Layout) -> str | None:
    """None if it is in doubt, since the doubt may lie in a column that is left out."""
    numbers = [i for i, kind in enumerate(layout.kinds or ()) if kind == Kind.NUMBER]
    rows = ([row.cells[i] for i in numbers if i < len(row.cells)] for row in layout.sample)
    with contextlib.suppress(InputError):
        return decimal_mark(rows, str, layout.delimiter)
    return None


def _index_columns(table: Table, layout: Layout) -> frozenset[int]:
    """The columns with no name that only space the others apart, and pandas' index."""
    spacers = []
    for column in (i for i, name in enumerate(layout.names) if not name):
        if not any(any(row.cells[column : column + 1]) for row in layout.sample):
            filled = [row for row, cell in enumerate(table.cells(column)) if cell]
            if filled and layout.kinds:
                raise table.fault(filled[0], column, "has a value, unlike those above")
            spacers += [] if filled else [column]
    for column in spacers:
        table.arrow = table.arrow.set_column(
            column, table.names[column], pa.nulls(len(table.arrow))
        )
    first = min(set(range(len(layout.names))) - set(spacers), default=0)
    is_index = table.has_header and not layout.names[first]
    if is_index and layout.kinds and layout.kinds[first] in (Kind.TEXT, Kind.FLAG):
        cells = [tuple(row.cells[first : first + 1]) for row in layout.sample]
        is_index = len(set(cells)) == len(cells)  # An index that repeats may be the labels.
    return frozenset(spacers + [first] * is_index)


def _check_ending(table: Table, layout: Layout) -> None:
    """A cut inside the very last cell leaves a table that is otherwise whole."""
    last, above = table.arrow[-1][-1].as_py(), layout.sample[: len(table.arrow) - 1]
    if len(last) < min((len(row.cells[-1]) for row in above), default=0):
        table.choices.guesses.append(
            f"{table.place(len(table.arrow) - 1)} has no line end, and its last cell {quote(last)} "
            "is shorter than those above; check that the file is not cut short"
        )


def read_grid(grid: Grid, wanted: Wanted) -> Table:
    layout = _layout(grid, wanted)
    has_header, decimal = any(layout.names), grid.choices.decimal or _decimal(layout)
    unnamed = "column{}" if has_header else "{}"
    names = [name or unnamed.format(i) for i, name in enumerate(layout.names, 1)]

    def read(decimal: str | None) -> Any:
        in_place = len(names) > 1 and _read_in_place(grid, layout, decimal)
        return pa.Table.from_arrays(in_place or _read_tidied(grid, layout), names)

    def place(row: int) -> str:
        return f"line {next(itertools.islice(_body(grid, layout), row, None)).line}"

    kinds = layout.kinds or [Kind.TEXT] * len(names)
    table = Table(read(decimal), kinds, grid.choices, False, has_header, place=place)
    table.as_written, table.delimiter = cache(partial(read, None)), layout.delimiter
    table.decimal = decimal
    if grid.ends_mid_line and layout.kinds:
        _check_ending(table, layout)
    if line := grid.stray_quotes.get(layout.delimiter):
        grid.choices.guesses.append(f"a lone quote is read as text, first on line {line}")
    table.indexes = _index_columns(table, layout)
    return table
