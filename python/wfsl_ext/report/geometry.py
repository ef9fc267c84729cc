"""Where the classes lie from each other."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wfsl_ext._core.pool import Pool
from wfsl_ext._core.rows import row_blocks, spaced
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.transport import wasserstein
from wfsl_ext.report.plan import WORK_BUDGET

_MOST_TRANSPORTED = 128


def nearest_rivals(pool: Pool, centers: Tensor) -> tuple[list[Any], list[float]] | None:
    """For each class, the nearest other one, and the distance from its mean to their boundary.

    None if that is past the work budget.
    """
    if len(centers) * centers.numel() > WORK_BUDGET / 2:
        return None
    unit = unit_of(pool.magnitude)
    means = in_units(centers, unit)
    lengths, rivals = means.new_empty(len(means)), torch.empty(len(means), dtype=torch.int64)
    for block in row_blocks(len(means), len(means)):
        table = distances(means[block], means, "euclidean")
        table.diagonal(block.start).fill_(math.inf)
        lengths[block], rivals[block] = table.min(1)
    return pool.grouping.classes[rivals.numpy()].tolist(), (lengths / 2 * unit).tolist()


def class_distance(pool: Pool, label: Any, other: Any) -> float:
    """The Wasserstein distance that goes with `w2`, between even samples of two classes."""
    classes, order, starts, sizes = pool.grouping
    samples = [
        pool.embeddings[order[starts[position] + spaced(sizes[position], _MOST_TRANSPORTED)]]
        for position in (int(np.flatnonzero(classes == name)[0]) for name in (label, other))
    ]
    return float(wasserstein(*samples, p=2, ground_cost="euclidean"))
