"""Decides which columns of a table are the embedding, and which is the label."""

import abc
import enum
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.readers.choices import Choices, Column, Columns
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labels import check_class_count
from wfsl_ext.data.readers.names import is_identifier, is_label, is_vector, plain, quote, quote_all
from wfsl_ext.errors import InputError

_SHORTEST_COUNTER = 4


class Kind(enum.Enum):
    NUMBER = enum.auto()
    LIST = enum.auto()
    TEXT = enum.auto()
    EMPTY = enum.auto()


class Table(abc.ABC):
    names: list[str]
    kinds: list[Kind]
    indexes: frozenset[int] = frozenset()  # Columns that the file itself marks as row names.
    unshown: Sequence[int] = ()  # Columns that do not come back beside the answers.
    has_header = True

    @abc.abstractmethod
    def numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        """`[rows, len(columns)]`, in a type that holds them all."""

    @abc.abstractmethod
    def typed(self, numbers: NDArray[Any], columns: Sequence[int]) -> NDArray[Any]:
        """Some columns of `numbers`, in the type that is their own."""

    @abc.abstractmethod
    def vectors(self, column: int) -> NDArray[Any]:
        """`[rows, width]`, from a column of lists."""

    @abc.abstractmethod
    def labels(self, column: int) -> NDArray[Any]:
        """`[rows]`."""

    @abc.abstractmethod
    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        """What each of these columns holds, as text or numbers. An empty cell is no fault."""

    def quoted(self, columns: Iterable[int]) -> str:
        return quote_all(self.names[column] for column in columns)

    def of_kind(self, kind: Kind, columns: Iterable[int]) -> list[int]:
        return [column for column in columns if self.kinds[column] == kind]


def find_column(names: Sequence[str], wanted: Column, option: str) -> int:
    text = str(wanted).strip()
    matches = [i for i, name in enumerate(names) if name == text] or [
        i for i, name in enumerate(names) if plain(name) == plain(text)
    ]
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


def _called_labels(table: Table, columns: Iterable[int]) -> list[int]:
    numbers = table.of_kind(Kind.NUMBER, range(len(table.names)))
    is_plane = any(plain(table.names[column]) == "x" for column in numbers)
    return [
        column
        for column in columns
        if is_label(table.names[column]) and not (is_plane and plain(table.names[column]) == "y")
    ]


def named_label(table: Table, choices: Choices, columns: Iterable[int]) -> int | None:
    """The column that the option or the header names."""
    choices.refuse("labels_key", because=f"the file is a table; use {keyword('label_column')}")
    if choices.label_column is not None:
        return find_column(table.names, choices.label_column, "label_column")
    called = _called_labels(table, columns)
    if len(called) > 1:
        raise InputError(
            f"any of the columns {table.quoted(called)} could be the label; name one with "
            f"{keyword('label_column')}"
        )
    return called[0] if called else None


def unread_label(names: Sequence[str], choices: Choices) -> int | None:
    """Rows to predict on may lack the column that the option names."""
    wanted = plain(str(choices.label_column))
    is_there = choices.label_column is not None and wanted in map(plain, names)
    return find_column(names, str(choices.label_column), "label_column") if is_there else None


def _fitted_columns(table: Table, choices: Choices) -> list[int] | None:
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


def _check_other_names(names: list[str], choices: Choices) -> None:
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


def _how_to_settle() -> str:
    return (
        f"name the embedding with {keyword('embedding_columns')}, or the rest with "
        f"{keyword('ignore_columns')}"
    )


def _no_label(table: Table) -> InputError:
    return InputError(
        f"cannot tell which of the columns {quote_all(table.names)} is the label; name it with "
        f"{keyword('label_column')}, or give {keyword('label_file')}"
    )


def _series(table: Table, columns: Iterable[int]) -> list[int]:
    """The longest series of names such as `e0`, `e1`, `e2`."""
    by_stem = defaultdict(list)
    for column in columns if table.has_header else ():
        if match := re.fullmatch(r"(\D*)\d+(\D*)", table.names[column].casefold()):
            by_stem[match.groups()].append(column)
    series = (found for found in by_stem.values() if table.of_kind(Kind.NUMBER, found))
    longest = max(series, key=len, default=[])
    return longest if len(longest) > 1 else []


class _ColumnRoles:
    """Gives each column a role. What names and values leave in doubt is an error, or a guess
    that is reported."""

    def __init__(self, table: Table, choices: Choices) -> None:
        self.table, self.choices = table, choices
        ignored = set(find_columns(table.names, choices.ignore_columns, "ignore_columns"))
        self.chosen = None
        if choices.embedding_columns is not None:
            found = find_columns(table.names, choices.embedding_columns, "embedding_columns")
            self.chosen = [column for column in found if column not in ignored]
        fitted = _fitted_columns(table, choices)
        self.is_as_fitted = bool(fitted) and sorted(fitted or ()) == sorted(
            self.chosen or fitted or ()
        )
        if self.is_as_fitted:
            self.chosen = fitted
        skipped = ignored.union(self.chosen or ())
        self.others = columns = [c for c in range(len(table.names)) if c not in skipped]
        if not choices.labelled:
            self.label = unread_label(table.names, choices)
        else:
            self.label = None if choices.label_file else named_label(table, choices, columns)
        if self.label in (self.chosen or ()):
            raise InputError(f"{argument('embedding_columns')} includes the column of labels")
        taken = {self.label, *table.indexes, *_called_labels(table, columns)}
        self.unassigned = [
            c for c in columns if c not in taken and not is_identifier(table.names[c])
        ]
        if self.needs_label and (texts := table.of_kind(Kind.TEXT, self.unassigned)):
            self.guess_label(texts)

    @property
    def needs_label(self) -> bool:
        return self.label is None and self.choices.labelled and not self.choices.label_file

    def guess_label(self, candidates: list[int]) -> None:
        if len(candidates) != 1:
            raise _no_label(self.table)
        self.label = candidates[0]
        self.unassigned.remove(self.label)
        # With no header, text among numbers can be nothing else.
        if self.table.has_header or self.table.kinds[self.label] != Kind.TEXT:
            self.choices.guesses.append(
                f"column {self.table.quoted(candidates)} is read as the label; "
                f"{keyword('label_column')} settles it"
            )

    def labels(self) -> NDArray[Any] | None:
        if self.label is None or not self.choices.labelled:
            return None
        labels = self.table.labels(self.label)
        check_class_count(labels, self.choices)
        return labels

    def embeddings(self) -> NDArray[Any]:
        table = self.table
        if self.chosen is None and (lists := table.of_kind(Kind.LIST, self.unassigned)):
            self.chosen = [self.list_column(lists)]
        if self.chosen is None:
            return self.from_number_columns()
        if not self.chosen:
            raise InputError(f"{argument('embedding_columns')} leaves no column")
        if self.needs_label:
            self.guess_label(table.of_kind(Kind.NUMBER, self.unassigned))
        if [table.kinds[column] for column in self.chosen] == [Kind.LIST]:
            return table.vectors(self.chosen[0])
        self.choices.limits.check_width(len(self.chosen))
        return table.typed(table.numbers(self.chosen), self.chosen)

    def list_column(self, lists: list[int]) -> int:
        named = [column for column in lists if is_vector(self.table.names[column])]
        numbers = self.table.of_kind(Kind.NUMBER, self.unassigned)
        rivals = named or lists + (numbers if len(numbers) > 1 + self.needs_label else [])
        if len(rivals) > 1:
            raise InputError(
                f"the embedding could be in any of the columns {self.table.quoted(rivals)}; "
                + _how_to_settle()
            )
        return rivals[0]

    def from_number_columns(self) -> NDArray[Any]:
        table = self.table
        # A member of the series counts whatever it holds, so that a spoilt one is an error.
        series = set(_series(table, self.unassigned))
        kinds = (Kind.NUMBER,) if series else (Kind.NUMBER, Kind.EMPTY)
        columns = [c for c in self.unassigned if c in series or table.kinds[c] in kinds]
        if not columns:
            raise InputError(f"none of the columns {quote_all(table.names)} holds embeddings")
        texts = table.of_kind(Kind.TEXT, self.unassigned)
        if texts and not series and self.choices.labelled:
            self.choices.guesses.append(
                f"the columns of text {table.quoted(texts)} are left out; "
                f"{keyword('ignore_columns')} settles it"
            )
        self.choices.limits.check_width(len(series) - self.needs_label)
        numbers = table.numbers(columns)
        extra = self.extra_columns(dict(zip(columns, numbers.T, strict=True)), series)
        kept = [i for i, column in enumerate(columns) if column not in extra]
        numbers = numbers.take(kept, axis=1) if extra else numbers
        self.chosen = [columns[i] for i in kept]
        return table.typed(numbers, self.chosen)

    def extra_columns(self, values: dict[int, NDArray[Any]], series: set[int]) -> set[int]:
        """The columns of numbers that are no part of the embedding: counters, and the label."""
        odd = [column for column in values if column not in series] if series else []
        if not series or (self.needs_label and not odd):
            odd = _whole_among_fractions(values)
        counters = [column for column in odd if _counts_rows(values[column])]
        if counters:
            self.choices.guesses.append(
                f"column {self.table.quoted(counters)} counts the rows, and is left out; "
                f"{keyword('ignore_columns')} or {keyword('embedding_columns')} settles it"
            )
        rest = [column for column in odd if column not in counters]
        like_labels = [c for c in rest if _is_whole(values[c]) and _repeats(values[c])]
        may_have_label = self.label is None and not self.choices.labelled
        if self.needs_label or (may_have_label and len(like_labels) == 1):
            self.guess_label(like_labels)
            rest = [column for column in rest if column != self.label]
        if rest:
            raise InputError(
                f"column {self.table.quoted(rest)} is unlike the others, and may be an id, or the "
                f"label ({keyword('label_column')}); {_how_to_settle()}"
            )
        return set(odd)


def _is_whole(values: NDArray[Any]) -> bool:
    if values.dtype.kind != "f":
        return True
    return all((part == np.round(part)).all() for part in (values[:100], values))


def _repeats(values: NDArray[Any]) -> bool:
    return len(np.unique(values)) < len(values)


def _counts_rows(values: NDArray[Any]) -> bool:
    is_long = len(values) >= _SHORTEST_COUNTER
    return is_long and _is_whole(values) and bool((values[1:] - 1.0 == values[:-1]).all())


def _whole_among_fractions(values: dict[int, NDArray[Any]]) -> list[int]:
    """Where all are whole, the first if it never repeats, as an id would not."""
    whole = [column for column, cells in values.items() if _is_whole(cells)]
    if len(whole) < len(values):
        # A unit that never fires is whole too.
        return [column for column in whole if (values[column] != values[column][0]).any()]
    first = values[whole[0]]
    is_id = len(whole) > 1 and len(first) >= _SHORTEST_COUNTER and not _repeats(first)
    return whole[:1] if is_id else []


def read_table(table: Table, choices: Choices) -> Inputs[NDArray[Any]]:
    """The embeddings, and the labels unless they are not needed or have a file of their own."""
    choices.refuse(
        "embeddings_key", because=f"the file is a table; use {keyword('embedding_columns')}"
    )
    roles = _ColumnRoles(table, choices)
    labels = roles.labels()  # First if their column is known, for the limit on classes.
    embeddings = roles.embeddings()
    choices.limits.check_width(embeddings.shape[1])
    used = set(roles.chosen or ())
    names = [table.names[column] for column in roles.chosen or ()]
    is_named = table.has_header and len(set(names)) == embeddings.shape[1] > 1
    if is_named and choices.dimensions and not (roles.is_as_fitted or choices.embedding_columns):
        _check_other_names(names, choices)
    shown = [] if choices.labelled else [c for c in roles.others if c not in used]
    shown = [c for c in shown if table.kinds[c] != Kind.LIST and c not in table.unshown]
    cells = table.cells(shown) if shown else []
    return Inputs(
        embeddings,
        roles.labels() if labels is None else labels,
        [(table.names[column], values) for column, values in zip(shown, cells, strict=True)],
        names if is_named else None,
    )


def read_label_table(table: Table, choices: Choices) -> NDArray[Any]:
    columns = range(len(table.names))
    column = named_label(table, choices, columns)
    if column is None:
        others = [c for c in columns if c not in table.indexes]
        if len(others) != 1:
            raise _no_label(table)
        column = others[0]
    return table.labels(column)
