"""A checked pool of labelled embeddings."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext.errors import InputError
from wfsl_ext.ops.arguments import TensorLike, as_floats
from wfsl_ext.ops.labels import Grouping, group

_MOST_CLASSES_NAMED = 5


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

    def require_points(self, needed: int, purpose: str) -> None:
        """Names the classes with fewer than `needed` points."""
        if min(self.grouping.sizes) >= needed:
            return
        pairs = zip(self.grouping.classes.tolist(), self.grouping.sizes, strict=True)
        small = [f"class {label!r} has {size}" for label, size in pairs if size < needed]
        more = len(small) - _MOST_CLASSES_NAMED
        raise InputError(
            f"each class needs {needed} points ({purpose}), but "
            + ", ".join(small[:_MOST_CLASSES_NAMED])
            + (f", and {more} more are too small" if more > 0 else "")
        )


def as_pool(embeddings: TensorLike, labels: Any) -> Pool:
    (points,) = as_floats(embeddings=embeddings)
    points = points.detach()
    if points.dim() != 2 or points.numel() == 0:
        raise InputError(
            "embeddings must have shape [points, width], with neither of them 0, got "
            f"{list(points.shape)}"
        )
    grouping = group(labels, points, "embeddings")
    # The extremes show any NaN or infinity, with no array the size of the pool.
    low, high = points.amin().item(), points.amax().item()
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = torch.isfinite(points.amin(1)) & torch.isfinite(points.amax(1))
        raise InputError(
            f"embeddings has a NaN or an infinity in row {int((~finite).nonzero()[0])}"
        )
    return Pool(points, grouping, max(-low, high))
