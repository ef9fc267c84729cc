"""Rescales points in float64, so that no decision hangs on their type or their unit."""

import math

import torch
from torch import Tensor


def unit_of(magnitude: float) -> float:
    """A power of two near `magnitude`. Dividing by it is exact, and keeps squares in range."""
    return math.ldexp(1.0, math.frexp(magnitude)[1] - 1) if magnitude else 1.0


def in_units(points: Tensor, unit: float) -> Tensor:
    """A float64 copy on the CPU."""
    return points.detach().cpu().to(torch.float64, copy=True).div_(unit)
