"""What the text of a cell means."""

import ast
import contextlib
import enum
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.labels import MISSING_MARKS
from wfsl_ext.data.readers.names import quote
from wfsl_ext.errors import InputError

_MINUS = "\N{MINUS SIGN}"
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_DECIMAL = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
# Wider than what is accepted: a column of `12%` must be refused, not left out as text.
_NUMBER = re.compile(
    rf"['(]?[-+{_MINUS}]?[$€£]? ?(?:[.,]?\d[\d.,{_SPACES}]*(?:e[-+{_MINUS}]?\d+)?|inf|infinity)"
    r"[%$€£)-]?",
    re.IGNORECASE,
)
_BRACKETED = re.compile(
    r"(?:tensor\(|array\(|c(?=\())?[\[({]+([^\[\]]*?)(?:\]+(?:,[^\[\]]*\)|\))?|[)}])", re.DOTALL
)
_STARTS_WITH_NUMBER = re.compile(r"\s*(?:np\.|[-+]?(?:\.?\d|nan|inf))", re.IGNORECASE)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_BARE_LIST = re.compile(rf"{_DECIMAL}(?:[\s,;]+{_DECIMAL})+")
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+(?:{re.escape(mark)}\d*)?")
    for mark, other in (".,", ",.")
}
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_ONE_NUMBER = (DECIMAL_COMMA, *_GROUPED.values())
_LONG_CELL = 1000  # Longer than any number. Such a cell is judged by its start.
_LONG_LIST = re.compile(r"(\w*[\[({]+\s*)?(np\.|[-+\d.,;eE\s]{200})")
# As Python, NumPy and JSON write a list, which may be the only value of an object.
_LISTED = re.compile(r"""(\{["']\w+["']: ?)?\[(.*)\](?(1)\})""", re.DOTALL)
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""")
FLAGS = {"false": 0.0, "true": 1.0}


class Kind(enum.Enum):
    NUMBER = enum.auto()
    LIST = enum.auto()
    FLAG = enum.auto()  # True or False, which may be a dimension or a label.
    TEXT = enum.auto()
    EMPTY = enum.auto()


DATA = (Kind.NUMBER, Kind.LIST, Kind.FLAG)


def list_items(cell: str) -> list[str] | None:
    """The items of a list as Python, NumPy, torch, R or PostgreSQL prints it."""
    if match := _BRACKETED.fullmatch(cell):
        cell = match[1]
        if not _STARTS_WITH_NUMBER.match(cell):
            return None
    elif not _BARE_LIST.fullmatch(cell) or any(p.fullmatch(cell) for p in _ONE_NUMBER):
        return None
    cell = _NUMPY_SCALAR.sub(r"\1", cell) if "np." in cell else cell
    if ";" in cell or ("." not in cell and re.search(r"\d,\d+,?\s", cell)):
        # Commas that are not what separates the items are decimal marks.
        return [item.rstrip(",").replace(",", ".") for item in cell.replace(";", " ").split()]
    return [item for part in cell.strip().rstrip(",").split(",") for item in part.split() or [""]]


def listed_labels(cell: Any) -> list[Any] | None:
    """The items of a list, or of a text that spells a list of texts or numbers."""
    if isinstance(cell, str) and len(cell) <= _LONG_CELL and (match := _LISTED.fullmatch(cell)):
        with contextlib.suppress(SyntaxError, ValueError, TypeError):
            return list(map(ast.literal_eval, _ITEM.findall(match[2])))
    return cell if isinstance(cell, list) else None


def kind_of(cell: str) -> Kind:
    if len(cell) > _LONG_CELL:
        return Kind.LIST if _LONG_LIST.match(cell) else Kind.TEXT
    if _FRACTION.fullmatch(cell):  # Most cells are, and the tests below are slow.
        return Kind.NUMBER
    if not cell or cell.casefold() in MISSING_MARKS:
        return Kind.EMPTY
    if len(list_items(cell) or ()) > (cell[0] != "[" and cell[-1] != "]"):
        return Kind.LIST
    if cell.casefold() in FLAGS:
        return Kind.FLAG
    is_code = cell[0] == cell[-1] == "'" or re.fullmatch(r"0\d+", cell)  # Like '1' and 007.
    return Kind.NUMBER if _NUMBER.fullmatch(cell) and not is_code else Kind.TEXT


def column_kind(cells: Iterable[str]) -> Kind:
    """A few words do not make a column text: they must be errors in it."""
    counts = Counter(map(kind_of, cells))
    kind = max(DATA, key=counts.__getitem__)
    words = counts[Kind.TEXT] + (counts[Kind.FLAG] if kind != Kind.FLAG else 0)
    if words > max(counts[kind] / 3, min(counts[kind], 1)):
        return Kind.TEXT
    return kind if counts[kind] else Kind.EMPTY


def decimal_mark(
    rows: Iterable[Iterable[Any]], place: Callable[[int], str], delimiter: str = ","
) -> str:
    """From a sample of rows. Between semicolons, even `1.234` is in doubt."""
    doubtful = None
    for row, cell in ((row, str(cell)) for row, cells in enumerate(rows) for cell in cells):
        mark = max(".,", key=cell.rfind)
        if mark not in cell or kind_of(cell) != Kind.NUMBER:
            continue
        other = "," if mark == "." else "."
        if not _GROUPED[other].fullmatch(cell) or (mark == "." and delimiter != ";"):
            return mark
        doubtful = doubtful or (row, cell, mark)
    if doubtful:
        row, cell, mark = doubtful
        raise InputError(
            f"in {quote(cell)} on {place(row)}, {mark!r} could mark decimals or thousands; name "
            f"the decimal mark with {keyword('decimal')}"
        )
    return "."


def number(cell: str, decimal: str, is_stated: bool) -> float | None:
    """`1,234` counts as thousands only if the user has stated the decimal mark."""
    cell = cell.replace(_MINUS, "-")
    other = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(cell) and (is_stated or decimal in cell or other not in cell):
        cell = re.sub(f"[{other}{_SPACES}]", "", cell)
    try:  # Python reads 1_0 as 10.
        return None if "_" in cell or other in cell else float(cell.replace(",", "."))
    except ValueError:
        return None


def fault_of(cell: Any, decimal: str) -> str:
    """Why a cell gave no finite number."""
    if cell in (None, ""):
        return f"has no value ({keyword('ignore_columns')} leaves a column out)"
    if cell == "...":
        return "has a list that was shortened to '...' when printed; save it with .tolist()"
    if number(str(cell), decimal, is_stated=False) is not None:
        return f"has {quote(cell)}, a NaN or an infinity"
    if kind_of(str(cell)) == Kind.NUMBER and ("." if decimal == "," else ",") in str(cell):
        return f"has {quote(cell)}, but the decimal mark is {decimal!r}; see {keyword('decimal')}"
    return f"has {quote(cell)}, which is not a number"
