"""The private names of torch that make calls quicker. A torch without one only costs speed."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

below_autograd = getattr(torch._C, "_AutoDispatchBelowAutograd", contextlib.nullcontext)
_is_in_torch_func = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)


def may_be_transformed() -> bool:
    """Whether forward mode or a `torch.func` transform is on, or that cannot be told."""
    return getattr(forward_ad, "_current_level", 0) >= 0 or _is_in_torch_func()


class DispatchState(NamedTuple):
    """Tells whether going round torch's dispatcher would change anything."""

    thread_keys: Callable[[], Any]
    plain_threads: tuple[int, ...]  # Their values when no mode or transform is on.
    tensor_keys: Callable[[Tensor], Any]
    plain_tensors: tuple[int, ...]  # Their values for a dense CPU tensor that is no lazy view.
    has_function_mode: Callable[[], bool]
    is_profiling: Callable[[], bool]


def dispatch_state() -> DispatchState | None:
    """None if this torch lacks a name that the fast path needs."""
    if not hasattr(forward_ad, "_current_level"):
        return None
    try:
        key, keys = torch._C.DispatchKey, torch._C.DispatchKeySet
        bare, select = keys(key.CPU) | keys(key.AutocastCPU), keys(key.BackendSelect)
        usual = bare | keys(key.AutogradCPU) | keys(key.ADInplaceOrView)
        return DispatchState(
            torch._C._dispatch_tls_local_include_set,
            ((select | keys(key.ADInplaceOrView)).raw_repr(), select.raw_repr()),
            torch._C._dispatch_keys,
            (usual.raw_repr(), bare.raw_repr()),
            torch._C._is_torch_function_mode_enabled,
            torch._C._autograd._profiler_enabled,
        )
    except AttributeError:
        return None
