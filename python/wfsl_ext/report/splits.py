"""Random splits of a pool's classes into held-out queries and the points that shots come from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.pool import Pool
from wfsl_ext.ops.radii import Radii, measure
from wfsl_ext.report.plan import Plan

Rows = NDArray[np.int64]


class Split(NamedTuple):
    classes: Rows  # Positions in the pool's class order.
    asked: list[Rows]  # Each class's queries, in random order,
    kept: list[Rows]  # and its other points.

    @property
    def targets(self) -> Rows:
        return np.repeat(np.arange(len(self.asked)), [len(rows) for rows in self.asked])

    def at_most(self, queries: int, points: int) -> "Split":
        asked, kept = [rows[:queries] for rows in self.asked], [rows[:points] for rows in self.kept]
        return Split(self.classes, asked, kept)

    def embeds(self, pool: Pool) -> Tensor:
        return pool.embeddings[torch.from_numpy(np.concatenate(self.asked))]

    def radii(self, pool: Pool) -> Radii:
        """Measures the kept rows where they lie."""
        sizes = tuple(map(len, self.kept))
        order, starts = torch.from_numpy(np.concatenate(self.kept)), torch.tensor((0, *sizes))
        return measure(pool.embeddings, order, starts.cumsum(0), sizes, tuple(range(len(sizes))))

    def mean(self, values: Tensor) -> float:
        """Of a value for each query. Every class counts equally, as in an episode."""
        return float(np.mean(np.bincount(self.targets, values.numpy()) / np.bincount(self.targets)))


def draw_splits(pool: Pool, plan: Plan, seed: int) -> Iterator[Split]:
    random = np.random.default_rng(seed % 2**64)
    members = np.split(pool.grouping.order.numpy(), pool.grouping.starts[1:-1].numpy())
    for _ in range(plan.bound_tasks):
        classes = random.choice(len(members), plan.ways, replace=False)
        shuffled = [random.permutation(members[chosen]) for chosen in classes]
        asked = [rows[: plan.bound_queries(len(rows))] for rows in shuffled]
        yield Split(classes, asked, [rows[plan.bound_queries(len(rows)) :] for rows in shuffled])
