"""The one table that every format becomes, and its columns as numbers, labels or cells."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wfsl_ext.data.damage import NoRows
from wfsl_ext.data.limits import LONGEST_CELL
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.labels import from_cells, from_objects
from wfsl_ext.data.readers.names import plain, quote, quote_all
from wfsl_ext.data.readers.precision import fits_float32, narrowed
from wfsl_ext.data.readers.tables.cells import (
    FLAGS,
    Kind,
    decimal_mark,
    fault_of,
    kind_of,
    list_items,
    listed_labels,
    number,
)
from wfsl_ext.errors import InputError

SAMPLE_ROWS = 200
LONG_CELL = f"has a cell over the limit of {LONGEST_CELL:,} characters"
_ROWS_AT_ONCE = 1024
# Three words, or a run of a script that has no spaces.
_SENTENCE = re.compile(r"[^\W\d]\S*\s+\S+\s+[^\W\d]|[\u0e00-\u0eff\u3040-\u9fff]{6}")


def is_number(dtype: Any) -> bool:
    return pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)


def cells_of(column: Any) -> list[Any]:
    if pa.types.is_temporal(column.type):  # As CSV spells them. Python cannot hold every date.
        return column.cast(pa.string()).to_pylist()
    if not pa.types.is_dictionary(column.type):
        return column.to_pylist()
    cells: list[Any] = []
    for chunk in column.chunks:  # Rows with one text share one string.
        distinct = dict(enumerate(chunk.dictionary.to_pylist()))
        cells += map(distinct.get, chunk.indices.to_pylist())
    return cells


def _in_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """On as many threads as pyarrow parses with."""
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return list(threads.map(work, items))


@dataclass
class Table:
    arrow: Any  # A `pyarrow.Table`.
    kinds: list[Kind]
    choices: Choices
    is_typed: bool  # False if the file spells its numbers and labels as text.
    has_header: bool = True
    indexes: frozenset[int] = frozenset()  # Columns that the file itself marks as row names.
    class_names: dict[int, list[str]] = field(default_factory=dict)  # Of each `ClassLabel` column.
    place: Callable[[int], str] = "row {}".format
    decimal: str | None = None  # What the first rows of all the columns of numbers show.
    delimiter: str = ","
    as_written: Callable[[], Any] | None = None  # `arrow`, with its numbers as they were spelled.
    kept: NDArray[np.bool_] | None = None  # A mask of the file's rows, if some were left out.

    def __post_init__(self) -> None:
        if not len(self.arrow):
            raise NoRows("the table has no rows")

    @cached_property
    def names(self) -> list[str]:
        return self.arrow.column_names

    def without(self, unwanted: Any, cause: str) -> "Table":
        """Less the rows of a mask, which are no labelled rows for this `cause`."""
        if not (count := int(np.sum(unwanted))):
            return self
        if count == len(self.arrow):
            raise InputError(f"no row has a label, since {cause}")
        note = f"{count:,} of the {len(self.arrow):,} rows are left out, since {cause}"
        self.choices.guesses.append(note)
        rows = np.flatnonzero(np.logical_not(unwanted)).tolist()
        kept = np.ones(len(self.arrow), bool) if self.kept is None else self.kept.copy()
        kept[np.flatnonzero(kept)[unwanted]] = False
        arrow = (self.as_written() if self.as_written else self.arrow).take(rows)
        return replace(
            self, arrow=arrow, as_written=None, kept=kept, place=lambda row: self.place(rows[row])
        )

    def called(self, name: str) -> list[int]:
        return [column for column, own in enumerate(self.names) if plain(own) == plain(name)]

    def quoted(self, columns: Iterable[int]) -> str:
        return quote_all(self.names[column] for column in columns)

    def of_kind(self, kind: Kind, columns: Iterable[int]) -> list[int]:
        return [column for column in columns if self.kinds[column] == kind]

    def fault(self, row: int, column: int | None, cause: str) -> InputError:
        within = "" if column is None else f", column {self.quoted([column])}"
        return InputError(f"{self.place(row)}{within} {cause}")

    def holds_sentences(self, column: int) -> bool:
        cells = [cell for cell in cells_of(self.arrow[column][:SAMPLE_ROWS]) if cell]
        found = {cell for cell in cells if isinstance(cell, str) and _SENTENCE.search(cell[:200])}
        return 2 * len(found) > len(cells)

    def is_shown(self, column: int) -> bool:
        """Whether a table of answers has room for it. It has none for lists or pictures."""
        dtype = self.arrow[column].type
        dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
        return not (pa.types.is_nested(dtype) or dtype in ("null", "binary", "large_binary"))

    def cells(self, column: int) -> list[Any]:
        written = self.as_written if is_number(self.arrow[column].type) else None
        return cells_of((written() if written else self.arrow)[column])

    def label_cells(self, column: int) -> list[Any]:
        """None for no label, and a list for several."""
        cells = self.cells(column)
        lists = list(map(listed_labels, cells))
        # Pairs of numbers alone may be the names of classes, such as the bin [0, 10].
        if any(x is not None and (len(x) != 2 or isinstance(x[0], str)) for x in lists):
            pairs = zip(cells, lists, strict=True)
            cells = [c if x is None else x[0] if len(x) == 1 else x or None for c, x in pairs]
        if not self.is_typed:
            cells = [c if isinstance(c, (list, type(None))) else str(c).strip() for c in cells]
        return [None if cell == "" else cell for cell in cells]

    def labels(self, column: int) -> NDArray[Any]:
        for row, cell in enumerate(cells := self.label_cells(column)):
            if cell is None or isinstance(cell, list):
                cause = f"has several labels, {quote_all(cell)}" if cell else "has no label"
                raise self.fault(row, column if len(self.names) > 1 else None, cause)
        if self.is_typed:
            return from_objects(cells, self.choices.limits, self.place)
        return from_cells(cells, self.place, self.choices)

    def texts(self, column: int) -> list[str]:
        cells = self.cells(column)
        if not all(cell is None or isinstance(cell, str) for cell in cells):
            raise InputError(f"column {self.quoted([column])} does not hold text")
        texts = [(cell or "").strip() for cell in cells]
        if len(longest := max(texts, key=len)) > LONGEST_CELL:
            raise self.fault(texts.index(longest), column, LONG_CELL)
        if "" in texts:
            if self.choices.labelled or not longest:
                raise self.fault(texts.index(""), column, "has no text")
            self.choices.guesses.append(
                f"{texts.count(''):,} of the texts are empty, first at "
                f"{self.place(texts.index(''))}, so their answers mean nothing"
            )
        return texts

    def _check_filled(self, *columns: int) -> None:
        for column in (column for column in columns if self.arrow[column].null_count):
            row = self.arrow[column].is_null().index(True).as_py()
            raise InputError(f"{self.place(row)} has no value in column {self.quoted([column])}")

    def values(self, column: int) -> NDArray[Any]:
        """The column's numbers, with NaN for each cell that is not one."""
        return self._parsed(self.arrow[column], self.choices.decimal or self.decimal or ".")

    def _parsed(self, cells: Any, decimal: str) -> NDArray[Any]:
        if is_number(cells.type):
            values = cells.to_numpy()
            is_kept = self.is_typed and not values.dtype.hasobject
            return values if is_kept else values.astype(np.float64, copy=False)
        with contextlib.suppress(pa.ArrowException):
            if decimal == ".":
                return cells.cast(pa.float64()).to_numpy()
            if not pc.any(pc.match_substring(cells, ".")).as_py():
                return pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy()
        is_stated, texts = self.choices.decimal is not None, list(map(str, cells_of(cells)))
        values = [number(text, decimal, is_stated) for text in texts]
        if {None, 0, 1}.issuperset(values):  # Among other numbers, a True is a fault.
            values = [FLAGS.get(t.casefold(), v) for t, v in zip(texts, values, strict=True)]
        return np.array(values, float)

    def numbers(self, columns: Sequence[int]) -> list[NDArray[Any]]:
        """Each of these columns. A cell that is not a number is an error."""
        self.choices.limits.check_unpacked(
            len(self.arrow) * len(columns) * (4 if self.is_typed else 8), "the embeddings"
        )
        texts = [column for column in columns if not is_number(self.arrow[column].type)]
        sample = zip(*(cells_of(self.arrow[c][:SAMPLE_ROWS]) for c in texts), strict=True)
        # A column that is left out can mislead, so the table's mark counts once it has parsed one.
        is_proven = pa.float64() in self.arrow.schema.types
        decimal = self.choices.decimal or (self.decimal if is_proven else None)
        decimal = decimal or decimal_mark(sample, self.place, self.delimiter)
        self._check_filled(*columns)
        found = _in_threads(lambda column: self._parsed(self.arrow[column], decimal), columns)
        faults = [
            (int(np.isfinite(values).argmin()), column)
            for column, values in zip(columns, found, strict=True)
            # A typed NaN is a fault only in a class that is kept.
            if (column in texts or not self.is_typed) and not np.isfinite(values).all()
        ]
        if faults:
            row, column = min(faults)
            raise self.fault(row, column, fault_of(self.cells(column)[row], decimal))
        return found

    def matrix(self, numbers: list[NDArray[Any]]) -> NDArray[Any]:
        """Some of the columns from `numbers`, side by side."""
        dtype = np.result_type(*{values.dtype for values in numbers})
        if not self.is_typed and all(_in_threads(fits_float32, numbers)):
            dtype = np.dtype(np.float32)
        matrix = self._room_for(len(numbers), dtype)

        def fill(start: int) -> None:
            rows = slice(start, start + _ROWS_AT_ONCE)  # Few enough to stay in the cache.
            matrix[rows] = np.array([values[rows] for values in numbers], dtype).T

        _in_threads(fill, range(0, len(matrix), _ROWS_AT_ONCE))
        return matrix

    def _room_for(self, width: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        self.choices.limits.check_width(width)
        nbytes = len(self.arrow) * width * dtype.itemsize
        self.choices.limits.check_unpacked(nbytes, "the embeddings")
        return np.empty((len(self.arrow), width), dtype)

    def holds_lists(self, column: int) -> bool:
        first = str(self.arrow[column][0].as_py())
        return self.kinds[column] == Kind.LIST or (self.is_typed and kind_of(first) == Kind.LIST)

    def _lists(self, column: int, start: int) -> Any:
        lists = self.arrow[column][start : start + _ROWS_AT_ONCE]
        if pa.types.is_nested(lists.type):
            return lists
        cells = [str(cell) for cell in cells_of(lists)]
        if len(longest := max(cells, key=len)) > LONGEST_CELL:
            raise self.fault(start + cells.index(longest), column, LONG_CELL)
        items = [list_items(cell.strip()) or None for cell in cells]
        if None in items:
            cause = f"has {quote(cells[items.index(None)])}, which is not a list of numbers"
            raise self.fault(start + items.index(None), column, cause)
        return pa.chunked_array([items], pa.list_(pa.large_string()))

    def vectors(self, column: int) -> NDArray[Any]:
        """`[rows, width]`, from a column of lists or of their text."""
        self._check_filled(column)
        is_spelled = not (self.is_typed and pa.types.is_nested(self.arrow[column].type))
        for start in range(0, len(self.arrow), _ROWS_AT_ONCE):
            lists = self._lists(column, start)
            lengths, items = pc.list_value_length(lists).to_numpy(), pc.list_flatten(lists)
            values = self._parsed(items, ".")
            if start == 0:
                matrix = self._room_for(int(lengths[0]), values.dtype)
            width = matrix.shape[1]
            if (lengths != width).any():
                row = int((lengths != width).argmax())
                within = f" in column {self.quoted([column])}" * self.is_typed
                cause = f"has {lengths[row]:,} values{within}, but {self.place(0)} has {width:,}"
                raise self.fault(start + row, None if within else column, cause)
            # A null among whole numbers makes a NaN, which their type cannot keep.
            if (is_spelled or matrix.dtype.kind != "f") and not np.isfinite(values).all():
                item = int(np.isfinite(values).argmin())
                raise self.fault(start + item // width, column, fault_of(items[item].as_py(), "."))
            matrix[start : start + len(lists)] = values.reshape(len(lists), width)
        return narrowed(matrix) if is_spelled else matrix
