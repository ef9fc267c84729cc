"""Parquet, Feather and Arrow's streams, whose columns have types."""

import contextlib
import json
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wfsl_ext.data.damage import damaged, library_errors
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import is_identifier, is_label, is_vector, quote_all
from wfsl_ext.data.readers.tables.cells import DATA, Kind, column_kind
from wfsl_ext.data.readers.tables.table import SAMPLE_ROWS, Table, cells_of, is_number
from wfsl_ext.errors import InputError

_TEXT_TYPES = "string", "large_string"
_FRAME_MARKS = [0x184D2204, 0xFD2FB528]  # How the packed data of LZ4 and of Zstandard begin.


def _stored_type(dtype: Any) -> Any:
    return getattr(dtype, "storage_type", dtype)


def _kind(dtype: Any) -> Kind:
    if isinstance(dtype, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)):
        return Kind.LIST if is_number(dtype.value_type) else Kind.TEXT
    return Kind.NUMBER if is_number(dtype) else Kind.TEXT


def _kinds(arrow: Any) -> list[Kind]:
    """Text is searched for numbers only if no column with a type could be the embedding."""
    names, kinds = arrow.column_names, list(map(_kind, arrow.schema.types))
    candidates = [i for i, name in enumerate(names) if not (is_label(name) or is_identifier(name))]
    numbers = sum(kinds[i] == Kind.NUMBER for i in candidates)
    for i in range(len(names)) if Kind.LIST not in kinds else ():
        if kinds[i] == Kind.TEXT and (numbers < 2 or is_vector(names[i])):
            kind = column_kind(str(cell).strip() for cell in cells_of(arrow[i][:SAMPLE_ROWS]))
            is_data = i in candidates if kind == Kind.LIST else kind in DATA and not numbers
            kinds[i] = kind if is_data else Kind.TEXT
    for i, column in enumerate(arrow.columns):
        if kinds[i] == Kind.NUMBER and column.null_count == len(column):
            kinds[i] = Kind.EMPTY
        elif column.type == "bool":
            kinds[i] = Kind.FLAG
    return kinds


def distinct_names(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise InputError(f"two columns have one name, among {quote_all(names)}")
    return names


def from_arrow(arrow: Any, choices: Choices, is_typed: bool = True) -> Table:
    names, metadata = distinct_names(arrow.column_names), arrow.schema.metadata or {}
    # A column of nulls can claim any length, and take no room.
    choices.limits.check_unpacked(len(arrow) * len(names), "the table")
    arrow.validate(full=True)  # Before any other use, which a damaged offset would crash.
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    columns = [column.cast(_stored_type(column.type)) for column in arrow.columns]
    arrow = pa.Table.from_arrays(columns, names)
    table = Table(arrow, _kinds(arrow), choices, is_typed)
    table.indexes = frozenset(i for i, name in enumerate(names) if name in index)
    with contextlib.suppress(LookupError, ValueError, TypeError, AttributeError):  # Not theirs.
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        for column, feature in enumerate(map(features.get, names)):
            feature = isinstance(feature, dict) and feature.get("feature", feature)  # In a list.
            if feature and feature.get("_type") == "ClassLabel":
                table.class_names[column] = list(map(str, feature.get("names") or ()))
    return table


def _check_parquet(file: Any, names: list[str], choices: Choices) -> None:
    """A run of equal values takes almost no room on disk."""
    metadata, limits, wanted = file.metadata, choices.limits, set(names)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    packed = sum(group.total_byte_size for group in groups)
    limits.check_unpacked(max(packed, metadata.num_rows * len(names)), "the table")
    # This raises on a damaged column, where asking for its metadata would abort the process.
    file.scan_contents(names)
    nbytes, list_values = 0, []
    for index, leaf in enumerate(map(metadata.schema.column, range(metadata.num_columns))):
        if wanted & {leaf.path, leaf.path.rsplit(".", 2)[0]}:
            values = sum(group.column(index).num_values for group in groups)
            if values < metadata.num_rows:
                raise InputError(damaged("a column has fewer values than the table has rows"))
            nbytes += values * max(
                leaf.length, 4 if leaf.physical_type in ("FLOAT", "INT32") else 8
            )
            list_values += [values] * leaf.max_repetition_level
    limits.check_unpacked(nbytes, "the table")
    if list_values and not (choices.embedding_columns or choices.ignore_columns):
        limits.check_width(min(list_values) // max(metadata.num_rows, 1))


def read_parquet(source: IO[bytes], choices: Choices) -> Table:
    with library_errors():
        metadata = pq.read_metadata(source)
        schema = metadata.schema.to_arrow_schema()
        types = dict(
            zip(distinct_names(schema.names), map(_stored_type, schema.types), strict=True)
        )
        # Such as the pictures themselves, which can have no role and may be most of the file.
        nested = {n: t for n, t in types.items() if pa.types.is_nested(t) and _kind(t) != Kind.LIST}
        bulky = {n for n, t in nested.items() if getattr(t, "value_type", None) not in _TEXT_TYPES}
        names = [name for name in types if name not in bulky]
        # As dictionaries, so that one long label is not unpacked once for each row.
        texts = [n for n in names if types[n] in (*_TEXT_TYPES, "binary", "large_binary")]
        options = {"pre_buffer": False, "buffer_size": 2**20, "page_checksum_verification": True}
        file = pq.ParquetFile(source, metadata=metadata, read_dictionary=texts, **options)
        _check_parquet(file, names, choices)
        read = file.read(names, use_threads=False)
        if len(read) != metadata.num_rows:
            raise InputError(damaged(f"it has {len(read):,} of its {metadata.num_rows:,} rows"))
        columns = [pa.nulls(len(read)) if n in bulky else read[n] for n in schema.names]
        return from_arrow(pa.table(columns, schema.names, metadata=schema.metadata), choices)


def read_ipc(source: IO[bytes], choices: Choices) -> Table:
    """pyarrow does not say what it will unpack, but each packed buffer follows its own size."""
    data = source.read()
    words = np.frombuffer(data, "<u8", len(data) // 8)
    sizes = words[:-1][np.isin(words.view("<u4")[2::2], _FRAME_MARKS)]
    # A larger size is a chance match in plain data, or more than pyarrow could allocate.
    choices.limits.check_unpacked(sum(sizes[sizes < 2**44].tolist()), "the table")
    with library_errors():
        open_ipc = pa.ipc.open_file if data.startswith(b"ARROW1") else pa.ipc.open_stream
        return from_arrow(open_ipc(data).read_all(), choices)


def read_frame(frame: Any, choices: Choices) -> Table:
    try:
        is_pandas = hasattr(frame, "iloc")  # Its names may be numbers, as Arrow's may not.
        return from_arrow(pa.table(frame.rename(columns=str) if is_pandas else frame), choices)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(str(error)) from None
