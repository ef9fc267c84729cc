"""Tells rows that are near copies of each other from neighbours that are close by chance."""

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.duplicates.close_rows import (
    Layout,
    Rows,
    close_pairs,
    compare_columns,
    row_distances,
)
from wfsl_ext._core.pool import Pool

# Lengths are in spreads of the rows' class. Rounding to float16 moves a row by about 0.001 of one,
# and the closest distinct rows of real embeddings are some 0.07 apart.
_COPIES_WITHIN = 0.01
_NEIGHBOURS_WITHIN = 0.1
# A class this tight, in spreads of the whole pool, is one row repeated.
_COLLAPSED = 5e-5
# More close rows than this are a cluster of the data, unless they are far closer still.
_MOST_COPIES, _CROWDS_WITHIN = 8, 1e-4
# The pairs that chance may be expected to give, for each pair that is called a copy.
_FALSE_ALARMS = 1e-3
_SAMPLED_PAIRS = 20_000
_ROWS_OF_A_CLASS = 64
_LEAST_CLASSES = 200  # Small classes show the dimension only together.


def _pairs_within_classes(rows: Rows, positions: Rows) -> tuple[Rows, Rows]:
    """Different random pairs of `rows`, class by class. Each class of two or more has some."""
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(positions[rows], kind="stable")]
    own = positions[rows]
    rank = np.arange(len(rows)) - np.searchsorted(own, own)
    rows = rows[rank < max(_ROWS_OF_A_CLASS, _SAMPLED_PAIRS // len(np.unique(own)))]
    partners = np.clip(_SAMPLED_PAIRS // len(rows), 2, _ROWS_OF_A_CLASS)
    first, steps = np.indices((len(rows), partners)).reshape(2, -1)
    second = first + steps + 1
    first, second = rows[first[second < len(rows)]], rows[second[second < len(rows)]]
    same_class = positions[first] == positions[second]
    return first[same_class], second[same_class]


def _class_spreads(lengths: NDArray[np.float64], own: Rows, classes: int) -> NDArray[np.float64]:
    """The upper quartile of each class's `lengths`, and never more than the pool's spread."""
    ordered = lengths[np.lexsort([lengths, own])]
    present, starts, counts = np.unique(own, return_index=True, return_counts=True)
    spreads = np.ones(classes)
    spreads[present] = ordered[starts + 3 * counts // 4]
    return np.where(spreads > _COLLAPSED, np.minimum(spreads, 1), 1)


def _dimensions(lengths: NDArray[np.float64], groups: Rows, count: int) -> NDArray[np.float64]:
    """For each group, a low estimate of k, where a share `r ** k` of its pairs lie within `r`.

    It is infinite for a group with no close neighbours.
    """
    # A pair that gave its class's spread has a length of 1 in any dimension.
    distinct = (lengths > _COPIES_WITHIN) & (lengths != 1)
    pairs = np.bincount(groups[distinct], minlength=count)
    close = np.bincount(groups[distinct & (lengths <= _NEIGHBOURS_WITHIN)], minlength=count)
    shares = (close + 2 * np.sqrt(close)) / np.maximum(pairs, 1)
    with np.errstate(divide="ignore"):
        return np.log(shares) / np.log(_NEIGHBOURS_WITHIN)


def _common_dimension(lengths: NDArray[np.float64]) -> float:
    """As `_dimensions` for one group. A few pairs show a high one only if they are alike."""
    from scipy.special import gammaincinv

    measured, with_a_close_pair = (
        float(_dimensions(sample, np.zeros(len(sample), dtype=np.int64), 1)[0])
        for sample in (lengths, np.append(lengths, _NEIGHBOURS_WITHIN))
    )
    # In k dimensions, -k log(length) is exponential. This is a 99.9% lower limit for k.
    logs = -np.log(lengths[(lengths > _COPIES_WITHIN) & (lengths < 1)])
    by_equality = gammaincinv(len(logs), 0.001) / logs.sum() if len(logs) else 0
    return min(measured, max(1.0, with_a_close_pair, min(by_equality, 3)))


def _linked_groups(size: int, rows: Rows, others: Rows) -> Rows:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(rows), dtype=bool), (rows, others)), shape=(size, size))
    return connected_components(links, directed=False)[1]


def near_copies(pool: Pool, layout: Layout, suspects: Rows, distinct: Rows) -> Rows:
    """`[M]`, a number that rows share if they are too close for chance, given their classes.

    Args:
        pool: the rows and their classes.
        layout: where the pool's rows lie.
        suspects: the rows to search. No two are equal.
        distinct: every row that does not equal an earlier one.
    """
    rows, originals = close_pairs(pool, layout, suspects, _COPIES_WITHIN)
    gaps = row_distances(pool, layout, rows, originals)
    close = (gaps > 0) & (gaps <= _COPIES_WITHIN)  # The rows differ, so 0 is an underflow.
    rows, originals, gaps = rows[close], originals[close], gaps[close]
    if not len(rows):
        return np.arange(len(pool.embeddings))

    positions, classes = pool.positions(), len(pool.grouping.sizes)
    measured = np.concatenate([positions[rows], positions[originals], np.arange(_LEAST_CLASSES)])
    members, classmates = _pairs_within_classes(
        distinct[np.isin(positions[distinct], measured)], positions
    )
    within, own = row_distances(pool, layout, members, classmates), positions[members]
    spreads = _class_spreads(within, own, classes)
    within /= spreads[own]

    ends = positions[rows], positions[originals]
    gaps /= np.minimum(spreads[ends[0]], spreads[ends[1]])
    by_class = _dimensions(within, own, classes)
    common = min(_common_dimension(within), pool.embeddings.shape[1])
    dimensions = np.minimum(by_class[ends[0]], by_class[ends[1]]).clip(0, common)
    if (ends[0] != ends[1]).any():
        # Small classes say little of how densely other classes lie among them.
        anywhere = _pairs_within_classes(distinct, np.zeros_like(positions))
        across = _common_dimension(row_distances(pool, layout, *anywhere))
        dimensions = np.where(ends[0] == ends[1], dimensions, np.minimum(dimensions, across))

    # Benjamini and Hochberg's rule: many close pairs convince where one would not.
    pairs = len(distinct) * (len(distinct) - 1) / 2
    expected = np.where(gaps <= _COPIES_WITHIN, pairs * gaps**dimensions, np.inf)
    ranked = np.sort(expected)
    unlikely = ranked[ranked <= _FALSE_ALARMS * np.arange(1, len(ranked) + 1)]
    is_alike, is_cast = compare_columns(pool, layout, rows, originals)
    copies = is_alike & (expected <= unlikely.max(initial=-1))
    groups = _linked_groups(len(positions), rows[copies], originals[copies])
    in_a_cluster = (np.bincount(groups)[groups[rows]] > _MOST_COPIES) & (gaps > _CROWDS_WITHIN)
    copies = is_cast | (copies & ~in_a_cluster)
    return _linked_groups(len(positions), rows[copies], originals[copies])
