"""Decides between kernels and twins on devices other than the CPU."""

from collections.abc import Callable
from typing import Any

import torch

from wfsl_ext import _native
from wfsl_ext._runtime.self_check import find_fault
from wfsl_ext.errors import FallbackWarning, warn_caller


class Devices:
    """Checks a device's kernels at first use, and warns once of a device that has none."""

    def __init__(self, has_cuda: bool = _native.CUDA) -> None:
        self._has_cuda = has_cuda
        self._ops: list[tuple[str, Callable[..., Any], Callable[..., Any]]] = []
        self._ops_checked: dict[torch.device, int] = {}
        self._without_kernels: set[torch.device] = set()

    def add_op(self, name: str, kernel: Callable[..., Any], twin: Callable[..., Any]) -> None:
        self._ops.append((name, kernel, twin))

    def has_kernels(self, device: torch.device) -> bool:
        if self._ops_checked.get(device) == len(self._ops):
            return True
        if device in self._without_kernels:
            return False
        cause = self._why_not(device)
        if cause is not None:
            self._without_kernels.add(device)
            warn_caller(f"wfsl_ext runs slower plain torch on {device}: {cause}", FallbackWarning)
        return cause is None

    def _why_not(self, device: torch.device) -> str | None:
        if device.type != "cuda":
            return "its kernels are for the CPU and for CUDA, so move the tensors to either"
        if not self._has_cuda:
            return "it was built without CUDA kernels, so install it again with nvcc on PATH"
        if torch.cuda.is_current_stream_capturing():
            return None  # The check would synchronise. It waits for a call outside the graph.
        for op in self._ops[self._ops_checked.get(device, 0) :]:
            if fault := find_fault(*op, device):
                return f"{fault}. Update the driver, or build with an nvcc that matches it"
        self._ops_checked[device] = len(self._ops)
        return None


devices = Devices()
