"""The sound bound from each class's points. docs/theory.md defines the symbols."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext.reference.cantelli import cantelli, of_own, outlast_rivals, own_classes, tiny
from wfsl_ext.reference.chunks import map_chunks
from wfsl_ext.reference.classes import Stack, class_means, in_class_order, stack_classes
from wfsl_ext.reference.distances import squared_distances
from wfsl_ext.reference.precision import matmul, unit_scale

# As in csrc/core/bound.h.
SUM_RUN = 32
SUM_ROUNDINGS = 20
INPUT_ROUNDINGS = 4
MOST_POINTS_TO_IMPLY = 6
MEAN_BLOCK = 16
LEAST_SPREAD = 2**16  # Times the least normal number.


class Moments(NamedTuple):
    """Of the squared distance D from a query to a redrawn prototype. Each is `[..., Q, N]`."""

    square: Tensor  # |a|^2
    mean: Tensor  # E D
    variance: Tensor  # Var D
    linear: Tensor  # The variance of the part of D that is linear in the shots.
    quadratic: Tensor  # The variance of the rest, q.
    nearer: Tensor  # The most that one shot can lower the linear part by,
    farther: Tensor  # and raise it by.
    doubt: Tensor  # The most that the rounding of the class mean has moved `mean` by.


def mean_blur(points: int, mean_square: Tensor, first_square: Tensor, epsilon: float) -> Tensor:
    """The most that rounding has moved a kernel's class mean by."""
    return min(points, MEAN_BLOCK + 4) / 2 * epsilon * (mean_square + first_square).sqrt()


def survey(stacks: list[Stack], dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Each episode's scale, whether a class of it has no spread, and whether it is finite."""
    means = class_means(stacks)
    extents = in_class_order(stacks, [stack.offsets.abs().amax((-1, -2)) for stack in stacks], -1)
    extent = torch.maximum(extents.amax(-1), (means - means[..., :1, :]).abs().amax((-1, -2)))
    no_spread = (extents < LEAST_SPREAD * torch.finfo(dtype).tiny).any(-1, keepdim=True)
    return unit_scale(extent)[..., None, None], no_spread, extent.isfinite()


class _Spread:
    """What a stack of classes contributes whatever the query, in units of `1 / scale`."""

    def __init__(self, stack: Stack, shots: Tensor | None, scale: Tensor) -> None:
        self.anchor, self.shift = stack.anchor * scale, stack.shift * scale
        self.offsets = c = stack.offsets * scale[..., None]
        points, width = c.shape[-2:]
        self.k = k = points if shots is None else stack.pick(shots).clamp(min=1).to(c)[..., None]
        squares = c.square().sum(-1)  # [..., G, m]
        mean_square = squares.mean(-1, keepdim=True)
        products = matmul(c, c.mT) if points <= width else matmul(c.mT, c)
        pair_square = products.square().sum((-1, -2))[..., None] / (points * points)
        self.excess = (squares - mean_square) / k
        self.drift = mean_square / k
        self.cross = 2 * (k - 1) * pair_square / (k * k * k)
        self.quadratic = self.excess.square().mean(-1, keepdim=True) / k + self.cross

    def moments(self, x: Tensor) -> Moments:
        a = (x[..., None, :, :] - self.anchor[..., None, :]) - self.shift[..., None, :]
        s = matmul(a, self.offsets.mT)  # [..., G, Q, m]
        square = a.square().sum(-1)
        fields = torch.broadcast_tensors(
            square,
            square + self.drift,
            (self.excess[..., None, :] - 2 * s).square().mean(-1) / self.k + self.cross,
            4 * s.square().mean(-1) / self.k,
            self.quadratic,
            2 * s.amax(-1).clamp(min=0) / self.k,
            -2 * s.amin(-1).clamp(max=0) / self.k,
            square.new_zeros(()),
        )
        return Moments(*(field.mT for field in fields))

    def rounded_up(self, found: Moments, epsilon: float) -> Moments:
        """Adds what the kernels allow for errors in the mean, in `s` and in products of offsets."""
        points, width = self.offsets.shape[-2:]
        k = (torch.ones_like(self.drift) * self.k).mT
        mean_square, length = self.drift.detach().mT * k, found.square.detach().sqrt()
        first_square = self.offsets[..., None, :, 0, :].detach().square().sum(-1)
        blur = mean_blur(points, mean_square, first_square, epsilon)
        of_kernels = (SUM_RUN + width / SUM_RUN + 4) * epsilon
        of_matmul = (width + 4) * torch.finfo(k.dtype).eps
        inherited = points if points <= MOST_POINTS_TO_IMPLY else 1
        rounding = max(of_kernels, of_matmul) * mean_square.sqrt() + 2 * blur
        error = length * rounding * (inherited / k).sqrt()
        direct = (found.variance - self.cross.mT).maximum(found.linear).detach()
        hidden = error * (2 * direct.sqrt() + error)
        more_cross, step = self.cross.mT * (width * epsilon), error * (points / k).sqrt()
        return Moments(  # torch 2.6 cannot compile `_replace`.
            square=found.square,
            mean=found.mean,
            doubt=2 * blur * (length + blur),
            variance=found.variance + hidden + more_cross,
            linear=found.linear + hidden,
            quadratic=found.quadratic + more_cross,
            nearer=found.nearer + step,
            farther=found.farther + step,
        )


def _rival_chances(rival: Moments, is_own: Tensor, x: Tensor, epsilon: float) -> Tensor:
    own = Moments(*(of_own(field, is_own) for field in rival))
    level = rival.mean + own.mean
    slack = level * (SUM_ROUNDINGS * epsilon) + rival.doubt + own.doubt
    noise = slack * slack + tiny(x)
    tie_square = x.square().sum(-1, keepdim=True) * (2 * (INPUT_ROUNDINGS * epsilon) ** 2) * level

    def unless_tied(gap: Tensor) -> Tensor:
        return torch.where((gap > 0) & (gap * gap > tie_square), gap, 0)

    gap = unless_tied(rival.mean - own.mean - slack)
    by_variance = cantelli(rival.variance + own.variance + noise, gap)

    third = unless_tied(rival.square - own.mean - slack) / 3
    t = 2 * third
    step = torch.maximum(rival.nearer, own.farther)
    spread = torch.where(t > 0, 3 * (rival.linear + own.linear + noise) + step * t, 1)
    # Past this the exponential is nothing, and its gradient would be 0 times an overflow.
    bernstein = torch.exp(-1.5 * t * t / torch.maximum(spread, t * t / 400))
    return torch.minimum(by_variance, cantelli(own.quadratic + noise, third) + bernstein)


def bound(
    embeds: Tensor,
    protos: Tensor,
    support: Tensor,
    order: Tensor | None = None,
    starts: Tensor | None = None,
    sizes: Sequence[int] = (),
    shots: Tensor | None = None,
    targets: Tensor | None = None,
) -> Tensor:
    dtype = result_dtype(embeds, protos, support)
    epsilon = torch.finfo(dtype).eps
    stacks = stack_classes(support, order, starts, sizes)
    scale, no_spread, is_finite = survey(stacks, dtype)
    spreads = [_Spread(stack, shots, scale) for stack in stacks]

    valid = (is_finite & protos.isfinite().all(-1).all(-1))[..., None]
    if shots is not None:
        valid = valid & (shots >= 1).all(-1, keepdim=True)

    def of_chunk(chunk: slice) -> Tensor:
        x = widen(embeds[..., chunk, :]) * scale
        parts = [spread.rounded_up(spread.moments(x), epsilon) for spread in spreads]
        moments = Moments(*(in_class_order(stacks, f, -1) for f in zip(*parts, strict=True)))
        if targets is None:
            is_own = own_classes(None, squared_distances(x, widen(protos) * scale), dtype)
        else:
            is_own = own_classes(targets[..., chunk], moments.square, dtype)
        chances = _rival_chances(moments, is_own, x, epsilon)
        finite = embeds[..., chunk, :].isfinite().all(-1)
        return outlast_rivals(chances, is_own, no_spread, valid & finite, dtype)

    return map_chunks(of_chunk, -1, embeds, protos, support)
