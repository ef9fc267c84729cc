"""Decides which columns of a table are the label, the embedding or the text.

What names and values leave in doubt is an error, or a guess that is reported.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.names import is_identifier, is_label, is_text, is_vector, plain
from wfsl_ext.data.readers.tables import named_columns
from wfsl_ext.data.readers.tables.cells import DATA, Kind
from wfsl_ext.data.readers.tables.named_columns import find_column, find_columns
from wfsl_ext.data.readers.tables.table import Table
from wfsl_ext.errors import InputError

_FEW_ROWS = 4  # With fewer, distinct values or a run of them are no sign of anything.
_SURE_TEXTS = {"text", "texts", "sentence", "sentences", "utterance", "utterances"}


class _Roles:
    """Finds the label, and keeps in `free` the columns that could still be given a role."""

    def __init__(
        self, table: Table, ignored: list[int], taken: list[int], needs_label: bool
    ) -> None:
        self.table, self.choices, self.needs_label = table, table.choices, needs_label
        # With a label file, the option names a column of that file.
        names, is_own = table.names, needs_label or not self.choices.label_file
        given = self.choices.label_column if is_own else None
        self.kept = sorted(set(range(len(names))).difference(ignored))
        free = sorted(set(self.kept).difference(taken))
        is_plane = "x" in (plain(names[c]) for c in table.of_kind(Kind.NUMBER, range(len(names))))
        called = [
            c for c in free if is_label(names[c]) and not (is_plane and plain(names[c]) == "y")
        ]
        ids = [c for c in free if is_identifier(names[c]) and c not in called]
        measured = [c for c in called if self.is_measured(c, may_repeat=given is not None)]
        groups = (len(set(_grouping(table.cells(c)))) for c in table.of_kind(Kind.TEXT, free))
        has_rival = bool(measured) and any(1 < count < len(table.arrow) for count in groups)
        if len(measured) < len(called) or not needs_label or has_rival:
            called = [c for c in called if c not in measured]
        self.label: int | None = None
        if needs_label:
            self.choices.refuse("labels_key", because=_use("label_column"))
        # Rows to predict on may lack the column that the option names.
        if given is not None and (needs_label or plain(str(given)) in map(plain, names)):
            self.set_label(find_column(names, given, "label_column"))
        elif needs_label and called:
            self.set_label(self.one_of(called, "label"))
        ids = [c for c in ids if not self.is_measured(c, may_repeat=True)]
        self.free = sorted(set(free).difference([self.label], table.indexes, called, ids))

    def is_measured(self, column: int, may_repeat: bool) -> bool:
        """A column of fractions is a dimension, whatever it is called."""
        if self.table.kinds[column] != Kind.NUMBER:
            return False
        values = self.table.values(column)
        is_varied = may_repeat or 2 * len(np.unique(values)) > max(len(values), _FEW_ROWS)
        return is_varied and not _is_whole(values[np.isfinite(values)])

    def one_of(self, called: list[int], role: str) -> int:
        """Labels that group the rows alike, such as a number and its name, are one label."""
        groupings = (_grouping(self.table.cells(column)) for column in called)
        if len(called) > 1 and (role == "text" or len(set(groupings)) > 1):
            raise InputError(
                f"any of the columns {self.table.quoted(called)} could be the {role}; name one "
                f"with {keyword(f'{role}_column')}"
            )
        marked = [column for column in called if column in self.table.class_names]
        return (marked or self.table.of_kind(Kind.TEXT, called) or called)[0]

    def set_label(self, column: int) -> None:
        self.label, self.needs_label = column, False

    def guess(self, candidates: list[int], role: str, is_noted: bool = True) -> int:
        option, has_file = keyword(f"{role}_column"), self.choices.label_file
        if len(candidates) != 1:
            which = "cannot tell which" if candidates or role == "label" else "none"
            raise InputError(
                f"{which} of the columns {self.table.quoted(self.kept)} is the {role}; "
                f"name it with {option}"
                + (f", or give {keyword('label_file')}" if role == "label" and not has_file else "")
                + (
                    ". With no header, they are called 1, 2, ..."
                    if role == "text" and candidates
                    else ""
                )
            )
        # With no header, the one column of text can be nothing else.
        if is_noted and (self.table.has_header or self.table.kinds[candidates[0]] != Kind.TEXT):
            self.choices.guesses.append(
                f"column {self.table.quoted(candidates)} is read as the {role}; {option} settles it"
            )
        self.free = [column for column in self.free if column != candidates[0]]
        return candidates[0]

    def inputs(self, items: Any, shown: list[int]) -> Inputs[Any]:
        table, found = self.table, Inputs(items, None, kept=self.table.kept)
        if not self.choices.labelled:
            beside = [(table.names[c], table.cells(c)) for c in shown if table.is_shown(c)]
            return replace(found, beside=beside)
        if self.label is None or self.choices.label_file:
            return found
        if table.has_header and self.choices.label_column is not None:
            found.columns["label_column"] = table.names[self.label]
        labels, names = table.labels(self.label), table.class_names.get(self.label)
        found = replace(found, labels=labels, class_names=names)
        if names is None:
            return found
        table.without(labels == -1, "their label is -1, which marks a row as unlabelled")
        return found.rows(labels != -1)


def _accepted(table: Table) -> Table:
    """Prodigy keeps the rows whose label was rejected."""
    choices, names = table.choices, table.names
    label = choices.label_column or next(filter(is_label, names), "answer")
    if not choices.labelled or choices.label_file or plain(str(label)) == "answer":
        return table
    ignored = find_columns(names, choices.ignore_columns, "ignore_columns")
    for column in set(table.called("answer")).difference(ignored):
        answers = [str(cell or "").strip().lower() for cell in table.cells(column)]
        if {""} != set(answers) <= {"accept", "reject", "ignore", ""}:
            return table.without([a != "accept" for a in answers], "their 'answer' is not 'accept'")
    return table


def _use(option: str) -> str:
    return f"the file is a table; use {keyword(option)}"


def _how_to_settle() -> str:
    return (
        f"name the embedding with {keyword('embedding_columns')}, or the rest with "
        f"{keyword('ignore_columns')}"
    )


def _grouping(cells: list[Any]) -> tuple[int, ...]:
    firsts: dict[str, int] = {}
    return tuple(firsts.setdefault(str(cell), row) for row, cell in enumerate(cells))


def _is_whole(values: NDArray[Any]) -> bool:
    if values.dtype.kind != "f":
        return True
    return all((part == np.round(part)).all() for part in (values[:100], values))


def _repeats(values: NDArray[Any]) -> bool:
    return len(np.unique(values)) < len(values)


def _counts_rows(values: NDArray[Any]) -> bool:
    is_long = len(values) >= _FEW_ROWS
    return is_long and _is_whole(values) and bool((values[1:] - 1.0 == values[:-1]).all())


def _whole_among_fractions(values: dict[int, NDArray[Any]]) -> list[int]:
    """Where all are whole, the first if it never repeats, as an id would not."""
    whole = [column for column, cells in values.items() if _is_whole(cells)]
    if len(whole) < len(values):
        # A unit that never fires is whole too.
        return [column for column in whole if (values[column] != values[column][0]).any()]
    first = values[whole[0]]
    is_id = len(whole) > 1 and len(first) >= _FEW_ROWS and not _repeats(first)
    return whole[:1] if is_id else []


def _extra_columns(roles: _Roles, values: dict[int, NDArray[Any]], series: set[int]) -> set[int]:
    """The columns of numbers that are no part of the embedding: counters, and the label."""
    odd = [column for column in values if column not in series] if series else []
    if not series or (roles.needs_label and not odd):
        odd = _whole_among_fractions(values)
    if counters := [column for column in odd if _counts_rows(values[column])]:
        roles.choices.guesses.append(
            f"column {roles.table.quoted(counters)} counts the rows, and is left out; "
            f"{keyword('ignore_columns')} or {keyword('embedding_columns')} settles it"
        )
    rest = [column for column in odd if column not in counters]
    like_labels = [c for c in rest if _is_whole(values[c]) and _repeats(values[c])]
    may_have_label = roles.label is None and not roles.choices.labelled
    if roles.needs_label or (may_have_label and len(like_labels) == 1):
        roles.set_label(roles.guess(like_labels, "label"))
    if rest := [column for column in rest if column != roles.label]:
        raise InputError(
            f"column {roles.table.quoted(rest)} is unlike the others, and may be an id, or the "
            f"label ({keyword('label_column')}); {_how_to_settle()}"
        )
    return set(odd)


def _dimensions(roles: _Roles) -> dict[int, NDArray[Any]]:
    table, choices = roles.table, roles.choices
    # A member of the series counts whatever it holds, so that a spoilt one is an error.
    series = set(named_columns.longest_series(table, roles.free))
    kinds = (Kind.NUMBER,) if series else (Kind.NUMBER, Kind.EMPTY)
    columns = [c for c in roles.free if c in series or table.kinds[c] in kinds]
    if not columns:
        return {}
    if not series and choices.labelled and (texts := table.of_kind(Kind.TEXT, roles.free)):
        choices.guesses.append(
            f"the columns of text {table.quoted(texts)} are left out; "
            f"{keyword('ignore_columns')} settles it"
        )
    values = dict(zip(columns, table.numbers(columns), strict=True))
    extra = _extra_columns(roles, values, series)
    return {column: cells for column, cells in values.items() if column not in extra}


def _list_column(roles: _Roles, lists: list[int]) -> int:
    table = roles.table
    named = [column for column in lists if is_vector(table.names[column])]
    numbers = [
        c for c in table.of_kind(Kind.NUMBER, roles.free) if not is_identifier(table.names[c])
    ]
    rivals = named or lists + (numbers if len(numbers) > 1 + roles.needs_label else [])
    if len(rivals) > 1:
        raise InputError(
            f"the embedding could be in any of the columns {table.quoted(rivals)}; "
            + _how_to_settle()
        )
    return rivals[0]


def _settle_flags(table: Table, free: list[int]) -> None:
    """True and False are numbers in the series, or where they make the table, and else text."""
    series = named_columns.longest_series(table, free)
    numbers, lists, flags = (table.of_kind(kind, free) for kind in DATA)
    is_alone = len(numbers) <= 1 < len(flags) and all(_is_whole(table.values(c)) for c in numbers)
    are_data = table.is_typed or (is_alone and not lists)
    for column in table.of_kind(Kind.FLAG, range(len(table.names))):
        is_number = column in series if set(numbers) & set(series) else are_data
        table.kinds[column] = Kind.NUMBER if is_number else Kind.TEXT


def _check_named_vectors(table: Table, free: list[int]) -> None:
    """No other column may stand in for one that is called the embedding. R calls row names X."""
    named = [c for c in free if is_vector(table.names[c])]
    named = [c for c in named if plain(table.names[c]) != "x" or not table.is_shown(c)]
    if named and all(table.kinds[c] in (Kind.TEXT, Kind.EMPTY) for c in named):
        raise InputError(
            f"column {table.quoted(named)} holds no lists of numbers; save the embedding as such "
            f"lists, or leave the column out with {keyword('ignore_columns')}"
        )


def _embeddings(roles: _Roles, chosen: list[int] | None) -> tuple[NDArray[Any], list[int]]:
    table = roles.table
    if chosen is None and (lists := table.of_kind(Kind.LIST, roles.free)):
        chosen = [_list_column(roles, lists)]
    if chosen is None:
        values = _dimensions(roles)
        if not values:
            raise InputError(f"none of the columns {table.quoted(roles.kept)} holds embeddings")
        return table.matrix(list(values.values())), list(values)
    if not chosen:
        raise InputError(f"{argument('embedding_columns')} leaves no column")
    if roles.needs_label:
        roles.set_label(roles.guess(table.of_kind(Kind.NUMBER, roles.free), "label"))
    if len(chosen) == 1 and table.holds_lists(chosen[0]):
        return table.vectors(chosen[0]), chosen
    return table.matrix(table.numbers(chosen)), chosen


def read_embedding_table(table: Table) -> Inputs[NDArray[Any]]:
    """The embeddings, and the labels unless they are not needed or have a file of their own."""
    table, choices, chosen = _accepted(table), table.choices, None
    choices.refuse("embeddings_key", "keys_as_classes", because=_use("embedding_columns"))
    ignored = find_columns(table.names, choices.ignore_columns, "ignore_columns")
    if choices.embedding_columns is not None:
        chosen = find_columns(table.names, choices.embedding_columns, "embedding_columns")
        chosen = [column for column in chosen if column not in ignored]
    fitted = named_columns.fitted_columns(table, choices)
    if fitted and sorted(fitted) == sorted(chosen or fitted):
        chosen = fitted
    roles = _Roles(table, ignored, chosen or [], choices.labelled and not choices.label_file)
    if roles.label in (chosen or ()):
        raise InputError(f"{argument('embedding_columns')} includes the column of labels")
    _settle_flags(table, roles.free)
    if chosen is None:
        _check_named_vectors(table, roles.free)
    filled = (c for c in roles.free if table.arrow[c].null_count < len(table.arrow))
    marked = [column for column in roles.free if column in table.class_names]
    if roles.needs_label and (candidates := marked or table.of_kind(Kind.TEXT, filled)):
        roles.set_label(roles.guess(candidates, "label"))
    embeddings, used = _embeddings(roles, chosen)
    shown = sorted(set(roles.kept).difference(used, table.of_kind(Kind.LIST, roles.kept)))
    found = roles.inputs(embeddings, shown)
    names = [table.names[column] for column in used]
    if not (table.has_header and len(set(names)) == embeddings.shape[1] > 1):
        return found
    if choices.dimensions and chosen is None:
        named_columns.check_other_names(names, choices)
    return replace(found, dimensions=names)


def read_text_table(table: Table) -> Inputs[list[str]]:
    table = _accepted(table)
    choices, names = table.choices, table.names
    ignored = find_columns(names, choices.ignore_columns, "ignore_columns")
    named = choices.text_column
    given = [] if named is None else [find_column(names, named, "text_column")]
    roles = _Roles(table, ignored, given, choices.labelled and not choices.label_file)
    if roles.label in given:
        raise InputError(f"column {table.quoted(given)} cannot be both text and label")
    called = given or [column for column in roles.free if is_text(names[column])]
    if called and not (given or _SURE_TEXTS.intersection(plain(names[c]) for c in called)):
        called = [c for c in roles.free if c in called or table.holds_sentences(c)]
    column = roles.one_of(called, "text") if called else roles.guess(roles.free, "text")
    if roles.needs_label:
        if not (left := [other for other in roles.free if other != column]):
            raise InputError(
                f"holds texts and no labels; add a column called 'label', or give "
                f"{keyword('label_file')}"
            )
        roles.set_label(roles.guess(left, "label"))
    if not table.has_header:
        names[column] = "text"
    found = roles.inputs(table.texts(column), roles.kept)
    found.columns.update({"text_column": names[column]} if table.has_header else {})
    return found


def read_label_table(table: Table) -> Inputs[Any]:
    roles = _Roles(table := _accepted(table), [], [], needs_label=True)
    if roles.label is None:
        others = [column for column in roles.kept if column not in table.indexes]
        roles.set_label(roles.guess(others, "label", is_noted=False))
    return roles.inputs(np.arange(len(table.arrow)), [])
