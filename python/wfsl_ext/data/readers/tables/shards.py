"""Joins the tables of a folder or of a zip archive."""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Iterable

import pyarrow as pa

from wfsl_ext.data.readers.names import SPLITS, quote, quote_all
from wfsl_ext.data.readers.tables.cells import Kind
from wfsl_ext.data.readers.tables.table import Table
from wfsl_ext.errors import InputError


def joined(shards: Iterable[tuple[str, Table]]) -> Table:
    names, tables, parts, nbytes = [], [], [], 0
    for name, table in shards:
        names.append(name)
        tables.append(table)
        first, part = tables[0], table.as_written() if table.as_written else table.arrow
        if differing := set(table.names) ^ set(first.names):
            raise InputError(
                f"only one of {quote_all([names[0], name])} has the columns "
                f"{quote_all(sorted(differing))}, so they are not parts of one table"
            )
        if list(table.class_names.values()) != list(first.class_names.values()):
            raise InputError(f"{quote(name)} numbers its classes otherwise than {quote(names[0])}")
        parts.append(part)
        nbytes += part.nbytes
        first.choices.limits.check_unpacked(nbytes, "the tables")
    try:
        arrow = pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"its tables cannot be joined: {quote(str(error))}") from None
    if len(splits := SPLITS & set(re.findall("[a-z]+", " ".join(names).casefold()))) > 1:
        first.choices.guesses.append(
            f"the splits {quote_all(sorted(splits))} are read as one table; to read only one, give "
            "its file or move the others"
        )
    starts = [0, *itertools.accumulate(map(len, parts))]

    def place(row: int) -> str:
        shard = bisect.bisect_right(starts, row) - 1
        return f"{tables[shard].place(row - starts[shard])} of {quote(names[shard])}"

    known = {
        n: k for t in tables[::-1] for n, k in zip(t.names, t.kinds, strict=True) if k != Kind.EMPTY
    }
    kinds = [known.get(name, Kind.EMPTY) for name in first.names]
    return dataclasses.replace(first, arrow=arrow, kinds=kinds, place=place, as_written=None)
