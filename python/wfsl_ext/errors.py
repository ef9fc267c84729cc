"""The package's own exception and warnings."""

import sys
import warnings
from types import FrameType


class InputError(ValueError):
    """An argument or a file cannot be used. The message names it and gives the cause."""

    __module__ = "wfsl_ext"


class NoSpreadWarning(UserWarning):
    """A class has one point, or only equal points, so its spread cannot be measured.

    Every bound in that class's episode is then 0. More distinct points give the bounds a value.
    """

    __module__ = "wfsl_ext"


class EvidenceWarning(UserWarning):
    """The labelled points are too few, or too alike, to answer part of the question.

    The message says which part.
    """

    __module__ = "wfsl_ext"


class FallbackWarning(UserWarning):
    """An op has no working kernel on a device, so it runs as its twin, which is slower.

    An op's twin computes the same result in plain torch.
    """

    __module__ = "wfsl_ext"


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warns at the user's own line, however many of our frames and torch's lie between."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("wfsl_ext", "torch"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of(*doubts: str) -> None:
    """Gives each sentence as an `EvidenceWarning`."""
    for doubt in doubts:
        warn_caller(doubt, EvidenceWarning)
