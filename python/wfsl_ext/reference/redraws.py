"""The redraws of a class: which of its points each shot falls on.

The sampled ones are those of csrc/core/redraws.h, bit for bit.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.reference.episodes import Indices, random_bits

# As in csrc/core/redraws.h.
MOST_REDRAWN_SHOTS = 2**16

_HALF = np.uint64(32)


def count_redraws(points: int, shots: int, most: int) -> int:
    """The number of distinct redraws, or some number above `most` where that is."""
    fewer, more, count = min(points - 1, shots), max(points - 1, shots), 1
    for step in range(1, fewer + 1):
        count = count * (more + step) // step
        if count > most:
            break
    return count


def list_redraws(points: int, shots: int) -> tuple[Indices, NDArray[np.float64]]:
    """Every distinct redraw `[count, shots]`, and the chance of each."""
    picks = np.array(list(itertools.combinations_with_replacement(range(points), shots)))
    orders, all_sequences = math.factorial(shots), points**shots
    repeats = (np.unique(row, return_counts=True)[1].tolist() for row in picks)
    chances = [orders // math.prod(map(math.factorial, row)) / all_sequences for row in repeats]
    return picks, np.array(chances)


def sample_redraws(seed: int, position: int, points: int, shots: int, draws: int) -> Indices:
    """`[draws, shots]`, for the class at this position in the class order."""
    root = random_bits(np.array([seed % 2**64], dtype=np.uint64), np.array([1]))
    key = random_bits(root, np.array([position]))
    digits = max(count for count in range(1, 33) if points**count <= 2**32)
    counters = (np.arange(draws)[:, None] << 32) + np.arange(-(-shots // digits))
    fractions, base, picks = random_bits(key, counters), np.uint64(points), []
    for _ in range(min(digits, shots)):
        carry = (fractions & np.uint64(2**32 - 1)) * base >> _HALF
        picks.append(((fractions >> _HALF) * base + carry) >> _HALF)
        fractions = fractions * base
    return np.stack(picks, -1).reshape(draws, -1)[:, :shots].astype(np.int64)
