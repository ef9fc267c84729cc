"""Hands tensors and working memory to the compiled kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]


def as_tuple(outputs: Any) -> tuple[Tensor, ...]:
    return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)


def launch(kernel: Callable[..., int], first: Tensor, *rest: Any) -> int:
    """Runs a kernel on the first tensor's device. Returns its findings of bad values, as bits."""
    arguments = [to_dlpack(value) if isinstance(value, Tensor) else value for value in rest]
    if not first.is_cuda:
        return kernel(to_dlpack(first), *arguments, torch.get_num_threads(), 0)
    with torch.cuda.device(first.device):
        return kernel(to_dlpack(first), *arguments, 1, torch.cuda.current_stream().cuda_stream)


def allocate_workspace(size: int, device: int) -> Any:
    """Called by the extension: at least `size` bytes on a CUDA device, or for -1 on the CPU."""
    shape = -(-size // 16), 2
    if shape[0] >= 2**31:  # The extension refuses so long a dimension.
        shape = -(-size // 2**20), 2**17
    return to_dlpack(torch.empty(shape, dtype=torch.int64, device=device if device >= 0 else "cpu"))
