"""Splits that take turns over a pool's rows, and so need fewer queries than independent ones.

Most of a split's noise is in which rows are its queries. A round of folds asks nearly every row
once, and leaves only the noise of which rows the shots are redrawn from.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.pool import Pool
from wfsl_ext.analysis.diagnostics.plan import FOLDS
from wfsl_ext.analysis.diagnostics.splits import Rows, Split, rows_by_class

# The queries of a split share its points, so their noise averages out more slowly than it seems to.
_DEPENDENCE = 4


def draw_folds(pool: Pool, seed: int) -> Iterator[Split]:
    """Endless splits of all the classes. The `FOLDS` splits of a round hold out different rows."""
    random = np.random.default_rng(seed % 2**64)
    members = rows_by_class(pool)
    while True:
        shuffled = list(map(random.permutation, members))
        sizes = [len(rows) // FOLDS for rows in shuffled]
        for fold in range(FOLDS):
            held = [slice(fold * size, (fold + 1) * size) for size in sizes]
            query_rows = [rows[part] for rows, part in zip(shuffled, held, strict=True)]
            yield Split(np.arange(len(members)), query_rows, list(map(np.delete, shuffled, held)))


def _variance_within(
    groups: Rows, values: NDArray[np.float64], weights: NDArray[np.float64]
) -> float:
    counts = np.bincount(groups)[groups]
    squares = (values - np.bincount(groups, values)[groups] / counts) ** 2
    return float(np.average(squares, weights=weights) / np.average(1 - 1 / counts, weights=weights))


def match_independent(
    pool: Pool, rows: list[Rows], values: list[NDArray[np.float64]], splits: int
) -> bool:
    """Whether the folds so far give a mean as precise as so many independent `splits` would.

    Each fold has its queries' `rows`, and their `values`.
    """
    if len(rows) % FOLDS or len(rows) < 2 * FOLDS:
        return False
    asked, found = np.concatenate(rows), np.concatenate(values)
    classes = pool.positions()[asked]
    sizes = np.array(pool.grouping.sizes)[classes]
    weights = sizes**-2.0  # Every class counts equally.
    whole = _variance_within(classes, found, weights)
    never_asked = np.average(sizes % FOLDS / sizes, weights=weights)
    left = _variance_within(asked, found, weights) + never_asked * whole
    return bool(_DEPENDENCE * left * splits <= whole * len(rows))
