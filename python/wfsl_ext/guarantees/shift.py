"""How far labelled points lie from a wrong decision of the nearest mean."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import as_ground_cost, as_real, finite_magnitude
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.errors import InputError
from wfsl_ext.ops.distances import distances

# The order of the norm that is dual to each ground cost.
_DUAL_ORDER = {"manhattan": math.inf, "euclidean": 2.0}
_ROUNDING = 20 * torch.finfo(torch.float64).eps
_RAMPS = 24


class Shift(NamedTuple):
    """How far the data may move. Once it is measured, each ramp is one way to pay for that."""

    distance: float = 0.0
    ground_cost: str = "manhattan"
    margins: NDArray[np.float64] = np.zeros(0)  # [Q]
    widths: NDArray[np.float64] = np.zeros(0)  # Each ramp's `1 / lambda`, in the margins' unit.
    costs: NDArray[np.float64] = np.zeros(0)  # Its `lambda` times the distance.

    def measured(self, embeds: Tensor, protos: Tensor, targets: Tensor) -> "Shift":
        """The widths follow the prototypes' own margins, and never the sample's."""
        if not self.distance:
            return self
        unit = unit_of(max(finite_magnitude("embeds", embeds), finite_magnitude("protos", protos)))
        margins = decision_margins(embeds, protos, targets, self.ground_cost, unit)
        own = decision_margins(protos, protos, torch.arange(len(protos)), self.ground_cost, unit)
        own = own[own > 0] if own.any() else np.ones(1)
        widths = np.geomspace(own.min() / 128, own.max() * 2, _RAMPS)
        with np.errstate(over="ignore"):
            costs = self.distance / unit / widths
        return self._replace(margins=margins, widths=widths, costs=costs)


NO_SHIFT = Shift()


def as_shift(value: Any, ground_cost: Any) -> Shift:
    distance = as_real("shift", value)
    if not 0 <= distance < math.inf:
        raise InputError(f"shift must be finite and not negative, got {value!r}")
    return Shift(distance, as_ground_cost(ground_cost))


def decision_margins(
    embeds: Tensor, protos: Tensor, targets: Tensor, ground_cost: str, unit: float
) -> NDArray[np.float64]:
    """Each point's distance to the nearest wrong decision, in multiples of `unit`, or else 0."""
    centers = in_units(protos, unit)
    margins = torch.empty(len(targets), dtype=torch.float64)
    by_class = targets.argsort()  # A block then needs the norms of few classes.
    for block in row_blocks(len(targets), sum(protos.shape)):
        rows = by_class[block]
        own = targets[rows]
        squares = distances(in_units(embeds[rows.to(embeds.device)], unit), centers)
        to_own = squares.gather(1, own[:, None])
        leads = squares - to_own - _ROUNDING * (squares + to_own)
        present, places = own.unique(return_inverse=True)
        order, directly = _DUAL_ORDER[ground_cost], "donot_use_mm_for_euclid_dist"
        norms = torch.cdist(centers[present], centers, order, directly)[places]
        to_boundaries = torch.where(leads > 0, leads / (2 * norms), 0)
        margins[rows] = to_boundaries.scatter_(1, own[:, None], math.inf).amin(1)
    return margins.numpy()
