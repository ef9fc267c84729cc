"""Reads a command's file, opened once, as a model or an earlier command says that it must be."""

from __future__ import annotations

import contextlib
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wfsl_ext.cli import suggested_table
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.formats import Content, opened
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labelled import embeddings_in, with_label_file
from wfsl_ext.data.readers.names import NEEDED_TABLE, is_text, plain
from wfsl_ext.data.readers.texts import text_table
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from wfsl_ext.data.readers.tables.table import Table
    from wfsl_ext.encoders.found_model import Takes

_REMEMBERED = "text_column", "label_column"


def _with_fitted_columns(table: Table, record: dict[str, str], holds: Takes | None) -> None:
    """An option overrules the model. With a label file, the label is a column of that file."""
    for option in _REMEMBERED[holds != "texts" : 1 if table.choices.label_file else None]:
        found = table.called(record[option]) if option in record and table.has_header else []
        if found and getattr(table.choices, option) is None:
            named: dict[str, Any] = {option: table.names[found[0]]}
            table.choices = replace(table.choices, **named)


def _other_layout(table: Table) -> str | None:
    """What a table holds instead of one row for each text, if that can be told."""
    columns = range(len(table.names))
    if len(columns) > 1 and all(map(table.holds_sentences, columns)):
        return f"holds a list of texts under each of {table.quoted(columns)}"
    starts = {c: {str(cell)[:3] for cell in table.cells(c)} for c in columns}
    nested = [c for c in columns if starts[c] & {"[{'", '[{"'}]
    return f"holds nested records, in {table.quoted(nested)}" if nested else None


def _texts(table: Table, record: dict[str, str]) -> Inputs[list[str]]:
    try:
        found = suggested_table.unguarded_texts(table)
    except InputError:
        # A table whose columns were named, or have the usual names, has a fault of its own.
        is_plain = table.choices.text_column or {"text", "label"} <= set(map(plain, table.names))
        if table.choices.labelled and not is_plain and (layout := _other_layout(table)):
            raise InputError(f"{layout}. {NEEDED_TABLE}") from None
        raise
    fitted, own = record.get("text_column"), found.columns.get("text_column")
    if fitted and own and table.choices.text_column is None:
        lack = f"has no column {fitted!r}, which the model was fitted on"
        if plain(own) in json.loads(record.get("other_columns", "[]")):
            raise InputError(f"{lack}; name the text with --text-column")
        table.choices.guesses.append(f"{lack}, so {own!r} is read as the text")
    others = [n for c, n in enumerate(table.names) if is_text(n) or table.holds_sentences(c)]
    if own and (others := [plain(name) for name in others if name != own]):
        found.columns["other_columns"] = json.dumps(others)
    return found


def _read_table(
    table: Table, path: Path, holds: Takes | None, record: dict[str, str]
) -> Inputs[Any]:
    _with_fitted_columns(table, record, holds)
    table, marks = suggested_table.unmarked(table)
    found: Inputs[Any]
    if holds == "pictures":
        found = suggested_table.listed_pictures(table, path.parent)
    elif holds == "texts":
        found = _texts(table, record)
    else:
        found = embeddings_in(lambda _: suggested_table.with_own_dimensions(table), table.choices)
    return found if marks is None else replace(found, suggested=marks[found.row_numbers])


def _has_texts(content: Content) -> bool:
    with contextlib.suppress(InputError):
        return callable(content) and any(map(is_text, content("texts").names))
    return False


def read_file(
    path: Path, choices: Choices, holds: Takes | None, record: dict[str, str], may_be_embedded: bool
) -> tuple[Inputs[Any], Takes | None]:
    """Its rows, and what they are. `record` is what a model remembers of its own file."""
    choices = replace(choices, known_columns=[record[n] for n in _REMEMBERED if n in record])
    with opened(str(path), with_label_file(choices)) as (content, own):
        if not callable(content) and (holds is None or may_be_embedded):
            return embeddings_in(content, own), None
        if holds is not None or not callable(content):
            return _read_table(text_table(str(path), content), path, holds, record), holds
        try:
            return _read_table(content("embeddings"), path, None, record), None
        except InputError as error:
            hint = " (to embed its texts, pass --encoder)" if _has_texts(content) else ""
            raise InputError(f"{error}{hint}") from None
