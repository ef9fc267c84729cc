"""All that a classifier says of some inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import finite_magnitude
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.ops.distances import distances


@dataclass(frozen=True, eq=False)
class Decisions:
    """What a classifier's `decide` says of `Q` inputs. Each field is a NumPy array.

    Attributes:
        label: `[Q]`, what `predict` gives.
        confidence: `[Q]`, the estimated chance that the best class is right.
        nearest: `[Q]`, the position, among the fitted rows, of the nearest one with that label.
            It is -1 if no fitted row has that label.
        answered: `[Q]`, True where the threshold's promise holds. None without a threshold.
        set: `[Q, N]`, True for the likely ones of `classes_`. None if nothing supports sets.

    Example:
        >>> from wfsl_ext import PrototypeClassifier
        >>> X, y = [[0.0], [2.0], [4.0], [5.0], [7.0], [9.0]], ["cat"] * 3 + ["dog"] * 3
        >>> decisions = PrototypeClassifier().fit(X, y).decide([[1.9], [8.5]], set_error=0.2)
        >>> decisions.label.tolist(), decisions.nearest.tolist(), decisions.answered
        (['cat', 'dog'], [1, 5], None)
        >>> decisions.set.tolist()
        [[True, False], [False, True]]
    """

    __module__ = "wfsl_ext"

    label: NDArray[Any]
    confidence: NDArray[np.float64]
    nearest: NDArray[np.intp]
    answered: NDArray[np.bool_] | None
    set: NDArray[np.bool_] | None


def nearest_of_class(
    queries: Tensor, wanted: NDArray[np.intp], points: Tensor, positions: NDArray[np.intp]
) -> NDArray[np.intp]:
    """For each query, the nearest of the `points` whose position is the `wanted` one, or -1."""
    nearest = np.full(len(queries), -1)
    for position in np.intersect1d(wanted, positions):
        rows, members = np.flatnonzero(wanted == position), np.flatnonzero(positions == position)
        own = points[torch.from_numpy(members)]
        unit = unit_of(finite_magnitude("X", own))
        own = in_units(own, unit)
        for block in row_blocks(len(rows), sum(own.shape)):
            squares = distances(in_units(queries[torch.from_numpy(rows[block])], unit), own)
            nearest[rows[block]] = members[squares.numpy().argmin(1)]
    return nearest
