"""Takes the rows of a large array a block at a time, or takes an even sample of them."""

from collections.abc import Iterator

import torch
from torch import Tensor

_VALUES_AT_ONCE = 2**19


def row_blocks(rows: int, values_per_row: int) -> Iterator[slice]:
    """Slices whose float64 copies stay small beside the data."""
    if torch.compiler.is_compiling():  # An exported graph takes any number of rows at once.
        return iter([slice(None)])
    step = max(1, _VALUES_AT_ONCE // max(1, values_per_row))
    return (slice(first, first + step) for first in range(0, rows, step))


def spaced(count: int, most: int) -> Tensor:
    """Up to `most` positions, spread evenly over `range(count)`."""
    taken = min(count, most)
    return torch.arange(taken) * count // taken
