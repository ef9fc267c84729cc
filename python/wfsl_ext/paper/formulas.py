"""The paper's closed formulas other than Theorem 2. Arguments broadcast."""

import math

import torch
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext.errors import InputError

_ROUNDINGS_IN_A_SUM = 8


def _broadcast(**values: TensorLike) -> list[Tensor]:
    tensors = as_floats(**values)
    try:
        return list(torch.broadcast_tensors(*tensors))
    except RuntimeError:
        shapes = (f"{name} {list(t.shape)}" for name, t in zip(values, tensors, strict=True))
        raise InputError(f"the shapes do not broadcast: {', '.join(shapes)}") from None


def _require_at_least(least: int, **values: Tensor) -> None:
    for name, value in values.items():
        if (value < least).any():
            raise InputError(f"{name} must be at least {least}, got {value.min().item():g}")


def vc_deviation(
    shots: TensorLike, vc_dimension: TensorLike, delta: float | Tensor = 0.05
) -> Tensor:
    """The paper's VC bound on the gap between true and training error (Eq. 10).

        sqrt( (D (ln(4k / D) + 1) + ln(4 / delta)) / 2k )

    Args:
        shots: k, a number or an array, at least 1.
        vc_dimension: D, a number or an array, at least 1.
        delta: the probability that the bound fails, above 0 and at most 1.

    Returns:
        A tensor of the shape that `shots` and `vc_dimension` broadcast to. It is NaN where the
        value under the root is negative, as it is at the paper's D = 60 for every k up to 5.

    Example:
        >>> from wfsl_ext import paper
        >>> [round(gap, 2) for gap in paper.vc_deviation([5, 1000], 60).tolist()]
        [nan, 0.4]
    """
    if not 0 < delta <= 1:
        raise InputError(f"delta must be above 0 and at most 1, got {delta}")
    k, d = _broadcast(shots=shots, vc_dimension=vc_dimension)
    _require_at_least(1, shots=k, vc_dimension=d)
    risk_term = (4 / delta).log() if isinstance(delta, Tensor) else math.log(4 / delta)
    return ((d * ((4 * k / d).log() + 1) + risk_term) / (2 * k)).sqrt()


def variance(radii: TensorLike, shots: TensorLike, support_radius: TensorLike) -> Tensor:
    """The quantity that the paper's Lemma 1 calls a variance (Eq. 17). It is really a length.

        v = 2 (1 + 1/k) (R + R_i)

    Args:
        radii: R_i, the radius of each class, not negative.
        shots: k, at least 1.
        support_radius: R, the radius of a ball that holds the prototypes, not negative.

    Returns:
        A tensor of the shape that the three arguments broadcast to.

    Example:
        >>> from wfsl_ext import paper
        >>> paper.variance([1.0, 3.0], shots=4, support_radius=1.0).tolist()
        [5.0, 10.0]
    """
    own, k, outer = _broadcast(radii=radii, shots=shots, support_radius=support_radius)
    _require_at_least(0, radii=own, support_radius=outer)
    _require_at_least(1, shots=k)
    return (2 * (1 + 1 / k) * (outer + own)).to(as_floats(radii=radii)[0].dtype)


def _distributions(nu: TensorLike, mu: TensorLike) -> list[Tensor]:
    tensors = as_floats(nu=nu, mu=mu)
    if len({tensor.shape[-1:] for tensor in tensors}) > 1 or tensors[0].dim() == 0:
        shapes = " and ".join(str(list(tensor.shape)) for tensor in tensors)
        raise InputError(f"nu and mu must list the same outcomes last, got shapes {shapes}")
    for name, tensor in zip(("nu", "mu"), tensors, strict=True):
        _require_at_least(0, **{name: tensor})
        totals = tensor.double().sum(-1)
        slack = max(1e-6, _ROUNDINGS_IN_A_SUM * torch.finfo(tensor.dtype).eps)
        if (wrong := ~((totals - 1).abs() <= slack)).any():
            raise InputError(f"{name} must sum to 1, got {totals[wrong][0].item():g}")
    return _broadcast(nu=tensors[0], mu=tensors[1])


def total_variation(nu: TensorLike, mu: TensorLike) -> Tensor:
    """The total variation distance between two discrete distributions (Eq. 6 to 8).

        sum of |nu - mu| / 2

    Args:
        nu: `[..., outcomes]`, probabilities that sum to 1.
        mu: `[..., outcomes]`, the same for the other distribution. Leading dimensions broadcast.

    Returns:
        `[...]`, from 0 to 1.

    Example:
        >>> from wfsl_ext import paper
        >>> paper.total_variation([0.5, 0.5], [0.25, 0.75]).item()
        0.25
    """
    first, second = _distributions(nu, mu)
    return (first - second).abs().sum(-1) / 2


def kl_divergence(nu: TensorLike, mu: TensorLike, *, as_printed: bool = False) -> Tensor:
    """The Kullback-Leibler divergence of one discrete distribution from another, in nats.

        sum of nu ln(nu / mu)

    Args:
        nu: `[..., outcomes]`, probabilities that sum to 1.
        mu: `[..., outcomes]`, the same for the other distribution. Leading dimensions broadcast.
        as_printed: computes the paper's Eq. 11 instead. That is the sum of `mu ln(nu / mu)`, which
            is never positive.

    Returns:
        `[...]`, the divergences.

    Example:
        >>> from wfsl_ext import paper
        >>> round(paper.kl_divergence([0.5, 0.5], [0.25, 0.75]).item(), 3)
        0.144
        >>> round(paper.kl_divergence([0.5, 0.5], [0.25, 0.75], as_printed=True).item(), 3)
        -0.131
    """
    first, second = _distributions(nu, mu)
    weights = second if as_printed else first
    return (torch.xlogy(weights, first) - torch.xlogy(weights, second)).sum(-1)
