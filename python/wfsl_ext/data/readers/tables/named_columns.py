"""Finds the columns that an option, a name or a fitted classifier points to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.readers.choices import Choices, Column, Columns
from wfsl_ext.data.readers.names import plain, quote, quote_all
from wfsl_ext.data.readers.tables.cells import Kind
from wfsl_ext.data.readers.tables.table import Table
from wfsl_ext.errors import InputError


def find_column(names: Sequence[str], wanted: Column, option: str) -> int:
    text = str(wanted).strip()
    matches = [i for i, name in enumerate(names) if name == text] or [
        i for i, name in enumerate(names) if plain(name) == plain(text)
    ]
    may_count = option in ("text_column", "label_column") and not any(map(str.isdecimal, names))
    if may_count and text.isdecimal() and 0 < int(text) <= len(names):
        return int(text) - 1
    if len(matches) != 1:
        raise InputError(
            f"{argument(option)} names {quote(text)}, but {len(matches) or 'none'} of the "
            f"columns {quote_all(names)} have that name"
        )
    return matches[0]


def find_columns(names: Sequence[str], wanted: Columns, option: str) -> list[int]:
    """Names, and ranges `first:last` that include both ends."""
    if isinstance(wanted, (str, int)):
        wanted = [wanted] if wanted in names else str(wanted).split(",")
    columns: list[int] = []
    for item in map(str, wanted):
        ends = [item] if item in names else item.split(":", 1)
        first, last = (find_column(names, end, option) for end in (ends[0], ends[-1]))
        if first > last:
            raise InputError(
                f"{argument(option)} has the range {quote(item)}, which runs backwards"
            )
        columns += range(first, last + 1)
    return list(dict.fromkeys(columns))


def fitted_columns(table: Table, choices: Choices) -> list[int] | None:
    """Where the columns that a classifier was fitted on are, if the table has them all."""
    if not (choices.dimensions and table.has_header):
        return None
    for spelling in (str, plain):
        places = defaultdict(list)
        for column, name in enumerate(table.names):
            places[spelling(name)].append(column)
        found = [places[spelling(name)] for name in choices.dimensions]
        if all(len(columns) == 1 for columns in found):
            return [columns[0] for columns in found]
    return None


def check_other_names(names: list[str], choices: Choices) -> None:
    """Of dimensions that are not named as the fitted ones were."""
    fitted, present = choices.dimensions or (), set(map(plain, names))
    missing = [name for name in fitted if plain(name) not in present]
    option = keyword("embedding_columns")
    if len(missing) < len(fitted):
        fault = f"{quote_all(missing)} not among them" if missing else "one of them twice"
        raise InputError(
            f"the columns are not the fitted ones, with {fault}; if they only have other names, "
            f"list them in the fitted order with {option}"
        )
    choices.guesses.append(
        f"the columns {quote_all(names)} are read as the fitted {quote_all(fitted)}, in that "
        f"order; {option} settles it"
    )


def longest_series(table: Table, columns: Iterable[int]) -> list[int]:
    """The longest series of names such as `e0`, `e1`, `e2`."""
    by_stem = defaultdict(list)
    for column in columns if table.has_header else ():
        if match := re.fullmatch(r"(\D*)\d+(\D*)", table.names[column].casefold()):
            by_stem[match.groups()].append(column)
    numeric = {c for c, kind in enumerate(table.kinds) if kind in (Kind.NUMBER, Kind.FLAG)}
    series = (found for found in by_stem.values() if numeric.intersection(found))
    longest = max(series, key=lambda c: (bool(table.of_kind(Kind.NUMBER, c)), len(c)), default=[])
    return longest if len(longest) > 1 else []
