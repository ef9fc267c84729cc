"""Moves each point toward the unlabelled rows around it, which draws every class together."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.rows import row_blocks, spaced
from wfsl_ext.ops.distances import distances
from wfsl_ext.progress import Task

LEAST_FOR_A_CLASS = 10  # With fewer rows the map loses accuracy.

_ROWS_FOR_A_LINK, _LINKS, _STEPS = 6, (2, 10), 4
# The search takes time in the square of the rows, and more than this many add nothing.
_ENOUGH_FOR_A_CLASS, _ENOUGH = 200, (20_000, 50_000)
# A row that is up to this share farther than the last neighbour counts in part. So the map is
# continuous, and neither a tie nor rounding can decide an answer. If so many times the neighbours
# are tied, as sparse rows with nothing in common are, then none of those counts.
_FADE, _MOST_TIED = 1e-3, 3
MOST_NEIGHBOURS = _MOST_TIED * _LINKS[1]
_ROUNDING = 0.01  # A smaller weight may be a tie, in float32.
# The kernel lays out all the rows for each block, so its blocks are this many times the usual.
BLOCK_FACTOR = 8
_ROWS_COMPARED = 512


def even_sample(rows: int, classes: int) -> NDArray[np.intp]:
    """At random, since every n-th row of a file may be of one class."""
    most = np.clip(_ENOUGH_FOR_A_CLASS * classes, *_ENOUGH)
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def link_count(rows: int, classes: int) -> int:
    return int(np.clip(round(rows / (_ROWS_FOR_A_LINK * classes)), *_LINKS))


def lie_among(shots: Tensor, rows: Tensor, links: int) -> bool:
    """Whether the shots have their neighbours as close as the rows do, as on the same subject.

    A shot then has them farther off than a row in half of all pairs. Two thirds is too many,
    unless the shots are so few that chance explains it.
    """

    def reaches(points: Tensor, rank: int) -> Tensor:
        some = points[spaced(len(points), _ROWS_COMPARED)].float()
        return distances(some, rows.float()).kthvalue(rank).values

    is_farther = reaches(shots, links)[:, None] > reaches(rows, links + 1) * (1 + _FADE)
    return float(is_farther.double().mean()) <= max(2 / 3, 1 / 2 + 2 / math.sqrt(12 * len(shots)))


def _neighbours(squares: Tensor, links: int) -> tuple[Tensor, Tensor]:
    """For each row of squared distances, the nearest columns and the weight of each."""
    near, columns = squares.topk(_MOST_TIED * links, largest=False)
    last = near[:, links - 1 : links]
    beyond = (near - last) / (_FADE * last + 2.0**-100)
    weights = beyond[:, -1:].clamp(max=1) - beyond
    return columns, (weights * (1 + _ROUNDING) - _ROUNDING).clamp(0, 1)


def smoothed(rows: Tensor, links: int, task: Task) -> NDArray[np.float32]:
    """Where a short random walk from each row ends, on average, along links between neighbours."""
    from scipy.sparse import csr_array

    rows, found = rows.float(), []
    for block in row_blocks(len(rows), len(rows) // BLOCK_FACTOR):
        squares = distances(rows[block], rows)
        squares.diagonal(block.start).fill_(torch.inf)
        found.append(_neighbours(squares, links))
        task.advance(len(squares))
    columns, weights = (torch.cat(parts).numpy() for parts in zip(*found, strict=True))
    is_linked = weights > 0
    ends = is_linked.nonzero()[0], columns[is_linked]
    graph = csr_array((weights[is_linked], ends), shape=(len(rows),) * 2)
    graph, walked = graph + graph.T, rows.numpy()
    totals = graph.sum(1).reshape(-1, 1).clip(min=1)
    for _ in range(_STEPS):
        walked = graph @ walked / totals
    return walked


def mapped(points: Tensor, rows: Tensor, walked: Tensor, links: int) -> Tensor:
    columns, weights = _neighbours(distances(points, rows), links)
    total = (weights[:, None] @ walked[columns].double())[:, 0]
    return points + total / weights.sum(1, True).clamp(min=1)
