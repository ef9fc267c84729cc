"""Which unlabelled points would teach the classifier most."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.duplicates import first_copies
from wfsl_ext._core.pool import as_pool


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
