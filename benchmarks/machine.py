"""What this machine can do at best, and how much memory a call takes."""

import ctypes
import functools
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from timing import Call, in_turns

_SIDE, _READ_BYTES = 1024, 2**28


@functools.lru_cache(maxsize=1)
def _yardsticks(device: torch.device) -> tuple[Call, Call, int]:
    side = _SIDE * (8 if device.type == "cuda" else 1)
    square, product = torch.randn(2, side, side, device=device)
    stream = torch.ones(_READ_BYTES // 4, device=device)
    return functools.partial(torch.mm, square, square, out=product), stream.sum, 2 * side**3


def floor_share(
    call: Call, operations: float, size: float, device: torch.device
) -> tuple[float, str]:
    """The least time that the work could take, over the time it took, and what sets that floor."""
    multiply, read, multiply_operations = _yardsticks(device)
    seconds, multiplying, reading = in_turns([call, multiply, read], device)
    floors = {
        "arithmetic": operations * multiplying / multiply_operations,
        "memory": size * reading / _READ_BYTES,
    }
    limit = max(floors, key=floors.__getitem__)
    return floors[limit] / seconds, limit


def thread_gain(call: Call, threads: int, device: torch.device) -> float:
    def with_threads(count: int) -> None:
        torch.set_num_threads(count)
        call()

    calls = [functools.partial(with_threads, count) for count in (1, threads)]
    alone, together = in_turns(calls, device)
    return alone / together


def _kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def peak_memory(call: Call, device: torch.device) -> int | None:
    """The most bytes that a call adds, its result included. None where that cannot be seen."""
    call()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    if platform.libc_ver()[0] != "glibc":
        return None

    def measure() -> int:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = _kilobytes("VmRSS")
        call()
        return 1024 * (_kilobytes("VmHWM") - before)

    # A new thread has none of the working memory that the kernels keep between calls.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(measure).result()
