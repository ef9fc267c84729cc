"""Where a call's time goes, kernel by kernel, and how near it comes to the device's limits."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from machine import Ceilings
from timing import Call

_NAMESPACES = re.compile(r"^void |\(anonymous namespace\)::|\w+::")
_LONGEST_NAME = 58

HEADER = f"{'':<62}{'launches':>9}{'ms':>10}{'of call':>9}{'of bandwidth':>14}{'of arithmetic':>15}"


class Kernel(NamedTuple):
    """Its figures are for one call."""

    name: str
    launches: float
    seconds: float


def kernels_of(events: Iterable[Any], device: torch.device, calls: int) -> list[Kernel]:
    """The longest first. On the CPU each op stands for a kernel, less the ops that it calls."""
    microseconds: dict[str, list[float]] = defaultdict(list)
    for event in events:
        if device.type != "cuda":
            microseconds[event.name].append(event.self_cpu_time_total)
        elif event.device_type == DeviceType.CUDA and not event.is_user_annotation:
            microseconds[event.name].append(event.time_range.elapsed_us())
    kernels = [
        Kernel(name, len(t) / calls, sum(t) / calls / 1e6) for name, t in microseconds.items()
    ]
    return sorted(kernels, key=lambda kernel: -kernel.seconds)


def profile_call(call: Call, device: torch.device, calls: int = 5) -> list[Kernel]:
    def run(count: int) -> None:
        for _ in range(count):
            call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    run(2)
    on_the_gpu = [ProfilerActivity.CUDA] if device.type == "cuda" else []
    with profile(activities=[ProfilerActivity.CPU, *on_the_gpu]) as recorded:
        run(calls)
    return kernels_of(recorded.events(), device, calls)


def _short(name: str) -> str:
    """Without its namespaces and parameters."""
    return _NAMESPACES.sub("", name).partition("(")[0].strip()[:_LONGEST_NAME]


def table(
    title: str, kernels: list[Kernel], size: float, operations: float, ceilings: Ceilings
) -> list[str]:
    """A line for the call, which must move `size` bytes and do `operations`, and one a kernel.

    The profiler does not say which kernel did the work. A kernel that takes most of the call is
    credited with all of it, and the others, which prepare or finish, with none.
    """
    total = sum(kernel.seconds for kernel in kernels)

    def line(name: str, launches: float, seconds: float) -> str:
        times = f"{name:<62}{launches:>9.3g}{seconds * 1e3:>10.3f}{seconds / total:>9.0%}"
        if seconds <= total / 2:
            return times
        bandwidth = size / seconds / ceilings.bytes_a_second
        arithmetic = operations / seconds / ceilings.operations_a_second
        return f"{times}{bandwidth:>14.0%}{arithmetic:>15.0%}"

    return [
        line(title, sum(kernel.launches for kernel in kernels), total),
        *(line(f"  {_short(name)}", launches, seconds) for name, launches, seconds in kernels),
    ]
