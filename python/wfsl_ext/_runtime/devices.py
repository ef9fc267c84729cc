"""Decides between kernels and twins on devices other than the CPU."""

import os
from collections.abc import Callable, Collection

import torch

from wfsl_ext import _native
from wfsl_ext.errors import FallbackWarning, warn_caller

_NOT_BUILT = "it was built without CUDA kernels, so install it again with nvcc on PATH"


def _list_faults(faults: dict[str, str]) -> str:
    """Names each cause once, since an old driver refuses every op in the same words."""
    ops_by_cause: dict[str, list[str]] = {}
    for op, cause in faults.items():
        ops_by_cause.setdefault(cause, []).append(op)
    return "; ".join(f"{', '.join(ops)} ({cause})" for cause, ops in ops_by_cause.items())


class Devices:
    """Checks a device's kernels at first use, and warns once of those that cannot run there.

    Args:
        find_faults: gives the cause for each op whose kernel fails on a device.
        has_cuda: whether the extension has CUDA kernels.
    """

    def __init__(
        self, find_faults: Callable[[torch.device], dict[str, str]], has_cuda: bool = _native.CUDA
    ) -> None:
        self._find_faults, self._has_cuda = find_faults, has_cuda
        self._is_forced = os.environ.get("WFSL_FORCE_KERNELS", "") not in ("", "0")
        self._faulty_ops: dict[torch.device, Collection[str]] = {}
        self._without_kernels: set[torch.device] = set()

    def has_kernel(self, op: str, device: torch.device) -> bool:
        if device in self._faulty_ops:
            return op not in self._faulty_ops[device]
        if device.type != "cuda":
            cause = "its kernels are for the CPU and for CUDA, so move the tensors to either"
            return self._give_up(device, cause)
        if not self._has_cuda:
            if self._is_forced:
                raise RuntimeError(f"WFSL_FORCE_KERNELS is set for wfsl_ext, but {_NOT_BUILT}")
            return self._give_up(device, _NOT_BUILT)
        if not self._is_forced and torch.cuda.is_current_stream_capturing():
            return True  # The check would synchronise. It waits for a call outside the graph.
        self._faulty_ops[device] = faults = {} if self._is_forced else self._find_faults(device)
        if faults:
            warn_caller(
                f"wfsl_ext runs slower plain torch on {device} in place of the kernels that failed "
                f"their check: {_list_faults(faults)}. If CUDA refused them, update the driver, or "
                "build on this machine with an nvcc that matches it",
                FallbackWarning,
            )
        return op not in faults

    def _give_up(self, device: torch.device, cause: str) -> bool:
        if device not in self._without_kernels:
            self._without_kernels.add(device)
            warn_caller(f"wfsl_ext runs slower plain torch on {device}: {cause}", FallbackWarning)
        return False
