"""Spells a row as CSV in which no spreadsheet finds a formula.

Quotes are not enough. A spreadsheet that splits on semicolons or tabs honours them only at the
start of one of its own cells, so it starts a cell at each such mark or line break inside ours.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

# Some spreadsheets also take the full-width signs, and skip the spaces before a formula.
_SIGN, _SPACE = r"[-=+@\uff0d\uff1d\uff0b\uff20]", r"[^\S\t\r\n]|\x00"
_FORMULA = re.compile(rf'^\t|^(?:{_SPACE})*{_SIGN}|[;\t\r\n](?:{_SPACE}|")*{_SIGN}')
# A formula that the text itself puts after a ' gets another, so that each guard can be undone.
_START, _GUARDED = r"(?<![^;\t\r\n])", rf"""(?=(?:{_SPACE}|["'])*{_SIGN})"""
_PLACES = re.compile(rf"^(?=[\s']*\t)|{_START}{_GUARDED}")
_GUARDS = re.compile(rf"^'(?=[\s']*\t)|{_START}'{_GUARDED}")
_NEGATIVE_NUMBER = re.compile(r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[,;\t\n"]')


def is_guarded(text: str) -> bool:
    """Whether a spreadsheet could run some of it, so that it is written with a ' there."""
    return bool(_FORMULA.search(text)) and not _NEGATIVE_NUMBER.fullmatch(text)


def unguarded(cell: str) -> str:
    """The text that a guarded cell was written for."""
    return _GUARDS.sub("", cell)


def _cell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    if isinstance(value, list):  # A set is a JSON list, which no label can make ambiguous.
        text = json.dumps(value, ensure_ascii=False)
        return text.replace(";", r"\u003b") if is_guarded(text) else text
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return _PLACES.sub("'", text) if is_guarded(text) else text


def csv_line(row: Sequence[Any]) -> str:
    cells = list(map(_cell, row))
    # With decimal commas, the cells -1 and 5+A1; would start the formula -1,5+A1.
    if cells[0].startswith("-") and any(";" in cell or "\t" in cell for cell in cells):
        cells[0] = f"'{cells[0]}"
    # The csv module cannot be asked to quote a semicolon or a tab.
    quoted = ('"' + c.replace('"', '""') + '"' if _NEEDS_QUOTES.search(c) else c for c in cells)
    return ",".join(quoted) + "\n"
