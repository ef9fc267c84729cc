"""What the calls above the tensor ops share: checks of their input, and words for its limits."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wfsl_ext.errors import InputError
from wfsl_ext.ops.arguments import as_real

_MOST_NAMED = 5


class EvidenceWarning(UserWarning):
    """The points cannot answer some part of the question. The message says which."""


def name_some(labels: Sequence[Any]) -> str:
    more = len(labels) - _MOST_NAMED
    return ", ".join(map(repr, labels[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")


def as_fraction(name: str, value: Any) -> float:
    fraction = as_real(name, value)
    if not 0 <= fraction <= 1:
        raise InputError(f"{name} must be a fraction from 0 to 1, got {value!r}")
    return fraction


def finite_magnitude(name: str, points: Tensor) -> float:
    """The largest absolute value in `[..., D]` points. Names the first row that is not finite."""
    if points.numel() == 0:
        return 0.0
    low, high = points.amin().item(), points.amax().item()
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = torch.isfinite(points.amin(-1)) & torch.isfinite(points.amax(-1))
        *leading, row = (~finite).nonzero()[0].tolist()
        place = f"{name}{leading}" if leading else name
        raise InputError(f"{place} has a NaN or an infinity in row {row}")
    return max(-low, high)
