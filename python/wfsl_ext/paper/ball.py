"""The Wasserstein ball of Eq. 5 and 27."""

import numpy as np
import torch
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext.errors import InputError
from wfsl_ext.ops.transport import wasserstein

_ROUNDINGS = 8


def in_ball(
    points: TensorLike,
    center: TensorLike,
    radius: TensorLike,
    *,
    p: float = 1,
    ground_cost: str = "manhattan",
) -> Tensor:
    """Whether a set of points lies within a Wasserstein distance of a centre (Eq. 5 and 27).

        W_p(points, center) <= radius

    Args:
        points: `[..., m, D]`, a set of equally weighted points.
        center: `[..., n, D]`, a support set, or with n = 1 a prototype.
        radius: `[...]`. The boundary is inside the ball, to within the radius's own rounding.
        p: the order of the distance, finite and at least 1.
        ground_cost: `"manhattan"`, as in Eq. 4, or `"euclidean"`.

    Returns:
        `[...]`, of booleans. The leading dimensions of the three arrays broadcast.

    Example:
        >>> from wfsl_ext import paper
        >>> paper.in_ball([[0.0], [4.0]], [[2.0]], radius=[1.0, 2.0]).tolist()
        [False, True]
    """
    members, centers, reach = as_floats(points=points, center=center, radius=radius)
    if not (reach >= 0).all():
        raise InputError(f"radius must be a number that is not negative, got {reach.min().item()}")
    distance = wasserstein(members, centers, p=p, ground_cost=ground_cost, differentiable=False)
    try:
        np.broadcast_shapes(distance.shape, reach.shape)
    except ValueError:
        raise InputError(
            f"radius has shape {list(reach.shape)}, but the sets have {list(distance.shape)}"
        ) from None
    # A class is on the boundary of the ball of its own measured radius, and must count as in it.
    epsilon = max(torch.finfo(distance.dtype).eps, torch.finfo(reach.dtype).eps)
    return distance <= reach * (1 + _ROUNDINGS * epsilon)
