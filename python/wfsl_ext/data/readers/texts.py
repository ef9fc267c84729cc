"""Reads a table of texts for an encoder, with their labels if it needs any."""

import contextlib
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.choices import Choices, Column
from wfsl_ext.data.readers.columns import Table, find_column, find_columns, unread_label
from wfsl_ext.data.readers.formats import opened
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labelled import read_label_file
from wfsl_ext.data.readers.labels import check_class_count
from wfsl_ext.data.readers.names import is_identifier, is_label, is_text, quote, quote_all
from wfsl_ext.data.readers.text_columns import TextColumns, column_names
from wfsl_ext.data.readers.text_files import TextFile
from wfsl_ext.errors import InputError

TextsTable = TextColumns | Table


class _Roles:
    """Which column is the text, and which the label. Only one of them is ever guessed."""

    def __init__(self, table: TextsTable, choices: Choices) -> None:
        self._table, self._choices = table, choices
        ignored = find_columns(table.names, choices.ignore_columns, "ignore_columns")
        self.kept = [c for c in range(len(table.names)) if c not in (*ignored, *table.unshown)]
        self._open = [c for c in self.kept if c not in table.indexes]
        needs_label = choices.labelled and not choices.label_file

        text = self._given(choices.text_column, "text_column")
        if needs_label:
            label = self._given(choices.label_column, "label_column")
        else:
            label = unread_label(table.names, choices)
        if text is not None and text == label:
            raise InputError(f"column {quote(table.names[text])} cannot be both text and label")
        self._open = [c for c in self._open if c not in (text, label)]
        if text is None:
            text = self._called(is_text, "text", keyword("text_column"))
        if label is None and needs_label:
            label = self._called(is_label, "label", keyword("label_column"))
        if text is None:
            text = self._only_one_left("text", keyword("text_column"))
        if label is None and needs_label:
            label = self._only_one_left("label", keyword("label_column"))
        self.text, self.label = text, label if needs_label else None

    def _given(self, name: Column | None, option: str) -> int | None:
        return None if name is None else find_column(self._table.names, name, option)

    def _called(self, is_name: Callable[[str], bool], role: str, option: str) -> int | None:
        names = self._table.names
        called = [column for column in self._open if is_name(names[column])]
        if len(called) > 1:
            raise InputError(
                f"any of the columns {quote_all(names[c] for c in called)} could be the {role}; "
                f"name one with {option}"
            )
        self._open = [column for column in self._open if column not in called]
        return called[0] if called else None

    def _only_one_left(self, role: str, option: str) -> int:
        names = self._table.names
        left = [c for c in self._open if not (is_identifier(names[c]) or is_label(names[c]))]
        if not left and role == "label":
            raise InputError(
                f"holds texts and no labels; add a column called 'label', or give "
                f"{keyword('label_file')}"
            )
        if len(left) != 1:
            raise InputError(
                f"cannot tell which of the columns {quote_all(names)} is the {role}; name it with "
                f"{option}. With no header, they are called 1, 2, ..."
            )
        if self._table.has_header:
            self._choices.guesses.append(
                f"column {quote(names[left[0]])} is read as the {role}; {option} settles it"
            )
        self._open.remove(left[0])
        return left[0]


def _texts(table: TextsTable, column: int, cells: list[Any], choices: Choices) -> list[str]:
    name = quote(table.names[column])
    if not all(cell is None or isinstance(cell, str) for cell in cells):
        raise InputError(f"column {name} does not hold text")
    texts = [(cell or "").strip() for cell in cells]
    if "" in texts:
        row = texts.index("")
        place = table.place(row) if isinstance(table, TextColumns) else f"row {row}"
        if choices.labelled or not any(texts):
            raise InputError(f"{place}, column {name} has no text")
        choices.guesses.append(
            f"{texts.count(''):,} of the texts are empty, first at {place}, so their answers "
            "mean nothing"
        )
    return texts


def _read(table: TextsTable, given: NDArray[Any] | None, choices: Choices) -> Inputs[list[str]]:
    roles = _Roles(table, choices)
    shown = [] if choices.labelled else roles.kept
    columns = list(dict.fromkeys([roles.text, *shown]))
    cells = dict(zip(columns, table.cells(columns), strict=True))
    texts = _texts(table, roles.text, cells[roles.text], choices)
    labels = given if roles.label is None else table.labels(roles.label)
    if labels is not None:
        check_class_count(labels, choices)
        if labels.shape != (len(texts),):
            raise InputError(f"{len(texts):,} texts need as many labels, got {labels.size:,}")
    names = dict(enumerate(table.names)) | ({} if table.has_header else {roles.text: "text"})
    return Inputs(texts, labels, [(names[column], cells[column]) for column in shown])


def holds_arrays(path: str, choices: Choices) -> bool:
    """Then it can only be read as embeddings."""
    with opened(path, choices) as content:
        return not isinstance(content, (TextFile, Table))


def has_text_column(path: str, choices: Choices) -> bool:
    """Whether a file that could not be read as embeddings looks like a table of texts."""
    with contextlib.suppress(InputError), opened(path, choices) as content:
        if isinstance(content, TextFile):
            return any(map(is_text, column_names(content, choices)))
        return isinstance(content, Table) and any(map(is_text, content.names))
    return False


def read_texts(path: str, choices: Choices) -> Inputs[list[str]]:
    for_embeddings = "embeddings_key", "embedding_columns", "decimal", "class_range"
    choices.refuse(*for_embeddings, because="the file is read as texts")
    if not choices.label_file:
        choices.refuse("labels_key", because="the file is read as texts")
    given = read_label_file(choices)
    with opened(path, choices) as content:
        if isinstance(content, TextFile):
            return _read(
                TextColumns(content, choices, path.lower().endswith(".txt")), given, choices
            )
        if isinstance(content, Table):
            return _read(content, given, choices)
        raise InputError("holds arrays and no table of texts, so it needs no encoder")
