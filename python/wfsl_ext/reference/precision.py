"""The types that ops return and twins compute in, and arithmetic that is safe at zero."""

import torch
from torch import Tensor


def result_dtype(*tensors: Tensor) -> torch.dtype:
    """float64 if any tensor is, else float32: the half types are only ever read."""
    for tensor in tensors:
        if tensor.dtype == torch.float64:
            return torch.float64
    return torch.float32


def widen(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float32 if tensor.device.type == "mps" else torch.float64)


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
