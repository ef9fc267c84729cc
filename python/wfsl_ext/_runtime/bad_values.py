"""Turns a kernel's findings of bad values into errors and warnings."""

from typing import Any

from torch import Tensor

from wfsl_ext import _native
from wfsl_ext.errors import InputError, NoSpreadWarning, warn_caller


def _first(values: Tensor, low: float, high: float = float("inf")) -> str:
    """Names the first value outside [low, high)."""
    position = ((values < low) | (values >= high)).nonzero()[0].tolist()
    return f"{values[tuple(position)].item():g} at {position}"


def complain_of(findings: int, arguments: dict[str, Any]) -> None:
    if findings & _native.NEGATIVE_RADIUS:
        raise InputError(f"radii must not be negative, got {_first(arguments['radii'], 0)}")
    if findings & _native.BAD_SHOTS:
        raise InputError(f"shots must be at least 1, got {_first(arguments['shots'], 1)}")
    if findings & _native.BAD_TARGET:
        classes = arguments["protos"].shape[-2]
        raise InputError(
            f"targets must be positions in the class order, from 0 to {classes - 1}, got "
            f"{_first(arguments['targets'], 0, classes)}"
        )
    if findings & _native.NO_SPREAD:
        cause = "a zero in radii" if "radii" in arguments else "one point, or equal points"
        warn_caller(
            f"a class has no measured spread ({cause}), so its episode's bounds are 0. Measure the "
            "radii on more points, and pass shots=1 for a one-shot classifier.",
            NoSpreadWarning,
        )
