"""The package's own exception and warnings."""

import sys
import warnings
from types import FrameType


class InputError(ValueError):
    """An argument or a file cannot be used. The message names it, and the cause."""


class NoSpreadWarning(UserWarning):
    """A class has no measured spread, so its episode's bounds are 0."""


class EvidenceWarning(UserWarning):
    """The points cannot answer some part of the question. The message says which."""


class FallbackWarning(UserWarning):
    """A device has no working kernels, so the slower plain-torch twins run."""


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warns at the user's own line, however many of our frames and torch's lie between."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("wfsl_ext", "torch"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
