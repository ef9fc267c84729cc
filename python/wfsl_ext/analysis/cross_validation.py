"""Folds of a file's rows, for a rule that must be fitted again to each, and what they show."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.rows import spaced
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.guarantees.copies.evidence import Mask, row_kinds

Positions = NDArray[np.int64]

MOST_FITTED = 10_000
_FOLDS = 5
# Two rows are each among the other's shots, so their mistakes come together. Where the classes
# overlap fully, that doubles the variance of a cross-validated accuracy.
_DEPENDENCE = 2
_NORMAL_QUANTILE = 1.96


class Fold(NamedTuple):
    fitted: Positions
    tested: Positions


def _evenly(rows: Positions, most: int) -> Positions:
    return rows[spaced(len(rows), most).numpy()]


def make_folds(
    positions: Positions, first: Positions, suggested: Mask, enough: int
) -> Iterator[Fold]:
    """Each leaves out a fifth of every class, with the copies, until `enough` rows are tested.

    `first` is the first row that each row repeats. A suggested row is never tested, and nor is a
    class's only one.
    """
    kinds, order = row_kinds(positions, first, suggested), np.argsort(positions, kind="stable")
    rows, tested_so_far = order[(kinds.counted & kinds.fair)[order]], 0
    turns = (np.arange(len(rows)) - np.searchsorted(positions[rows], positions[rows])) % _FOLDS
    for turn in range(_FOLDS):
        left_out = np.isin(first, first[rows[turns == turn]])
        is_emptied = np.bincount(positions, ~left_out) == 0
        left_out &= ~np.isin(first, first[is_emptied[positions]])
        tested, kept = rows[(turns == turn) & left_out[rows]], order[~left_out[order]]
        if len(tested) and tested_so_far < enough:
            one_of_each = kept[np.unique(positions[kept], return_index=True)[1]]
            yield Fold(np.union1d(_evenly(kept, MOST_FITTED), one_of_each), _evenly(tested, enough))
            tested_so_far += len(tested)


def repeats_in_any(firsts: Sequence[Positions]) -> Positions:
    """The first row that each row repeats, where a copy in any embedding is a copy."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = len(firsts[0])
    ends = np.tile(np.arange(size), len(firsts)), np.concatenate(firsts)
    graph = coo_array((np.ones(len(ends[0])), ends), shape=(size, size))
    _, groups = connected_components(graph, directed=False)
    return np.unique(groups, return_index=True)[1][groups]


def difference_interval(right: Mask, other: Mask, first: Positions) -> Interval:
    """A 95% interval for one accuracy less another, from the rows that each got right in its folds.

    It is Bonett and Price's, which adds one win for each side. Rows with one `first` are one trial.
    """
    gains, count = right.astype(float) - other, len(right) + 2
    center = gains.sum() / count
    squares = np.square(np.bincount(first, gains - center)).sum() + 2 * (1 + center**2)
    half_width = _NORMAL_QUANTILE * math.sqrt(_DEPENDENCE * squares) / count
    return max(-1.0, float(center - half_width)), min(1.0, float(center + half_width))
