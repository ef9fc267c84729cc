"""What the two forms of the sound bound share. csrc/core/cantelli.h is the kernels' side."""

import torch
from torch import Tensor

from wfsl_ext.reference.product import product


def tiny(like: Tensor) -> float:
    """Outweighs whatever a sum lost to underflow."""
    return 64 * torch.finfo(like.dtype).tiny


def cantelli(variance: Tensor, gap: Tensor) -> Tensor:
    """Bounds the chance of landing `gap` or more to one side of the mean."""
    is_open = gap > 0
    return torch.where(is_open, variance / torch.where(is_open, variance + gap * gap, 1), 1)


def own_classes(targets: Tensor | None, squares: Tensor, dtype: torch.dtype) -> Tensor:
    """A `[..., Q, N]` mask of the targets, or else of the nearest prototypes."""
    if targets is None:
        targets = squares.detach().to(dtype).argmin(-1)
    return targets[..., None] == torch.arange(squares.shape[-1], device=squares.device)


def of_own(values: Tensor, is_own: Tensor) -> Tensor:
    return torch.where(is_own, values, 0).sum(-1, keepdim=True)


def rounded_down(probability: Tensor, dtype: torch.dtype) -> Tensor:
    narrow = probability.to(dtype)
    return torch.where(narrow > probability, narrow * (1 - torch.finfo(dtype).eps / 2), narrow)


def outlast_rivals(
    chances: Tensor, is_own: Tensor, no_spread: Tensor, valid: Tensor, dtype: torch.dtype
) -> Tensor:
    """The product over rivals, rounded down into `dtype`, or 0 or NaN where the masks say."""
    epsilon = torch.finfo(dtype).eps
    chances = chances * (1 + 4 * epsilon) + torch.finfo(chances.dtype).eps
    factors = torch.where(is_own, 1, 1 - torch.where(chances < 1, chances, 1))
    narrow = rounded_down(product(factors), dtype)
    return torch.where(valid & is_own.any(-1), torch.where(no_spread, 0, narrow), torch.nan)
