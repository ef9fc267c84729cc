"""Brings points to where a decision cannot hang on their type or their unit."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

_VALUES_AT_ONCE = 2**19


def unit_of(magnitude: float) -> float:
    """A power of two near `magnitude`. Dividing by it is exact, and keeps squares in range."""
    return math.ldexp(1.0, math.frexp(magnitude)[1] - 1) if magnitude else 1.0


def in_units(points: Tensor, unit: float) -> Tensor:
    """A float64 copy on the CPU."""
    return points.detach().cpu().to(torch.float64, copy=True).div_(unit)


def row_blocks(rows: int, values_per_row: int) -> Iterator[slice]:
    """Slices whose float64 copies stay small beside the data."""
    step = max(1, _VALUES_AT_ONCE // max(1, values_per_row))
    return (slice(first, first + step) for first in range(0, rows, step))


def spaced(count: int, most: int) -> Tensor:
    """Up to `most` positions, spread evenly over `range(count)`."""
    taken = min(count, most)
    return torch.arange(taken) * count // taken
