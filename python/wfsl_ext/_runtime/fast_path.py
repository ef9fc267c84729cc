"""Takes the usual call, on plain CPU tensors of one type, straight to its kernel.

Converting arguments, checking shapes in Python and passing through the dispatcher take longer than
the kernel does on one episode. The extension checks every shape again, so a call can be tried as it
stands. If anything is unusual or wrong, the caller takes the long way, which also words the errors.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, get_num_threads
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from wfsl_ext import _native
from wfsl_ext._runtime.torch_internals import dispatch_state

# Takes a kernel's inputs, and gives its outputs. None means that the call must take the long way.
Attempt = Callable[..., tuple[Tensor, ...] | None]

_TENSORS = frozenset((Tensor, torch.nn.Parameter))
_CONSTANTS = frozenset((type(None), bool, int, float, str))
_RESULT_TYPES = (torch.float32, torch.float64)


def fast_path(kernel: Callable[..., int], allocate: Attempt | None) -> Attempt:
    """`allocate` takes the episodes and the type of the empty outputs from the first input."""
    if allocate is None or (state := dispatch_state()) is None:
        return lambda *_: None
    thread_keys, plain_threads, tensor_keys, plain_tensors, has_function_mode, is_profiling = state

    def attempt(*inputs: Any) -> tuple[Tensor, ...] | None:
        if (
            is_compiling()
            or type(inputs[0]) not in _TENSORS
            or (dtype := inputs[0].dtype) not in _RESULT_TYPES
            or thread_keys().raw_repr() not in plain_threads
            or has_function_mode()
            or is_profiling()
            or forward_ad._current_level >= 0
        ):
            return None
        arguments = []
        for value in inputs:
            if type(value) in _CONSTANTS:
                arguments.append(value)
            elif (
                type(value) in _TENSORS
                and not (value.requires_grad and torch.is_grad_enabled())
                and (value.dtype is dtype or value.dtype is torch.int64)
                and tensor_keys(value).raw_repr() in plain_tensors
            ):
                arguments.append(to_dlpack(value))
            else:
                return None
        if (outputs := allocate(*inputs)) is None:
            return None
        try:
            findings = kernel(*arguments, *map(to_dlpack, outputs), get_num_threads(), 0)
        except _native.ArgumentError:
            return None
        return None if findings else outputs

    return attempt


def one_for_each_query(embeds: Tensor, *_: Any) -> tuple[Tensor] | None:
    shape = embeds.shape
    return (embeds.new_empty(*shape[:-1]),) if len(shape) > 1 else None


def one_for_each_pair(embeds: Tensor, protos: Any, *_: Any) -> tuple[Tensor] | None:
    shape: tuple[int, ...] = getattr(protos, "shape", ())
    return (embeds.new_empty(*embeds.shape[:-1], shape[-2]),) if len(shape) > 1 else None
