"""The lengths against which two rows are close: the spread of a pool, and of each class."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext._core.pool import Pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.units import in_units, unit_of

Rows = NDArray[np.int64]
Lengths = NDArray[np.float64]

# Rows this close, in spreads of their class, are copies. Two copies that each have a noise of 5%
# are 0.07 apart.
REACH = 0.08

_SAMPLED_PAIRS = 48
# A class this tight, in gaps between classes, is one row repeated. The classes of real
# embeddings are far looser than the second, but in a narrow table they may not be.
_COLLAPSED, _COLLAPSED_IF_WIDE, _WIDE = 5e-5, 0.06, 32
# Stands for the spread when every sampled distance is 0. Any other distance is larger.
_LEAST_SPREAD = 2.0**-540


class Layout(NamedTuple):
    """Where a pool's rows lie. Its lengths are multiples of `unit`."""

    unit: float
    origin: Lengths  # [D] Among the rows.
    spread: float  # The upper quartile of the distances between distinct rows.
    class_gap: float  # The lower quartile of those between classes, in spreads.
    column_steps: Lengths  # [D] The RMS difference of two rows in each column.


def read_rows(pool: Pool, rows: Rows, unit: float) -> Lengths:
    return in_units(pool.embeddings[torch.from_numpy(rows)], unit).numpy()


def _quartile(lengths: Lengths, which: int) -> float:
    """Of those above 0, or else 0."""
    measured = np.sort(lengths[lengths > 0])
    return float(measured[which * len(measured) // 4]) if len(measured) else 0


def layout_of(pool: Pool) -> Layout:
    """Classes are sampled equally, so that the copies of one row cannot fill the sample."""
    _, order, starts, sizes = pool.grouping
    random, unit = np.random.default_rng(0), unit_of(pool.magnitude)
    classes = random.integers(len(sizes), size=_SAMPLED_PAIRS + 1)
    places = starts.cpu().numpy()[classes] + random.integers(np.array(sizes)[classes])
    sample = read_rows(pool, order.cpu().numpy()[places], unit)
    squares = np.diff(sample, axis=0) ** 2
    lengths = np.sqrt(squares.sum(1))
    spread = _quartile(lengths, 3) or _LEAST_SPREAD
    class_gap = min(_quartile(lengths[np.diff(classes) != 0], 1) / spread, 1) or 1
    origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    return Layout(unit, origin, spread, class_gap, np.sqrt(squares.mean(0)))


def row_distances(pool: Pool, layout: Layout, rows: Rows, others: Rows) -> Lengths:
    """From each of `rows` to the matching one of `others`, in spreads of the pool."""
    lengths = np.empty(len(rows))
    for block in row_blocks(len(rows), 8 * pool.embeddings.shape[1]):
        steps = read_rows(pool, rows[block], layout.unit)
        steps -= read_rows(pool, others[block], layout.unit)
        lengths[block] = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    return lengths / layout.spread


def class_spreads(pool: Pool, layout: Layout, distinct: Rows) -> Lengths:
    """`[N]`, how far each class's rows lie from its first, in spreads of the pool.

    Noisy copies may make up most of a class, or all of it. So it gets the usual spread of the
    classes if any of its rows lies that far out, or if it has collapsed.
    """
    positions, classes = pool.positions(), len(pool.grouping.sizes)
    own = positions[distinct]
    _, places, kinds = np.unique(own, return_index=True, return_inverse=True)
    firsts = distinct[places[kinds]]
    later, own = distinct != firsts, own[distinct != firsts]
    lengths = row_distances(pool, layout, distinct[later], firsts[later])

    ordered = lengths[np.lexsort([lengths, own])]
    present, starts, counts = np.unique(np.sort(own), return_index=True, return_counts=True)
    quartiles, extents = np.zeros((2, classes))
    quartiles[present] = ordered[starts + 3 * counts // 4]
    extents[present] = ordered[starts + counts - 1]
    collapsed = _COLLAPSED_IF_WIDE if len(layout.origin) >= _WIDE else _COLLAPSED
    has_spread = quartiles > collapsed * layout.class_gap
    usual = (
        min(float(np.median(quartiles[has_spread])), 1) if has_spread.any() else layout.class_gap
    )
    return np.where(has_spread, quartiles.clip(np.minimum(extents, usual), 1), usual)
