"""Earlier bounds on few-shot accuracy, to set beside `bound`."""

import torch
from torch import Tensor

from wfsl_ext.paper.formulas import vc_deviation
from wfsl_ext.reference.bound import moments
from wfsl_ext.reference.cantelli import cantelli


def pairwise_bound(queries: Tensor, points: Tensor, shots: int) -> Tensor:
    """Cantelli's inequality on the lead of each class over each rival, then a union bound.

    A query's lead is its squared distance to a rival's prototype, less that to its own class's.
    This is the method of Cao, Law and Fidler, with exact moments in place of their assumptions.
    It bounds what the mean of `bound` does: the accuracy of the queries under redrawn shots.

    Args:
        queries: `[..., N, Q, D]`, by class.
        points: `[..., N, K, D]`, which the shots are drawn from.
        shots: how many are drawn for each class.

    Returns:
        `[...]`, the mean over classes.
    """
    found = moments(queries.flatten(-3, -2), points, shots)
    # Each is [..., query, own class, rival class].
    mean, variance = (
        field.unflatten(-2, queries.shape[-3:-1]).transpose(-3, -2)
        for field in (found.mean, found.variance)
    )
    leads = mean - mean.diagonal(dim1=-2, dim2=-1)[..., None]
    noise = variance + variance.diagonal(dim1=-2, dim2=-1)[..., None]
    chances = cantelli(leads.var(-3, correction=0) + noise.mean(-3), leads.mean(-3).clamp(min=0))
    is_own = torch.eye(chances.shape[-1], dtype=torch.bool, device=chances.device)
    return (1 - chances.masked_fill(is_own, 0).sum(-1)).clamp(min=0).mean(-1)


def vc_gap(shots: int, vc_dimension: int) -> float | None:
    """Eq. 10's gap between true and training error at 95%, or None where it says nothing."""
    gap = float(vc_deviation(shots, vc_dimension))
    return gap if 4 * shots >= vc_dimension and gap < 1 else None
