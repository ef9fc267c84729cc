"""Which unlabelled points would teach the classifier most, and how to know them again."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.rows import spaced
from wfsl_ext.guarantees.copies import first_copies

SKETCH_WIDTH = 8
# A row that is embedded again, or cast, moves by less than this share of the points' spread.
_MOVED = 0.05
_MEASURED_ROWS = 256


def _copies(fitted: Tensor, queries: Tensor) -> NDArray[np.bool_]:
    """`[Q]`, True for a query that equals a fitted point or an earlier query."""
    coarser = min(fitted.dtype, queries.dtype, key=lambda dtype: dtype.itemsize)
    rows = torch.cat([fitted.to(coarser), queries.to(coarser)]).nan_to_num_()
    first = first_copies(as_pool(rows, np.zeros(len(rows), dtype=np.int8)))
    return (first != np.arange(len(rows)))[len(fitted) :]


def most_useful_first(
    fitted: Tensor, queries: Tensor, nearest: NDArray[np.intp], leads: NDArray[np.float64]
) -> NDArray[np.intp]:
    """The queries' positions. The classes take turns, and each gives its smallest lead first.

    Copies come last, since their labels would teach nothing new.
    """
    copies = _copies(fitted, queries)
    order = np.lexsort((leads, copies, nearest))
    turns = np.empty(len(order), dtype=np.intp)
    turns[order] = np.arange(len(order)) - np.searchsorted(nearest[order], nearest[order])
    return np.lexsort((leads, turns, copies))


def sketches(rows: Tensor) -> NDArray[np.float64]:
    """`[M, 8]`, enough to know a row again, and far less than the row. Files store them."""
    columns = np.arange(1.0, 1 + rows.shape[1] * SKETCH_WIDTH).reshape(-1, SKETCH_WIDTH)
    return rows.double().numpy() @ (np.sin(columns**2) / rows.shape[1])


def arrivals(awaited: NDArray[np.float64], added: Tensor, fitted: Tensor) -> NDArray[np.intp]:
    """For each `awaited` sketch, the one row of `added` that it is, or else `len(added)`."""
    from scipy.spatial import KDTree

    sample = sketches(fitted[spaced(len(fitted), _MEASURED_ROWS)])
    spread = np.median(np.abs(sample - np.median(sample, 0)).max(1))
    gaps, rows = KDTree(sketches(added)).query(awaited, p=np.inf)
    return np.where(gaps <= _MOVED * spread + 1e-12 * np.abs(awaited).max(1), rows, len(added))
