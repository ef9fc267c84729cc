"""Describes the machine, for the records of measured results."""

import contextlib
import platform
from pathlib import Path
from typing import Any

import torch

import wfsl_ext


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def describe(device: torch.device) -> dict[str, Any]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else _processor()
    return {
        "device": device.type,
        "hardware": name,
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
        "wfsl_ext": wfsl_ext.__version__,
    }
