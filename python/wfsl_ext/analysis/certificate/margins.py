"""How far labelled points lie from a wrong decision."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.units import in_units
from wfsl_ext.ops.distances import distances

# The order of the norm that is dual to each ground cost.
_DUAL_ORDER = {"manhattan": math.inf, "euclidean": 2.0}

# The relative error of a sum of squares, as in the bounds, and the absolute one of its underflow.
_ROUNDING = 20 * torch.finfo(torch.float64).eps
_UNDERFLOW = 2.0**-1000


def _dual_norms(protos: Tensor, targets: Tensor, ground_cost: str) -> Tensor:
    own, rows = targets.unique(return_inverse=True)
    order, directly = _DUAL_ORDER[ground_cost], "donot_use_mm_for_euclid_dist"
    return torch.cdist(protos[own], protos, order, directly)[rows]


def decision_margins(
    embeds: Tensor, protos: Tensor, targets: Tensor, ground_cost: str | None, unit: float
) -> NDArray[np.float64]:
    """Each point's distance to the nearest wrong decision, in multiples of `unit`.

    It is 0 for a point that is wrong, tied, or too near a tie for float64 to tell.

    Args:
        embeds: `[Q, D]`.
        protos: `[N, D]`, with N at least 2.
        targets: `[Q]`, on the CPU.
        ground_cost: how the distance is measured. With None, which is quicker, the result only
            tells 0 from more.
        unit: a power of two near the largest value.
    """
    centers = in_units(protos, unit)
    margins = torch.empty(len(targets), dtype=torch.float64)
    by_class = targets.argsort()  # A block then needs the norms of few classes.
    for block in row_blocks(len(targets), sum(protos.shape)):
        rows = by_class[block]
        own = targets[rows]
        squares = distances(in_units(embeds[rows.to(embeds.device)], unit), centers)
        to_own = squares.gather(1, own[:, None])
        leads = squares - to_own - _ROUNDING * (squares + to_own) - _UNDERFLOW
        norms = 1 if ground_cost is None else _dual_norms(centers, own, ground_cost)
        to_boundaries = torch.where(leads > 0, leads / (2 * norms), 0)
        margins[rows] = to_boundaries.scatter_(1, own[:, None], math.inf).amin(1)
    return margins.numpy()
