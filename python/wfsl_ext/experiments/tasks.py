"""The tasks that a model's bounds are measured on, and the work that all its cells share."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wfsl_ext.analysis.baselines import TaskMoments
from wfsl_ext.ops.radii import radii

MOST_HELD_OUT, MOST_POINTS = 15, 200
# Values in one batch of tasks: few enough to stay in a CPU's cache.
_VALUES_AT_ONCE = 2**19


class Batch(NamedTuple):
    """B tasks of N classes, with all that is known of them before the shots are."""

    states: list[Any]  # Of each task's generator, after it has drawn the task's rows.
    queries: Tensor  # [B, N, held_out] Rows of the embeddings.
    points: Tensor  # [B, N, points] Likewise.
    centers: Tensor  # [B, N, D]
    w1: Tensor  # [B, N]
    moments: TaskMoments

    def generators(self) -> list[np.random.Generator]:
        """New ones, so that a cell's figures do not depend on the cells measured before it."""
        found = [np.random.default_rng(0) for _ in self.states]
        for random, state in zip(found, self.states, strict=True):
            random.bit_generator.state = state
        return found


class Tasks:
    """Each task draws its classes, and divides each at random into queries and class points."""

    def __init__(
        self, embeddings: Tensor, members: list[np.ndarray], ways: int, count: int, seed: int
    ) -> None:
        self.embeddings = embeddings.cpu().to(torch.promote_types(embeddings.dtype, torch.float32))
        smallest = min(map(len, members))
        self.count, self.held_out = count, max(1, min(MOST_HELD_OUT, smallest // 4))
        self.points = min(MOST_POINTS, smallest - self.held_out)
        # The moments take every query less every class's mean.
        values = ways * (self.points + ways * self.held_out) * embeddings.shape[1]
        at_once = max(1, _VALUES_AT_ONCE // values)
        generators = [np.random.default_rng([seed, task]) for task in range(count)]
        self.batches = [
            self._draw(members, ways, generators[first : first + at_once])
            for first in range(0, count, at_once)
        ]

    def at(self, rows: Tensor) -> Tensor:
        return self.embeddings.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def _draw(
        self, members: list[np.ndarray], ways: int, generators: list[np.random.Generator]
    ) -> Batch:
        size, rows = self.held_out + self.points, []
        for random in generators:
            classes = random.choice(len(members), ways, replace=False)
            rows.append([random.choice(members[c], size, replace=False) for c in classes])
        asked, kept = torch.from_numpy(np.array(rows)).tensor_split([self.held_out], -1)
        points = self.at(kept).double()
        measured, moments = radii(points), TaskMoments.of(self.at(asked), points)
        states = [random.bit_generator.state for random in generators]
        return Batch(states, asked, kept, measured.centers, measured.w1, moments)
