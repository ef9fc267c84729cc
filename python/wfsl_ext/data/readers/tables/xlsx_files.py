"""Excel's workbooks. A sheet is read as the CSV that it would be saved as."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.utils import escape, range_boundaries

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.damage import damaged, library_errors
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.readers import packed
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import is_label, quote, quote_all
from wfsl_ext.data.readers.tables.cells import DATA, kind_of
from wfsl_ext.data.readers.tables.grids import Sheet, sheet_rows
from wfsl_ext.errors import InputError

_MOST_ROWS = 2**20  # Excel's own limit.
_SAMPLE_ROWS = 20
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_TAG_BYTES = 64  # The least that an XML parser takes for one.


def _merged_cells(archive: zipfile.ZipFile, limits: Limits) -> dict[str, list[bytes]]:
    """Those of each part, which openpyxl skips as it streams. Each part is checked on the way."""
    tags, merged = 0, {}
    for name in archive.namelist():
        xml = packed.member(archive, name, limits)
        merged[name] = _MERGED.findall(xml)
        tags += xml.count(b"<")
        limits.check_unpacked(tags * _TAG_BYTES, "the start of the workbook")
        # A cell holds 32,767 characters, and expat takes quadratic time on one long tag.
        starts = range(0, len(xml) - packed.PIECE_BYTES, packed.PIECE_BYTES)
        is_long = any(xml.find(b"<", start, start + packed.PIECE_BYTES) < 0 for start in starts)
        if is_long and re.fullmatch(r"xl/.*\.(xml|rels)", name):
            raise InputError(damaged("a tag or a cell is longer than Excel allows"))
    return merged


def _rows(sheet: Any, merged: dict[str, list[bytes]]) -> Iterator[list[Any]]:
    """The value of a merged cell serves each of its rows that is not blank."""
    sheet.reset_dimensions()  # Some programs state them wrongly.
    starts, serving = defaultdict(list), dict[int, tuple[int, Any]]()
    for ref in merged.get(sheet._worksheet_path, ()):
        left, top, _, bottom = range_boundaries(ref.decode())
        starts[top].append((left - 1, bottom))
    for line, values in enumerate(sheet.values, 1):
        if line > _MOST_ROWS:
            raise InputError(damaged("a sheet has more rows than Excel allows"))
        # Excel spells a carriage return as _x000D_.
        row = [re.sub("\r\n?", "\n", escape.unescape(v)) if type(v) is str else v for v in values]
        serving = {column: cell for column, cell in serving.items() if cell[0] >= line}
        serving |= {c: (bottom, row[c]) for c, bottom in starts.get(line, ()) if c < len(row)}
        for column, (_, value) in serving.items() if set(row) - {None} else ():
            row += [None] * (column + 1 - len(row))
            row[column] = value
        yield row


def _likeliest(sheets: dict[str, Any], choices: Choices) -> list[str]:
    """The visible sheets that have cells, or the one among them that is more than notes."""
    filled, tables = [], []
    for name in (name for name, sheet in sheets.items() if sheet.sheet_state == "visible"):
        rows = [r.cells for r in islice(sheet_rows(_rows(sheets[name], {}), choices), _SAMPLE_ROWS)]
        filled += [name] * bool(rows)
        has_header = any(len(row) > 1 and any(map(is_label, row)) for row in rows[:-1])
        data = sum(any(kind_of(cell) in DATA for cell in row) for row in rows)
        tables += [name] * (has_header or 2 * data > len(rows) > 1)
    if len(tables) == 1 < len(filled):
        choices.guesses.append(f"sheet {quote(tables[0])} is read; {keyword('sheet')} settles it")
    return tables or filled


def read_sheet(file: IO[bytes], archive: zipfile.ZipFile, choices: Choices) -> Sheet:
    merged = _merged_cells(archive, choices.limits)
    with library_errors(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and charts, which are not read.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if choices.sheet is None:
            names = _likeliest(sheets, choices)
        elif choices.sheet in sheets:
            names = [choices.sheet]
        else:
            found = f"the sheets are {quote_all(sheets)}"
            raise InputError(f"{argument('sheet')} is {quote(choices.sheet)}, but {found}")
        if len(names) > 1:
            raise InputError(
                f"the table could be on any of the sheets {quote_all(names)}; name one with "
                f"{keyword('sheet')}"
            )
        return Sheet(_rows(sheets[names[0]], merged) if names else [], choices)
