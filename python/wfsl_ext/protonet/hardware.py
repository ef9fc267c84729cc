"""Describes the machine, for the records of measured results."""

import functools
import platform
from typing import Any

import cpuinfo  # type: ignore[import-untyped]
import torch

import wfsl_ext


@functools.cache  # Asking starts another process.
def _processor() -> str:
    return cpuinfo.get_cpu_info().get("brand_raw", platform.machine())


def describe(device: torch.device) -> dict[str, Any]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else _processor()
    return {
        "device": device.type,
        "hardware": name,
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
        "wfsl_ext": wfsl_ext.__version__,
    }


def in_words(machine: dict[str, Any]) -> str:
    """Names what `describe` gave. Threads matter only on a processor."""
    name, threads = str(machine["hardware"]), machine["threads"]
    return f"{name}, {threads} thread{'s' * (threads > 1)}" if machine["device"] == "cpu" else name
