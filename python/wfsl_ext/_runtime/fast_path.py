"""Takes the usual call, on plain CPU tensors of one type, straight to its kernel.

Converting arguments, checking shapes in Python and passing through the dispatcher take longer than
the kernel does on one episode. The extension checks every shape again, so a call can be tried as it
stands. If anything is unusual or wrong, the caller takes the long way, which also words the errors.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]


def _plain_keys() -> tuple[tuple[int, int], frozenset[int]]:
    """The thread's dispatch state with no mode or transform, and the keys of plain CPU tensors."""
    key, keys = torch._C.DispatchKey, torch._C.DispatchKeySet
    bare = keys(key.CPU) | keys(key.AutocastCPU)
    usual = bare | keys(key.AutogradCPU) | keys(key.ADInplaceOrView)
    select = keys(key.BackendSelect)
    states = select.raw_repr(), (select | keys(key.ADInplaceOrView)).raw_repr()
    return states, frozenset((bare.raw_repr(), usual.raw_repr()))


_PLAIN_STATES, _PLAIN_KEYS = _plain_keys()
_TENSORS = frozenset((Tensor, torch.nn.Parameter))
_CONSTANTS = frozenset((type(None), bool, int, float, str))
_RESULT_TYPES = (torch.float32, torch.float64)

_is_compiling = torch.compiler.is_compiling
_thread_keys = torch._C._dispatch_tls_local_include_set
_tensor_keys = torch._C._dispatch_keys
_has_function_mode = torch._C._is_torch_function_mode_enabled
_is_profiling = torch._C._autograd._profiler_enabled


def shortcut(
    kernel: Callable[..., int], allocate: Callable[..., tuple[Tensor, ...]]
) -> Callable[..., tuple[Tensor, ...] | None]:
    """A function of the kernel's inputs that gives its outputs, or None to take the long way.

    `allocate` takes the inputs too. It checks nothing, and takes the episodes and the type of the
    outputs from the first.
    """

    def attempt(*inputs: Any) -> tuple[Tensor, ...] | None:
        if (
            _is_compiling()
            or type(inputs[0]) not in _TENSORS
            or (dtype := inputs[0].dtype) not in _RESULT_TYPES
            or _thread_keys().raw_repr() not in _PLAIN_STATES
            or _has_function_mode()
            or _is_profiling()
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
                and _tensor_keys(value).raw_repr() in _PLAIN_KEYS
            ):
                arguments.append(to_dlpack(value))
            else:
                return None
        try:
            outputs = allocate(*inputs)
            findings = kernel(*arguments, *map(to_dlpack, outputs), torch.get_num_threads(), 0)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            return None
        return None if findings else outputs

    return attempt


def one_for_each_query(embeds: Tensor, *_: Any) -> tuple[Tensor]:
    return (embeds.new_empty(*embeds.shape[:-1]),)


def one_for_each_pair(embeds: Tensor, protos: Tensor, *_: Any) -> tuple[Tensor]:
    return (embeds.new_empty(*embeds.shape[:-1], protos.shape[-2]),)
