"""A checked pool of labelled embeddings."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats, finite_magnitude
from wfsl_ext._core.labels import Grouping, group
from wfsl_ext.errors import InputError


class Pool(NamedTuple):
    embeddings: Tensor  # [M, D], all finite
    grouping: Grouping
    magnitude: float  # The largest absolute value.

    def positions(self) -> NDArray[np.int64]:
        """`[M]`, each row's position in the class order."""
        _, order, _, sizes = self.grouping
        positions = np.empty(len(order), dtype=np.int64)
        positions[order.cpu().numpy()] = np.repeat(np.arange(len(sizes)), sizes)
        return positions

    def subset(self, rows: NDArray[np.bool_]) -> "Pool":
        if rows.all():
            return self
        labels = self.grouping.classes[self.positions()[rows]]
        return as_pool(self.embeddings[torch.from_numpy(rows)], labels)

    def require_points(self, needed: int, purpose: str) -> None:
        self.grouping.require_points(needed, purpose)


def as_pool(embeddings: TensorLike, labels: Any, name: str = "embeddings") -> Pool:
    (points,) = as_floats(**{name: embeddings})
    points = points.detach()
    if points.dim() != 2 or points.numel() == 0:
        raise InputError(
            f"{name} must have shape [points, width], with neither of them 0, got "
            f"{list(points.shape)}"
        )
    grouping = group(labels, points, name)
    return Pool(points, grouping, finite_magnitude(name, points))
