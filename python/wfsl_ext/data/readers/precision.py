"""Gives numbers that came without a type the one that they had."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_VALUES_AT_ONCE = 2**16


def _fit_float32(values: NDArray[np.float64]) -> bool:
    with np.errstate(all="ignore"):
        # Less what parsing into float64 may have added.
        errors = np.abs(values.astype(np.float32) - values) - 2**-52 * np.abs(values)
        values, errors = values[errors > 0], errors[errors > 0]
        # The finest decimal place that rounding leaves alone must be the last one written.
        digits = values / 10 ** np.ceil(np.log10(2 * errors))
        return bool(np.all(np.abs(digits - np.round(digits)) < 1e-15 * np.abs(digits)))


def narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """float64 becomes float32 if that changes no written digit of any value."""
    if array.dtype != np.float64:
        return array
    flat = array.ravel()
    starts = range(0, flat.size, _VALUES_AT_ONCE)
    fits = all(_fit_float32(flat[start : start + _VALUES_AT_ONCE]) for start in starts)
    return array.astype(np.float32) if fits else array
