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


def vc_deviation(shots: TensorLike, vc_dimension: TensorLike, delta: float = 0.05) -> Tensor:
    """Eq. 10: `sqrt( (D (ln(4k / D) + 1) + ln(4 / delta)) / 2k )`.

    NaN where the radicand is negative, as it is at the paper's D = 60 for every k up to 5.
    """
    if not 0 < delta <= 1:
        raise InputError(f"delta must be above 0 and at most 1, got {delta}")
    k, d = _broadcast(shots=shots, vc_dimension=vc_dimension)
    _require_at_least(1, shots=k, vc_dimension=d)
    return ((d * ((4 * k / d).log() + 1) + math.log(4 / delta)) / (2 * k)).sqrt()


def variance(radii: TensorLike, shots: TensorLike, support_radius: TensorLike) -> Tensor:
    """Lemma 1 (Eq. 17): `v = 2 (1 + 1/k) (R + R_i)`. Despite its name, it is a length."""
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
    """Eq. 6 to 8: half the Manhattan distance between `[..., outcomes]` probabilities."""
    first, second = _distributions(nu, mu)
    return (first - second).abs().sum(-1) / 2


def kl_divergence(nu: TensorLike, mu: TensorLike, *, as_printed: bool = False) -> Tensor:
    """The sum of `nu ln(nu / mu)` over `[..., outcomes]` probabilities.

    With `as_printed`, Eq. 11: the sum of `mu ln(nu / mu)`, which is never positive.
    """
    first, second = _distributions(nu, mu)
    weights = second if as_printed else first
    return (torch.xlogy(weights, first) - torch.xlogy(weights, second)).sum(-1)
