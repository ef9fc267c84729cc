"""The private names of torch that make calls quicker. A torch without one only costs speed."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

below_autograd = getattr(torch._C, "_AutoDispatchBelowAutograd", contextlib.nullcontext)
_is_in_torch_func = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)


def may_be_transformed() -> bool:
    """Whether forward mode or a `torch.func` transform is on, or that cannot be told."""
    return getattr(forward_ad, "_current_level", 0) >= 0 or _is_in_torch_func()


class PlainChecks(NamedTuple):
    """Tell whether going round torch's dispatcher would change anything."""

    is_plain_thread: Callable[[], bool]  # No mode, transform or profiler is on.
    is_plain_tensor: Callable[[Tensor], bool]  # It is dense, on the CPU, and no lazy view.


def plain_checks() -> PlainChecks | None:
    """None if this torch lacks a name that they need."""
    try:
        key, keys = torch._C.DispatchKey, torch._C.DispatchKeySet
        bare, select = keys(key.CPU) | keys(key.AutocastCPU), keys(key.BackendSelect)
        usual = bare | keys(key.AutogradCPU) | keys(key.ADInplaceOrView)
        plain_tensors = bare.raw_repr(), usual.raw_repr()
        plain_threads = select.raw_repr(), (select | keys(key.ADInplaceOrView)).raw_repr()
        of_thread, of_tensor = torch._C._dispatch_tls_local_include_set, torch._C._dispatch_keys
        has_function_mode = torch._C._is_torch_function_mode_enabled
        is_profiling = torch._C._autograd._profiler_enabled
    except AttributeError:
        return None

    def is_plain_thread() -> bool:
        return of_thread().raw_repr() in plain_threads and not (
            has_function_mode() or is_profiling() or getattr(forward_ad, "_current_level", 0) >= 0
        )

    return PlainChecks(is_plain_thread, lambda value: of_tensor(value).raw_repr() in plain_tensors)
