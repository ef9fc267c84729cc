"""Gives numbers that came without a type the one that they had."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_VALUES_AT_ONCE = 2**14
# For each exponent that a float64 can have, the two least powers of ten from that power of two up.
with np.errstate(all="ignore"):
    _TENS = 10 ** (np.ceil((np.arange(2048) - 1023) * np.log10(2)) + np.arange(2)[:, None])


def _fit(values: NDArray[np.float64]) -> bool:
    with np.errstate(all="ignore"):
        # Less what parsing into float64 may have added.
        errors = 2 * np.fmax(
            np.abs(values.astype(np.float32) - values) - 2**-52 * np.abs(values), 0
        )
        # The finest decimal place that rounding leaves alone must be the last one written.
        exponents = errors.view(np.int64) >> 52
        digits = values / _TENS.take(exponents + 2048 * (errors > _TENS.take(exponents)))
        return bool(np.all((errors == 0) | (abs(digits - np.rint(digits)) < 1e-15 * abs(digits))))


def fits_float32(values: NDArray[np.float64]) -> bool:
    """Whether float32 changes no written digit of any of these values."""
    starts = range(0, len(values), _VALUES_AT_ONCE)
    return all(_fit(values[start : start + _VALUES_AT_ONCE]) for start in starts)


def narrowed(array: NDArray[Any]) -> NDArray[Any]:
    is_narrow = array.dtype == np.float64 and fits_float32(array.ravel())
    return array.astype(np.float32) if is_narrow else array
