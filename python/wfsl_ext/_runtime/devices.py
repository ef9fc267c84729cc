"""Decides between kernels and twins on devices other than the CPU."""

from collections.abc import Callable

import torch

from wfsl_ext import _native
from wfsl_ext.errors import FallbackWarning, warn_caller


class Devices:
    """Checks a device's kernels at first use, and warns once of a device that has none."""

    def __init__(
        self, find_fault: Callable[[torch.device], str | None], has_cuda: bool = _native.CUDA
    ) -> None:
        self._find_fault, self._has_cuda = find_fault, has_cuda
        self._verdicts: dict[torch.device, bool] = {}

    def has_kernels(self, device: torch.device) -> bool:
        if device in self._verdicts:
            return self._verdicts[device]
        if device.type != "cuda":
            cause = "its kernels are for the CPU and for CUDA, so move the tensors to either"
        elif not self._has_cuda:
            cause = "it was built without CUDA kernels, so install it again with nvcc on PATH"
        elif torch.cuda.is_current_stream_capturing():
            return True  # The check would synchronise. It waits for a call outside the graph.
        elif fault := self._find_fault(device):
            cause = f"{fault}. Update the driver, or build with an nvcc that matches it"
        else:
            self._verdicts[device] = True
            return True
        self._verdicts[device] = False
        warn_caller(f"wfsl_ext runs slower plain torch on {device}: {cause}", FallbackWarning)
        return False
