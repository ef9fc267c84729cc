"""The types that ops return, and that twins compute in."""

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
