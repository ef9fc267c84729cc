"""Eq. 26 of the paper, as printed."""

import torch
from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext.reference.ball_bound import usable_balls
from wfsl_ext.reference.distances import squared_distances
from wfsl_ext.reference.precision import norm, root
from wfsl_ext.reference.product import product


def paper_bound(
    embeds: Tensor,
    protos: Tensor,
    radii: Tensor,
    shots: Tensor | None = None,
    support_radius: float | None = None,
    dim: int | None = None,
    centered: bool = False,
) -> Tensor:
    x, p, r = widen(embeds), widen(protos), widen(radii)[..., None, :]
    k = 1 if shots is None else shots[..., None, :].to(r)
    reach = norm(p).amax(-1)[..., None, None] if support_radius is None else support_radius
    variances = 2 * (1 + 1 / k) * (reach + r)
    squares = ((root(squared_distances(x, p)) if centered else norm(x)[..., None]) - r).square()
    exponents = -1.5 * squares / (3 * variances - r.amax(-1, keepdim=True) * squares)
    factors = 1 - (1 + (x.shape[-1] if dim is None else dim)) * exponents.exp()
    bounds = torch.where(usable_balls(protos, radii, shots), product(factors), torch.nan)
    return bounds.to(result_dtype(embeds, protos, radii))
