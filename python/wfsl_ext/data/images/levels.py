"""Brings pictures with more than 8 bits a channel down to 8, and tells when that loses them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.arguments import as_real
from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.errors import InputError

Extremes = tuple[float, ...]  # The least and the greatest value, or nothing if there are none.

_FULL = 2**16 - 1
_SENSOR_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14)]


def as_white_level(value: Any) -> float | None:
    if value is None:
        return None
    level = as_real(argument("white_level"), value)
    if not 0 < level < math.inf:
        raise InputError(f"{argument('white_level')} must be above 0 and finite, got {value!r}")
    return level


def eight_bits(values: NDArray[Any], white_level: float | None) -> NDArray[np.uint8]:
    if values.dtype.kind == "f":
        if white_level is None:
            raise ValueError(
                "floating-point pixels have no known range; pass the value of white, such as "
                + keyword("white_level", 1)
            )
        if np.isnan(values).any():
            raise ValueError("some of its pixels are NaN")
    elif white_level in (None, _FULL):
        return (values.astype(np.int32).clip(0, _FULL) >> 8).astype(np.uint8)
    return np.rint((values / np.float64(white_level)).clip(0, 1) * 255).astype(np.uint8)


def range_warning(source: object, extremes: Extremes, white_level: float | None) -> str | None:
    """For all the pictures together, since one of them may simply be dark."""
    if not extremes:
        return None
    least, greatest = extremes
    white = white_level or _FULL
    if least < 0 or greatest > white:
        return (
            f"{source}: the pictures' values run from {least:,.10g} to {greatest:,.10g}, and those "
            f"outside the range 0 to {white:,.10g} are clipped; {keyword('white_level')} sets the "
            "top of that range"
        )
    if white_level is None and 0 < greatest <= _SENSOR_WHITES[-1]:
        likely = next(level for level in _SENSOR_WHITES if level >= greatest)
        return (
            f"{source}: the 16-bit pictures use only part of their range, up to {greatest:,.0f} of "
            f"{_FULL:,}, so they are read as nearly black; pass the value of white, such as "
            f"{keyword('white_level', likely)} for {likely.bit_length()} bits"
        )
    return None
