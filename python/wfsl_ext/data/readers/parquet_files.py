"""Parquet."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wfsl_ext.data.damage import damaged
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.columns import Kind, Table
from wfsl_ext.data.readers.labels import from_array, from_objects
from wfsl_ext.data.readers.names import quote, quote_all
from wfsl_ext.data.readers.stored import library_errors
from wfsl_ext.errors import InputError

_ROWS_AT_ONCE = 1024


def _is_number(dtype: Any) -> bool:
    return pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)


def _kind(dtype: Any) -> Kind:
    if isinstance(dtype, pa.BaseExtensionType):
        return _kind(dtype.storage_type)
    if isinstance(dtype, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)):
        return Kind.LIST if _is_number(dtype.value_type) else Kind.TEXT
    return Kind.NUMBER if _is_number(dtype) else Kind.TEXT


def _is_bulky(dtype: Any) -> bool:
    return pa.types.is_nested(dtype) or dtype in (pa.binary(), pa.large_binary())


def _cells(column: Any) -> list[Any]:
    cells = []
    for chunk in column.chunks:
        if isinstance(chunk, pa.DictionaryArray):  # Rows with one text share one string.
            distinct = chunk.dictionary.to_pylist()
            cells += [
                None if code is None else distinct[code] for code in chunk.indices.to_pylist()
            ]
        else:
            cells += chunk.to_pylist()
    return cells


class ParquetTable(Table):
    def __init__(self, file: IO[bytes], choices: Choices) -> None:
        self._limits = choices.limits
        with library_errors():
            metadata = pq.read_metadata(file)
            schema = metadata.schema.to_arrow_schema()
            self.names, self.kinds = schema.names, [_kind(dtype) for dtype in schema.types]
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            self.indexes = frozenset(i for i, name in enumerate(self.names) if name in index)
            # As dictionaries, so that one long label is not unpacked once for each row.
            texts = [field.name for field in schema if field.type in ("string", "large_string")]
            self._file = pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=texts,
                pre_buffer=False,
                buffer_size=2**20,
                page_checksum_verification=True,
            )
            self._rows = metadata.num_rows
            # Such as the pictures themselves, which a table of answers has no room for.
            self.unshown = [i for i, dtype in enumerate(schema.types) if _is_bulky(dtype)]
        if self._rows <= 0:
            raise InputError("the table has no rows")
        if len(set(self.names)) < len(self.names):
            raise InputError(f"two columns have one name, among {quote_all(self.names)}")

    def _check_size(self, names: list[str]) -> int:
        """How many values the columns hold. A run of equal ones takes almost no room on disk."""
        metadata, wanted = self._file.metadata, set(names)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._limits.check_unpacked(sum(group.total_byte_size for group in groups), "the table")
        # This raises on a damaged column, where asking for its metadata would abort the process.
        self._file.scan_contents(names)
        paths = (metadata.schema.column(index).path for index in range(metadata.num_columns))
        leaves = [i for i, path in enumerate(paths) if wanted & {path, path.rsplit(".", 2)[0]}]
        values = nbytes = 0
        for chunk in (group.column(leaf) for group in groups for leaf in leaves):
            values += chunk.num_values
            nbytes += chunk.num_values * (4 if chunk.physical_type in ("FLOAT", "INT32") else 8)
        self._limits.check_unpacked(nbytes, "the table")
        if values < self._rows:
            raise InputError(damaged("a column has fewer values than the table has rows"))
        return values

    def _batches(self, names: list[str]) -> Iterator[tuple[int, Any]]:
        """Each batch with its first row."""
        start = 0
        for batch in self._file.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
            batch.validate(full=True)
            for name in names:
                if batch[name].null_count:
                    row = start + batch[name].is_null().index(True).as_py()
                    raise InputError(f"row {row} has no value in column {quote(name)}")
            yield start, batch
            start += len(batch)
        if start != self._rows:
            raise InputError(damaged(f"it has {start:,} of its {self._rows:,} rows"))

    def _filled(self, pieces: Iterator[tuple[int, NDArray[Any]]]) -> NDArray[Any]:
        array = np.empty(0)
        for start, piece in pieces:
            if start == 0:
                self._limits.check_unpacked(self._rows * piece[0].nbytes, "the embeddings")
                array = np.empty((self._rows, piece.shape[1]), piece.dtype)
            array[start : start + len(piece)] = piece
        return array

    def numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        names = [self.names[column] for column in columns]
        for column in columns:
            if self.kinds[column] != Kind.NUMBER:
                raise InputError(f"column {quote(self.names[column])} does not hold numbers")
        with library_errors():
            self._check_size(names)
            return self._filled(
                (start, np.column_stack([batch[n].to_numpy(zero_copy_only=False) for n in names]))
                for start, batch in self._batches(names)
            )

    def _vector_pieces(self, name: str) -> Iterator[tuple[int, NDArray[Any]]]:
        width = 0
        for start, batch in self._batches([name]):
            lists = getattr(batch[name], "storage", batch[name])
            lengths = lists.value_lengths().to_numpy()
            width = int(lengths[0]) if start == 0 else width
            if (lengths != width).any():
                row = int((lengths != width).argmax())
                raise InputError(
                    f"row {start + row} has {lengths[row]:,} values in column {quote(name)}, but "
                    f"row 0 has {width:,}"
                )
            yield start, lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), width)

    def vectors(self, column: int) -> NDArray[Any]:
        name = self.names[column]
        with library_errors():
            self._limits.check_width(self._check_size([name]) // self._rows)
            return self._filled(self._vector_pieces(name))

    def labels(self, column: int) -> NDArray[Any]:
        name, labels = self.names[column], []
        with library_errors():
            self._check_size([name])
            for _, batch in self._batches([name]):
                cells = batch[name]
                if isinstance(cells, pa.DictionaryArray):
                    codes = cells.indices.to_numpy()
                    used, codes = np.unique(codes, return_inverse=True)
                    distinct = cells.dictionary.take(used).to_pylist()
                    labels += [distinct[code] for code in codes]
                else:
                    labels += cells.to_pylist()
        return from_array(from_objects(labels, self._limits), self._limits)

    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        names = [self.names[column] for column in columns]
        with library_errors():
            self._check_size(names)
            table = self._file.read(names, use_threads=False)
            table.validate(full=True)
            return [_cells(table[name]) for name in names]

    def typed(self, numbers: NDArray[Any], columns: Sequence[int]) -> NDArray[Any]:
        schema = self._file.schema_arrow
        dtypes = {schema.field(column).type for column in columns}
        empty = (pa.array([], dtype).to_numpy(zero_copy_only=False) for dtype in dtypes)
        return numbers.astype(np.result_type(*empty), copy=False)
