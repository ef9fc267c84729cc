"""Adds up the episodes' right answers where they are, so that little has to leave a GPU."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Counts(NamedTuple):
    right_by_episode: NDArray[np.int64]  # [episodes]
    right_by_class: NDArray[np.int64]  # [C]
    episodes_by_class: NDArray[np.int64]  # [C]


def count_answers(drawn: Tensor, hits: Tensor, classes: int) -> Counts:
    """From the classes `[episodes, ways]` and their hits. Whole sums are the same in any order."""
    places, hits = drawn.flatten().long(), hits.long()
    by_class = [
        hits.new_zeros(classes).scatter_add_(0, places, amounts)
        for amounts in (hits.flatten(), hits.new_ones(1).expand(len(places)))
    ]
    joined = torch.cat([hits.sum(1), *by_class]).cpu().numpy()
    return Counts(*np.split(joined, [len(hits), len(hits) + classes]))
