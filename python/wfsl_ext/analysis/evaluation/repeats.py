"""What the floor for new classes may count, when some rows may be copies."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext._core.labels import group
from wfsl_ext.analysis.evaluation.sampling import Settings, draw_episodes


class RepeatedRows(NamedTuple):
    """Enough to draw a pool's episodes again, and see where its rows repeat."""

    first: NDArray[np.int64]  # [M] The first row that each repeats.
    positions: NDArray[np.int64]  # [M] Each row's class.
    settings: tuple[int, ...]
    imbalance: float | None

    def credited_accuracy(self, predictions: NDArray[np.int32]) -> float:
        """The accuracy when a query that repeats a shot of its episode counts as wrong."""
        grouping, right, done = group(self.positions, torch.empty(0, device="cpu")), 0, 0
        for _, rows in draw_episodes(grouping, Settings(*self.settings), self.imbalance):
            count = len(rows.query)
            episodes = len(self.first) * np.arange(count)[:, None]
            shots = episodes + self.first[rows.support].reshape(count, -1)
            is_right = predictions[done : done + count].reshape(count, -1) == rows.targets
            right += int(np.sum(is_right & ~np.isin(episodes + self.first[rows.query], shots)))
            done += count
        return right / predictions.size

    def distinct_classes(self) -> int:
        """A class does not count if half of its rows repeat those of earlier classes."""
        earliest = self.positions.copy()
        np.minimum.at(earliest, self.first, self.positions)
        repeated = np.bincount(self.positions, earliest[self.first] < self.positions)
        return int(np.count_nonzero(2 * repeated < np.bincount(self.positions)))
