"""How many rows of each class to hold out, so that a certificate is for the classes' own mix."""

import numpy as np
from numpy.typing import NDArray


def most_in_proportion(sizes: NDArray[np.int64], shots: int) -> int:
    """The largest total whose shares every class can fill once its shots are taken."""
    smallest = int(sizes.min())
    return int(sizes.sum()) * (smallest - shots) // smallest


def proportional_counts(
    sizes: NDArray[np.int64], total: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """Each class's share of `total`, rounded up or down so that its expectation is exact.

    Any fixed rounding would certify another mix. This one, pivotal sampling, leaves the count of
    right rows distributed as that of independent trials, which is what Clopper-Pearson needs:
    each step below keeps the counts' generating polynomial free of roots in the upper half-plane,
    so that of the right rows has only real roots.
    """
    whole = int(sizes.sum())
    counts, parts = np.divmod(sizes * total, whole)
    undecided, carried = 0, 0
    for position in np.flatnonzero(parts).tolist():
        part = int(parts[position])
        if carried + part < whole:
            if random.integers(carried + part) < part:
                undecided = position
        elif random.integers(2 * whole - carried - part) < whole - part:
            counts[undecided] += 1
            undecided = position
        else:
            counts[position] += 1
        carried = (carried + part) % whole
    return counts
