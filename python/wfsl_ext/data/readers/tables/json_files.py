"""JSON and JSON Lines."""

import contextlib
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from wfsl_ext.data.damage import library_errors
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Wanted
from wfsl_ext.data.readers.names import is_label, is_vector
from wfsl_ext.data.readers.objects import open_object
from wfsl_ext.data.readers.stored import Keyed
from wfsl_ext.data.readers.tables.arrow_files import distinct_names, from_arrow
from wfsl_ext.data.readers.tables.csv_files import read_grid
from wfsl_ext.data.readers.tables.grids import Sheet, mended
from wfsl_ext.data.readers.tables.table import Table
from wfsl_ext.errors import InputError

_ITEM_BYTES, _CONTAINER_BYTES = 32, 80  # As for a pickle.
_NOT_SPACE = re.compile(r"\S")
_QUOTED_NUMBER = re.compile(r'"(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)"')


def _parsed(utf8: bytes) -> Any:
    """The one value in the file, or the list of those on its lines."""
    # Python writes a missing value as NaN.
    decoder = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
    text, values, end = utf8.decode(), [], 0
    try:
        while start := _NOT_SPACE.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}); it may be "
            "cut short, or have a comment or a comma too many"
        ) from None
    return values if len(values) > 1 else values[0]


def _all(items: Any, kind: type | tuple[type, ...]) -> bool:
    return bool(items) and isinstance(items, list) and all(isinstance(i, kind) for i in items)


def _records(content: Any, choices: Choices) -> list[dict[Any, Any]] | None:
    """The rows, from any way in which pandas or a web service lays a table out."""
    if not isinstance(content, dict) or choices.embeddings_key or choices.keys_as_classes:
        return content if _all(content, dict) else None
    values = list(content.values())
    if _all(content.get("data"), list) and isinstance(content.get("columns"), list):
        names = distinct_names(content["columns"])
        return [dict(zip(names, row, strict=True)) for row in content["data"]]
    if _all(values, dict):
        if all(map(str.isdecimal, content)) or any(map(is_label, values[0])):
            return values
        rows = dict.fromkeys(row for cells in values for row in cells)
        choices.limits.check_unpacked(_ITEM_BYTES * len(rows) * len(values), "the table")
        return [{name: cells.get(row) for name, cells in content.items()} for row in rows]
    is_even = _all(values, list) and len(set(map(len, values))) == 1
    if is_even and sum(not _all(cells, list) for cells in values) > 1:
        return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
    vectors = [v for name, v in content.items() if is_vector(name) and isinstance(v, list)]
    is_flat = not any(isinstance(value, (list, dict)) for value in values)
    if is_flat or any(_all(vector, (int, float)) for vector in vectors):
        return [content]  # JSON Lines with one line.
    wrapped = [value for value in values if _all(value, dict)]
    return wrapped[0] if len(wrapped) == 1 else None


def _spelled(cell: Any) -> str:
    if not isinstance(cell, (list, dict)):
        return str(cell)
    return _QUOTED_NUMBER.sub(r"\1", json.dumps(cell, ensure_ascii=False))


def _column(cells: list[Any]) -> Any:
    """Cells of several types, and lists of text, are spelled out and read as CSV's cells are."""
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
        if (column := pa.array(cells)).type != pa.list_(pa.string()):
            return column
    return pa.array([None if cell is None else mended(_spelled(cell)) for cell in cells])


def open_json(utf8: bytes, choices: Choices) -> Keyed | Callable[[Wanted], Table]:
    """A table if it has rows. Anything else is read as a pickle of the same objects would be."""
    containers = utf8.count(b"[") + 3 * utf8.count(b"{")
    nbytes = _ITEM_BYTES * (utf8.count(b",") + utf8.count(b"\n")) + _CONTAINER_BYTES * containers
    choices.limits.check_unpacked(nbytes, "the JSON")
    with library_errors():
        content = _parsed(utf8)
        if _all(content, list) and (choices.label_column or str in map(type, content[0])):
            return partial(read_grid, Sheet(content, choices))
        if (records := _records(content, choices)) is None:
            return open_object(content, choices)
        names = dict.fromkeys(name for record in records for name in record)
        choices.limits.check_unpacked(8 * len(records) * len(names), "the table")
        arrow = pa.table({str(n): _column([record.get(n) for record in records]) for n in names})
        table = from_arrow(arrow.flatten(), choices, is_typed=False)
    return lambda _: table
