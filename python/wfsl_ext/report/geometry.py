"""Where the classes lie from each other."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wfsl_ext.analysis.exact import in_units, row_blocks, spaced, unit_of
from wfsl_ext.analysis.pool import Pool
from wfsl_ext.analysis.transport import wasserstein
from wfsl_ext.ops.distances import distances

MOST_TRANSPORTED = 128


def nearest_rivals(pool: Pool, centers: Tensor) -> tuple[list[Any], list[float]]:
    """For each class, the nearest other one, and the distance from its mean to their boundary."""
    unit = unit_of(pool.magnitude)
    means, lengths, rivals = in_units(centers, unit), [], []
    for block in row_blocks(len(means), len(means)):
        table = distances(means[block], means, "euclidean")
        table.diagonal(block.start).fill_(math.inf)
        lengths.append(table.amin(1))
        rivals.append(table.argmin(1))
    labels = pool.grouping.classes[torch.cat(rivals).numpy()].tolist()
    return labels, (torch.cat(lengths) / 2 * unit).tolist()


def class_distance(pool: Pool, label: Any, other: Any) -> float:
    """The Wasserstein distance that goes with `w2`, between even samples of two classes."""
    classes, order, starts, sizes = pool.grouping
    samples = [
        pool.embeddings[order[starts[position] + spaced(sizes[position], MOST_TRANSPORTED)]]
        for position in (int(np.flatnonzero(classes == name)[0]) for name in (label, other))
    ]
    return float(wasserstein(*samples, p=2, ground_cost="euclidean"))
