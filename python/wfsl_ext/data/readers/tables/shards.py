"""Joins the tables of a folder or of a zip archive."""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Iterable
from urllib.parse import unquote

import pyarrow as pa

from wfsl_ext.data.readers.names import SPLITS, quote, quote_all
from wfsl_ext.data.readers.tables.cells import Kind
from wfsl_ext.data.readers.tables.table import Table
from wfsl_ext.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def _partitioned(table: Table, name: str) -> Table:
    """With a column for each folder such as `label=cat`, unless the file has it too."""
    arrow, kinds = table.as_written() if table.as_written else table.arrow, list(table.kinds)
    for key, value in re.findall("([^/=]+)=([^/]*)/", name):
        if key not in table.names:
            cell = pa.scalar(None if value == _NO_VALUE else unquote(value), pa.string())
            arrow = arrow.append_column(key, pa.repeat(cell, len(arrow)))
            kinds.append(Kind.TEXT)
    return dataclasses.replace(table, arrow=arrow, kinds=kinds, as_written=None)


def joined(shards: Iterable[tuple[str, Table]]) -> Table:
    names, tables, nbytes = [], [], 0
    for name, shard in shards:
        names.append(name)
        tables.append(table := _partitioned(shard, name))
        first, choices = tables[0], table.choices
        if differing := set(table.names) ^ set(first.names):
            raise InputError(
                f"only one of {quote_all([names[0], name])} has the columns "
                f"{quote_all(sorted(differing))}, so they are not parts of one table"
            )
        if list(table.class_names.values()) != list(first.class_names.values()):
            raise InputError(f"{quote(name)} numbers its classes otherwise than {quote(names[0])}")
        choices.limits.check_unpacked(nbytes := nbytes + table.arrow.nbytes, "the tables")
    if not tables:
        raise InputError("none of its tables has a row")
    try:
        arrow = pa.concat_tables([table.arrow for table in tables], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"its tables cannot be joined: {quote(str(error))}") from None
    for column in range(len(shard.names), len(first.names)):  # pyarrow, too, finds their type.
        if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(x)) for x in arrow[column].unique()):
            arrow = arrow.set_column(column, first.names[column], arrow[column].cast(pa.int64()))
    if len(splits := SPLITS & set(re.findall("[a-z]+", " ".join(names).casefold()))) > 1:
        choices.guesses.append(
            f"the splits {quote_all(sorted(splits))} are read as one table; to read only one, give "
            "its file or move the others"
        )
    starts = [0, *itertools.accumulate(len(table.arrow) for table in tables)]

    def place(row: int) -> str:
        shard = bisect.bisect_right(starts, row) - 1
        return f"{tables[shard].place(row - starts[shard])} of {quote(names[shard])}"

    known = {
        n: k for t in tables[::-1] for n, k in zip(t.names, t.kinds, strict=True) if k != Kind.EMPTY
    }
    kinds = [known.get(name, Kind.EMPTY) for name in first.names]
    return dataclasses.replace(first, arrow=arrow, kinds=kinds, place=place)
