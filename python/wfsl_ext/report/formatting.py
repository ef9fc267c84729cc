"""Numbers and labels as the report prints them."""

import math
from collections.abc import Callable
from typing import Any

_LONGEST_IN_A_SENTENCE = 48


def printable(value: Any) -> str:
    """A user's label or path, with its control codes spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def shown(label: Any) -> str:
    """A label on its own. A blank one gets quotes, or it could not be seen."""
    text = printable(label)
    return text if text.strip() else f"'{text}'"


def shortened(label: Any, longest: int) -> str:
    """Keeps both ends, since paths and numbered names differ at the last."""
    text, half = shown(label), longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def quoted(label: Any) -> str:
    text = shortened(label, _LONGEST_IN_A_SENTENCE)
    return f"'{text}'" if printable(label).strip() else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def percent(fraction: float, rounding: Callable[[float], int] = round, decimals: int = 1) -> str:
    if math.isnan(fraction):
        return "untested"
    whole = 100 * 10**decimals
    steps = rounding(fraction * whole)
    if rounding is round and 0 < fraction < 1:
        steps = min(max(steps, 1), whole - 1)  # 100.0% would deny the mistakes listed beside it.
    return f"{steps / 10**decimals:.{decimals}f}%"


def span(interval: tuple[float, float], decimals: int = 1) -> str:
    low, high = interval
    return f"{percent(low, math.floor, decimals)} to {percent(high, math.ceil, decimals)}"


def as_typed(target: float) -> str:
    return f"{target * 100:.10g}%"
