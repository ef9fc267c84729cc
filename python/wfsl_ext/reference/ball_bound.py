"""The sound bound from one radius for each class."""

import torch
from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext.reference.cantelli import cantelli, of_own, outlast_rivals, own_classes, tiny
from wfsl_ext.reference.distances import squared_distances
from wfsl_ext.reference.precision import norm, root, unit_scale

MEAN_ROUNDINGS = 32


def _rounding_of(given: Tensor) -> float:
    """A half type is rounded once, from float32 sums."""
    return torch.finfo(given.dtype).eps * (1 if given.dtype.itemsize == 2 else 4)


def _underflow_of(given: Tensor) -> float:
    return 2.0**-24 if given.dtype == torch.float16 else torch.finfo(given.dtype).tiny


def usable_balls(protos: Tensor, radii: Tensor, shots: Tensor | None) -> Tensor:
    """`[..., 1]`: whether the episode's values have a meaning."""
    usable = protos.isfinite().all(-1) & (radii >= 0)
    return (usable if shots is None else usable & (shots >= 1)).all(-1, keepdim=True)


def ball_bound(
    embeds: Tensor,
    protos: Tensor,
    radii: Tensor,
    shots: Tensor | None = None,
    targets: Tensor | None = None,
) -> Tensor:
    dtype = result_dtype(embeds, protos, radii)
    size = torch.maximum(widen(protos).abs().amax((-1, -2)), widen(radii).amax(-1))
    scale = unit_scale(size)[..., None, None]
    x = widen(embeds) * scale
    squares = squared_distances(x, widen(protos) * scale)
    sizes = (widen(radii)[..., None, :] + _underflow_of(radii)) * scale * (1 + _rounding_of(radii))
    variances = sizes.square()
    if shots is not None:
        variances = variances / shots[..., None, :].clamp(min=1)

    is_own = own_classes(targets, squares, dtype)
    own_variance = of_own(variances, is_own)
    distance, reach = root(squares), root(of_own(squares, is_own) + own_variance)

    # As in csrc/core/ball_bound.h.
    of_distance = (4 + embeds.shape[-1] * dtype.itemsize / 64) * torch.finfo(dtype).eps
    of_sum = MEAN_ROUNDINGS * torch.finfo(result_dtype(protos)).eps
    blurs = sizes * of_sum + _underflow_of(protos) * embeds.shape[-1] ** 0.5 * scale
    both = distance + reach
    slack = both * of_distance + (both + norm(x)[..., None]) * _rounding_of(protos)
    slack = slack + blurs + of_own(blurs, is_own)

    chances = cantelli(variances + own_variance + tiny(x), distance - reach - slack)
    valid = usable_balls(protos, radii, shots) & embeds.isfinite().all(-1)
    return outlast_rivals(chances, is_own, (radii == 0).any(-1, keepdim=True), valid, dtype)
