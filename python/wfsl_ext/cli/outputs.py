"""Writes to a file or to standard output, and keeps the user's files from harm."""

import contextlib
import itertools
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from wfsl_ext._core.csv_lines import csv_line
from wfsl_ext._core.storage import atomic, finite_or_null, refuse_existing, temporary_folder
from wfsl_ext.cli.messages import harmless, say
from wfsl_ext.cli.options import STDOUT
from wfsl_ext.errors import InputError

Rows = Iterable[Sequence[Any]]


def refuse_replacing(out: Path | None, flag: str, inputs: Iterable[Path | None]) -> None:
    if out is None or out == STDOUT or not os.path.exists(out):
        return
    if any(path and os.path.exists(path) and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: {flag} would replace the file that is being read")


def check_output(
    out: Path | None,
    overwrite: bool,
    inputs: Iterable[Path | None],
    as_json: bool = False,
    *,
    is_text: bool = False,
    flag: str = "--out",
) -> None:
    """Refuses, before any slow work, what could not or must not be written."""
    if out is None:
        return
    if out == STDOUT:
        if as_json:
            raise InputError(f"{flag} - and --json both need standard output; give {flag} a file")
        if not sys.stdout or (sys.stdout.isatty() and not is_text):
            raise InputError(f"{flag} - writes bytes, so standard output must be a pipe or a file")
        return
    refuse_replacing(out, flag, inputs)
    if os.path.exists(out) and not out.is_file():
        raise InputError(f"{out}: is not a regular file, so it is left alone")
    if not overwrite:
        refuse_existing(out)
    folder = next(filter(os.path.exists, out.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{out}: cannot be written, since {folder} is not a folder open to you")


@contextlib.contextmanager
def writing(out: Path, overwrite: bool) -> Iterator[Path]:
    """Gives a draft of `out`. If that is standard output, later prints go to standard error."""
    if out != STDOUT:
        with atomic(out, overwrite=overwrite) as draft:
            yield draft
        return
    with contextlib.ExitStack() as stack:
        with temporary_folder() as folder:  # Gone before a slow reader is waited for.
            yield folder / "output"
            content = stack.enter_context((folder / "output").open("rb"))
        if sys.stdout.isatty():
            say(content.read().decode())
        else:
            shutil.copyfileobj(content, sys.stdout.buffer)
    sys.stdout.flush()
    sys.stdout = sys.stderr  # Until `main` ends.


def distinct_names(given: Sequence[str], own: Sequence[str]) -> list[str]:
    """The input's columns, renamed where they would clash with each other or with our own."""
    taken, names = set(own), []
    for name in given:
        while name.casefold() in taken:
            name = f"input_{name}"
        taken.add(name.casefold())
        names.append(name)
    return names


def write_csv(out: Path | None, overwrite: bool, header: Sequence[str], rows: Rows) -> None:
    """A few rows at a time, and to standard output if there is no file."""
    lines = map(csv_line, itertools.chain([header], rows))
    if out is None:
        sys.stdout.writelines(map(harmless, lines))
        return
    with (
        atomic(out, overwrite=overwrite) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(lines)


def print_json_rows(key: str, header: Sequence[str], rows: Rows, /, **facts: Any) -> None:
    """One object: the facts, and then a list under `key` that is never held whole."""
    print(json.dumps({**facts, key: []}).removesuffix("]}"), end="")
    for index, row in enumerate(rows):
        record = finite_or_null(dict(zip(header, row, strict=True)))
        print("," * bool(index), json.dumps(record, default=str), sep="\n", end="")
    print("\n]}")
