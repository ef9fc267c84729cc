"""Writes rows as CSV or JSON, a few at a time, and keeps the user's files from harm."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from wfsl_ext._core.storage import atomic, finite_or_null, refuse_existing
from wfsl_ext.cli.messages import harmless
from wfsl_ext.errors import InputError

Rows = Iterable[Sequence[Any]]

# Some spreadsheets also take the full-width signs, and skip the spaces before a formula.
_FORMULA = re.compile(r"\t|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def refuse_replacing(out: Path | None, flag: str, inputs: Iterable[Path | None]) -> None:
    if out is None or not os.path.exists(out):
        return
    if any(path and os.path.exists(path) and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: {flag} would replace the file that is being read")


def check_output(
    out: Path | None, overwrite: bool, inputs: Iterable[Path | None], flag: str = "--out"
) -> None:
    """Refuses, before any slow work, what could not or must not be written."""
    if out is None:
        return
    refuse_replacing(out, flag, inputs)
    if os.path.exists(out) and not out.is_file():
        raise InputError(f"{out}: is not a regular file, so it is left alone")
    if not overwrite:
        refuse_existing(out)
    folder = next(filter(os.path.exists, out.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{out}: cannot be written, since {folder} is not a folder open to you")


def distinct_names(given: Sequence[str], own: Sequence[str]) -> list[str]:
    """The input's columns, renamed where they would clash with each other or with our own."""
    taken, names = set(own), []
    for name in given:
        while name.casefold() in taken:
            name = f"input_{name}"
        taken.add(name.casefold())
        names.append(name)
    return names


def is_guarded(text: str) -> bool:
    """Whether a spreadsheet would run it as a formula, so that it is written after a quote."""
    return bool(_FORMULA.match(text)) and not _NEGATIVE_NUMBER.fullmatch(text)


def _cell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    # The csv module leaves a lone carriage return unquoted, and a spreadsheet ends the row there.
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if is_guarded(text) else text


def _csv_cell(value: Any) -> str:
    """A set is a JSON list, which no label can make ambiguous."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else _cell(value)


def write_csv(out: Path | None, header: Sequence[str], rows: Rows) -> None:
    """To standard output if there is no file."""
    if out is None:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(harmless(_cell(name)) for name in header)
        writer.writerows([harmless(_csv_cell(value)) for value in row] for row in rows)
        return
    with (
        atomic(out) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, header))
        writer.writerows(map(_csv_cell, row) for row in rows)


def print_json_rows(key: str, header: Sequence[str], rows: Rows, /, **facts: Any) -> None:
    """One object: the facts, and then a list under `key` that is never held whole."""
    print(json.dumps({**facts, key: []}).removesuffix("]}"), end="")
    for index, row in enumerate(rows):
        record = finite_or_null(dict(zip(header, row, strict=True)))
        print("," * bool(index), json.dumps(record, default=str), sep="\n", end="")
    print("\n]}")
