"""The private names of torch that we use. A torch without one still gives the same values."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

below_autograd = getattr(torch._C, "_AutoDispatchBelowAutograd", contextlib.nullcontext)
_is_in_torch_func = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
_is_wrapped = getattr(torch._C._functorch, "is_functorch_wrapped_tensor", lambda _: False)


def may_be_transformed() -> bool:
    """Whether forward mode or a `torch.func` transform is on, or that cannot be told."""
    return getattr(forward_ad, "_current_level", 0) >= 0 or _is_in_torch_func()


def unwrapped(tensor: Tensor) -> Tensor:
    """What lies under the wrappers of `torch.func`. Under `vmap` that is the whole batch."""
    while _is_wrapped(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


def may_need_derivative(tensor: Tensor) -> bool:
    """As `requires_grad`, which forward mode leaves unset and a wrapper of `torch.func` hides."""
    while not tensor.requires_grad and _is_wrapped(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.requires_grad or getattr(forward_ad, "_current_level", 0) >= 0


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
