"""Random splits of a pool's classes into held-out queries and the points that shots come from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.pool import Pool
from wfsl_ext.analysis.diagnostics.plan import Plan
from wfsl_ext.ops.radii import Radii, measure

Rows = NDArray[np.int64]


class Split(NamedTuple):
    classes: Rows  # Positions in the pool's class order.
    query_rows: list[Rows]  # Each class's queries, in random order,
    point_rows: list[Rows]  # and its other points.

    @property
    def targets(self) -> Rows:
        return np.repeat(np.arange(len(self.query_rows)), [len(rows) for rows in self.query_rows])

    def at_most(self, queries: int, points: int) -> "Split":
        query_rows = [rows[:queries] for rows in self.query_rows]
        return Split(self.classes, query_rows, [rows[:points] for rows in self.point_rows])

    def embeds(self, pool: Pool) -> Tensor:
        return pool.embeddings[torch.from_numpy(np.concatenate(self.query_rows))]

    def radii(self, pool: Pool) -> Radii:
        """Measures the classes' points where they lie in the pool."""
        sizes = tuple(map(len, self.point_rows))
        order, starts = torch.from_numpy(np.concatenate(self.point_rows)), torch.tensor((0, *sizes))
        return measure(pool.embeddings, order, starts.cumsum(0), sizes, tuple(range(len(sizes))))

    def mean(self, values: Tensor) -> float:
        """Of a value for each query. Every class counts equally, as in an episode."""
        return float(np.mean(np.bincount(self.targets, values.numpy()) / np.bincount(self.targets)))


def rows_by_class(pool: Pool) -> list[Rows]:
    return np.split(pool.grouping.order.numpy(), pool.grouping.starts[1:-1].numpy())


def draw_splits(pool: Pool, plan: Plan, seed: int) -> Iterator[Split]:
    random = np.random.default_rng(seed % 2**64)
    members = rows_by_class(pool)
    for _ in range(plan.bound_tasks):
        classes = random.choice(len(members), plan.ways, replace=False)
        shuffled = [random.permutation(members[chosen]) for chosen in classes]
        query_rows = [rows[: plan.bound_queries(len(rows))] for rows in shuffled]
        point_rows = [rows[plan.bound_queries(len(rows)) :] for rows in shuffled]
        yield Split(classes, query_rows, point_rows)
