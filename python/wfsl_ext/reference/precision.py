"""Arithmetic that keeps its precision, and is safe at zero and at extreme scales."""

import torch
from torch import Tensor


def matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == torch.float64:
        return a @ b
    with torch.autocast(a.device.type, enabled=False):
        return a @ b


def root(square: Tensor) -> Tensor:
    """The square root, with gradient 0 at 0."""
    is_zero = square == 0
    return torch.where(is_zero, 0, torch.where(is_zero, 1, square).sqrt())


def unit_scale(size: Tensor) -> Tensor:
    """A power of two that brings `size` near 1. Multiplying by it is exact."""
    size = size.detach()
    usable = (size > 0) & size.isfinite()
    least = torch.finfo(size.dtype).tiny
    return torch.exp2(-torch.where(usable, size, 1).clamp(min=least).log2().floor())


def norm(vectors: Tensor) -> Tensor:
    """The Euclidean norm of the last dimension, with no overflow or underflow on the way."""
    scale = unit_scale(vectors.abs().amax(-1))
    return root((vectors * scale[..., None]).square().sum(-1)) / scale
