"""How well each class is told apart, how wide it is, and where it lies from the others."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.pool import Pool
from wfsl_ext._core.rows import row_blocks, spaced
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.analysis.diagnostics.class_intervals import accuracy_intervals, effective_rows
from wfsl_ext.analysis.diagnostics.plan import WORK_BUDGET
from wfsl_ext.analysis.evaluation import Evaluation
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.radii import measure
from wfsl_ext.ops.transport import wasserstein

_MOST_TRANSPORTED = 128


@dataclass(frozen=True)
class ClassFigures:
    label: Any
    samples: int
    accuracy: float
    interval: Interval
    w1: float
    w2: float
    winf: float
    nearest: Any  # The class with the nearest mean. None if finding it is past the work budget.
    margin: float  # Half the distance to that mean.


@dataclass(frozen=True)
class Confusion:
    label: Any
    mistaken_for: Any
    count: int
    share: float  # Of the label's queries.
    distance: float  # Wasserstein-2, between the two classes.


def _nearest_rivals(pool: Pool, centers: Tensor) -> tuple[list[Any], list[float]]:
    """For each class, the nearest other one, and the distance from its mean to their boundary."""
    if len(centers) * centers.numel() > WORK_BUDGET / 2:
        return [None] * len(centers), [math.nan] * len(centers)
    unit = unit_of(pool.magnitude)
    means = in_units(centers, unit)
    lengths, rivals = means.new_empty(len(means)), torch.empty(len(means), dtype=torch.int64)
    for block in row_blocks(len(means), len(means)):
        table = distances(means[block], means, "euclidean")
        table.diagonal(block.start).fill_(math.inf)
        lengths[block], rivals[block] = table.min(1)
    return pool.grouping.classes[rivals.numpy()].tolist(), (lengths / 2 * unit).tolist()


def class_figures(
    pool: Pool, result: Evaluation, queries: int, originals: NDArray[np.intp]
) -> list[ClassFigures]:
    """`originals` is the first row of its own class that each row repeats."""
    classes, order, starts, sizes = pool.grouping
    radii = measure(pool.embeddings, order, starts, sizes, None)
    columns = (
        classes.tolist(),
        sizes,
        result.class_accuracy.values(),
        accuracy_intervals(result, queries, effective_rows(pool, originals)),
        *(radius.tolist() for radius in (radii.w1, radii.w2, radii.winf)),
        *_nearest_rivals(pool, radii.centers),
    )
    return [ClassFigures(*row) for row in zip(*columns, strict=True)]


def _class_distance(pool: Pool, label: Any, other: Any) -> float:
    """The Wasserstein distance that goes with `w2`, between even samples of two classes."""
    classes, order, starts, sizes = pool.grouping
    samples = [
        pool.embeddings[order[starts[position] + spaced(sizes[position], _MOST_TRANSPORTED)]]
        for position in (int(np.flatnonzero(classes == name)[0]) for name in (label, other))
    ]
    return float(wasserstein(*samples, p=2, ground_cost="euclidean"))


def most_confused(
    pool: Pool, mistakes: list[tuple[Any, Any, int]], queries: dict[Any, int]
) -> list[Confusion]:
    """From each mistake's true label, label given and count, and each label's queries."""
    return [
        Confusion(label, other, count, count / queries[label], _class_distance(pool, label, other))
        for label, other, count in mistakes
    ]
