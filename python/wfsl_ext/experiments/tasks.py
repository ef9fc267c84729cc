"""The tasks that a model's bounds are measured on, and the work that all its cells share."""

from collections.abc import Iterator
from typing import NamedTuple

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

    first: int  # The number of its first task.
    queries: Tensor  # [B, N, held_out] Rows of the embeddings.
    points: Tensor  # [B, N, points] Likewise.
    centers: Tensor  # [B, N, D]
    w1: Tensor  # [B, N]
    moments: TaskMoments


class Tasks:
    """Each task draws its classes, and divides each at random into queries and class points."""

    def __init__(
        self, embeddings: Tensor, members: list[np.ndarray], ways: int, count: int, seed: int
    ) -> None:
        self.embeddings = embeddings.cpu().to(torch.promote_types(embeddings.dtype, torch.float32))
        self.ways, self.count, self._seed = ways, count, seed
        smallest = min(map(len, members))
        self.held_out = max(1, min(MOST_HELD_OUT, smallest // 4))
        self.points = min(MOST_POINTS, smallest - self.held_out)
        size, rows, self._states = self.held_out + self.points, [], []
        for task in range(count):
            random = np.random.default_rng([seed, task])
            classes = random.choice(len(members), ways, replace=False)
            rows.append([random.choice(members[c], size, replace=False) for c in classes])
            self._states.append(random.bit_generator.state)
        self.batches = list(self._measured(torch.from_numpy(np.array(rows))))

    def at(self, rows: Tensor) -> Tensor:
        return self.embeddings.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def generators(self, batch: Batch) -> list[np.random.Generator]:
        """Each task's own, as it stood when the task's rows had been drawn."""
        found = []
        for state in self._states[batch.first : batch.first + len(batch.points)]:
            found.append(np.random.default_rng(self._seed))
            found[-1].bit_generator.state = state
        return found

    def _measured(self, rows: Tensor) -> Iterator[Batch]:
        # The moments take every query less every class's mean.
        values = self.ways * (self.points + self.ways * self.held_out) * self.embeddings.shape[1]
        at_once = max(1, _VALUES_AT_ONCE // values)
        for first in range(0, self.count, at_once):
            asked, kept = rows[first : first + at_once].tensor_split([self.held_out], -1)
            points = self.at(kept).double()
            measured, moments = radii(points), TaskMoments.of(self.at(asked), points)
            yield Batch(first, asked, kept, measured.centers, measured.w1, moments)
