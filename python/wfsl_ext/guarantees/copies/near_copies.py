"""Tells rows that are near copies of each other from neighbours that are close by chance."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext._core.pool import Pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext.guarantees.copies.close_rows import close_pairs
from wfsl_ext.guarantees.copies.spreads import (
    REACH,
    Layout,
    Lengths,
    Rows,
    class_spreads,
    read_rows,
    row_distances,
)

# A cast to a half type moves a row by less than this, in spreads of the pool.
_CAST_REACH = 0.01
# Grids are made for these shares of the widest class's spread, where some class is that tight.
_GRID_SCALES = 1, 1 / 4, 1 / 16
_SAMPLED_PAIRS = 2_000, 20_000  # The least and the most. Between, as many as there are rows.
# Pairs from one reach to so many show how densely honest rows lie.
_BAND = 4
# Data is sparse if chance brings under this share of its rows within reach of another.
_SPARSE = 0.01
# In dense data, close pairs must be so many times as common as chance would make them, and that
# must be this unlikely to be luck.
_EXCESS, _LUCK = 3, 1e-4
# So many columns dwarf the rest if they leave them under this share of the variance.
_FEW_COLUMNS, _DWARFED = 4, 0.08
_LEAST_COLUMN_REACH = 3e-5  # In spreads: noise in a constant column is no difference.


def _sampled_pairs(rows: Rows, groups: Rows) -> tuple[Rows, Rows, float]:
    """Random pairs of `rows` that share a group, and how many such pairs each stands for."""
    order = np.argsort(groups, kind="stable")
    rows, groups = rows[order], groups[order]
    later = np.searchsorted(groups, groups, "right") - np.arange(len(rows)) - 1
    ends = later.cumsum()
    count = int(min(ends[-1], np.clip(len(rows), *_SAMPLED_PAIRS)))
    pairs = np.random.default_rng(0).choice(ends[-1], count, replace=False)
    first = np.searchsorted(ends, pairs, "right")
    return rows[first], rows[first + ends[first] - pairs], ends[-1] / max(count, 1)


def _reach_past_chance(
    gaps: Lengths, lengths: Lengths, weight: float, rows: int, width: int
) -> float:
    """Up to what length the `gaps` are copies, given sampled `lengths` of the same kind of pair.

    In k dimensions the pairs within r grow as r^k. The band just beyond the reach gives a low
    estimate of k, and so how many of the closer pairs chance would explain.
    """
    inner, outer = np.histogram(lengths, REACH * _BAND ** np.array([0, 0.5, 1]))[0]
    growth = (outer + 1) / (inner + 2 * math.sqrt(inner) + 1)
    dimension = min(max(2 * math.log(growth, _BAND), 0.75), width)
    within_reach = weight * (inner + outer) / (_BAND**dimension - 1)
    if within_reach <= _SPARSE * rows:
        return REACH
    from scipy.special import gammainc

    gaps, found = np.sort(gaps), np.arange(1, len(gaps) + 1)
    expected = within_reach * (gaps / REACH) ** dimension
    is_excess = (found >= _EXCESS * expected) & (gammainc(found, expected) <= _LUCK)
    return float(gaps[is_excess].max(initial=0))


def _are_alike(pool: Pool, layout: Layout, rows: Rows, others: Rows) -> NDArray[np.bool_]:
    """Where a few columns dwarf the rest, all rows look close. Then most columns must be close."""
    shares, alike = (layout.column_steps / layout.spread) ** 2, np.ones(len(rows), dtype=bool)
    if np.sort(shares)[:-_FEW_COLUMNS].sum() >= _DWARFED * shares.sum():
        return alike
    reach = np.maximum(layout.column_steps / 10, _LEAST_COLUMN_REACH * layout.spread)
    for block in row_blocks(len(rows), 8 * len(shares)):
        a, b = (read_rows(pool, ends[block], layout.unit) for ends in (rows, others))
        alike[block] = (np.abs(a - b) > reach).sum(1) <= np.count_nonzero(shares) / 4
    return alike


def _are_casts(pool: Pool, rows: Rows, others: Rows) -> NDArray[np.bool_]:
    """Whether one row is the other in a half type."""
    found = np.zeros(len(rows), dtype=bool)
    for block in row_blocks(len(rows), 8 * pool.embeddings.shape[1]):
        a, b = (torch.from_numpy(read_rows(pool, ends[block], 1)) for ends in (rows, others))
        for half in (torch.float16, torch.bfloat16):
            found[block] |= ((a.to(half) == b).all(1) | (b.to(half) == a).all(1)).numpy()
    return found


def near_copies(pool: Pool, layout: Layout, distinct: Rows) -> tuple[Rows, Rows]:
    """Pairs that link each of the `distinct` rows, no two of them equal, to its near copies."""
    positions, spreads = pool.positions(), class_spreads(pool, layout, distinct)

    def measure(rows: Rows, others: Rows) -> tuple[Lengths, Lengths]:
        """The distances in spreads of the pool, and in those of the tighter class."""
        lengths = row_distances(pool, layout, rows, others)
        return lengths, lengths / np.minimum(spreads[positions[rows]], spreads[positions[others]])

    found, widest = [], max(float(spreads.max()), _CAST_REACH / REACH)
    for scale in _GRID_SCALES:
        if len(tight := distinct[spreads[positions[distinct]] <= scale * widest]):
            found.append(close_pairs(pool, layout, tight, scale * widest))
    pairs = np.sort(np.concatenate(found))  # `np.unique` hashes, which is ten times slower.
    rows, originals = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(positions))
    lengths, gaps = measure(rows, originals)
    is_measured = lengths > 0  # The rows differ, so 0 is an underflow.
    is_close, is_copy = is_measured & (gaps <= REACH), np.zeros(len(rows), dtype=bool)
    is_close[is_close] = _are_alike(pool, layout, rows[is_close], originals[is_close])

    # Rows of other classes may lie more densely around a row than its own do, or far less so.
    share_a_class = positions[rows] == positions[originals]
    for kind, groups in (share_a_class, positions[distinct]), (~share_a_class, 0 * distinct):
        if (candidates := kind & is_close).any():
            first, second, weight = _sampled_pairs(distinct, groups)
            _, sample = measure(first, second)
            reach = _reach_past_chance(
                gaps[candidates], sample, weight, len(distinct), len(layout.origin)
            )
            is_copy |= candidates & (gaps <= reach)
    left = is_measured & ~is_copy & (lengths <= _CAST_REACH)
    is_copy[left] = _are_casts(pool, rows[left], originals[left])
    return rows[is_copy], originals[is_copy]
