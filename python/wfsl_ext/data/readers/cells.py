"""What the text of a cell means."""

import re
from collections.abc import Iterable, Sequence

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.columns import Kind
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
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+(?:{re.escape(mark)}\d*)?")
    for mark, other in (".,", ",.")
}
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_ONE_NUMBER = (DECIMAL_COMMA, *_GROUPED.values())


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


def kind_of(cell: str) -> Kind:
    if not cell or cell.casefold() in MISSING_MARKS:
        return Kind.EMPTY
    if len(list_items(cell) or ()) > (cell[0] != "[" and cell[-1] != "]"):
        return Kind.LIST
    is_code = cell[0] == "0" and len(cell) > 1 and cell.isdecimal()  # Like 007.
    return Kind.NUMBER if _NUMBER.fullmatch(cell) and not is_code else Kind.TEXT


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str) -> str:
    """From a sample of cells, each with its line."""
    doubtful = None
    for line, cell in cells:
        mark = max(".,", key=cell.rfind)
        if mark not in cell or kind_of(cell) != Kind.NUMBER:
            continue
        other = "," if mark == "." else "."
        if not _GROUPED[other].fullmatch(cell) or (mark == "." and delimiter != ";"):
            return mark
        doubtful = doubtful or (line, cell, mark)
    if doubtful:
        line, cell, mark = doubtful
        raise InputError(
            f"in {quote(cell)} on line {line}, {mark!r} could mark decimals or thousands; name "
            f"the decimal mark with {keyword('decimal')}"
        )
    return "."


def plain_numbers(cells: Sequence[str], decimal: str) -> list[float] | None:
    """The quick way, for cells in which there is nothing unusual."""
    joined = "\0".join(cells)
    if "_" in joined or (decimal == "," and "." in joined):  # Python reads 1_0 as 10.
        return None
    try:
        return list(map(float, joined.replace(",", ".").split("\0") if decimal == "," else cells))
    except ValueError:
        return None


def number(cell: str, decimal: str, is_stated: bool) -> float | None:
    """`1,234` counts as thousands only if the user has stated the decimal mark."""
    cell = cell.replace(_MINUS, "-")
    other = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(cell) and (is_stated or decimal in cell or other not in cell):
        cell = re.sub(f"[{other}{_SPACES}]", "", cell)
    values = plain_numbers([cell], decimal)
    return values[0] if values else None
