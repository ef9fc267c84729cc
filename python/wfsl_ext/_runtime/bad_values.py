"""Turns a kernel's findings of bad values into errors and warnings."""

from collections.abc import Callable

from torch import Tensor

from wfsl_ext import _native
from wfsl_ext.errors import InputError, NoSpreadWarning, warn_caller


def _first(values: Tensor | None, low: float, high: float = float("inf")) -> str:
    """Names the first value outside [low, high)."""
    assert values is not None
    position = ((values < low) | (values >= high)).nonzero()[0].tolist()
    return f"{values[tuple(position)].item():g} at {position}"


def never_strict(twin: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The twin of an op whose last argument, `strict`, says whether to report. Twins do not."""
    return lambda *arguments: twin(*arguments[:-1])


def report(
    findings: int,
    classes: int,
    shots: Tensor | None,
    targets: Tensor | None = None,
    radii: Tensor | None = None,
) -> None:
    if findings & _native.NEGATIVE_RADIUS:
        raise InputError(f"radii must not be negative, got {_first(radii, 0)}")
    if findings & _native.BAD_SHOTS:
        raise InputError(f"shots must be at least 1, got {_first(shots, 1)}")
    if findings & _native.BAD_TARGET:
        raise InputError(
            f"targets must be positions in the class order, from 0 to {classes - 1}, got "
            f"{_first(targets, 0, classes)}"
        )
    if findings & _native.NO_SPREAD:
        cause = "one point, or equal points" if radii is None else "a zero in radii"
        warn_caller(
            f"a class has no measured spread ({cause}), so its episode's bounds are 0. Measure the "
            "radii on more points, and pass shots=1 for a one-shot classifier.",
            NoSpreadWarning,
        )
