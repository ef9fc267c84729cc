"""What this machine can do at best, and how much memory a call takes."""

import ctypes
import functools
import multiprocessing
import platform
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch

from timing import Call, in_turns

_SIDE, _READ_BYTES = 1024, 2**28
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these options.


def has_onednn(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.mkldnn.is_available()


@functools.lru_cache(maxsize=1)
def _yardsticks(device: torch.device) -> tuple[Call, torch.Tensor, int]:
    """A matrix product, an array to read, and the product's operations."""
    larger = 8 if device.type == "cuda" else 1  # Or the launch would be much of the time.
    side = _SIDE * larger
    square, product = torch.randn(2, side, side, device=device)
    stream = torch.rand(larger * _READ_BYTES // 4, device=device)
    multiply: Call = functools.partial(torch.mm, square, square, out=product)
    if has_onednn(device):
        operand = square.to_mkldnn()
        by_onednn = functools.partial(torch.nn.functional.linear, operand, operand)
        usual_seconds, onednn_seconds = in_turns([multiply, by_onednn], device)
        multiply = by_onednn if onednn_seconds < usual_seconds else multiply
    return multiply, stream, 2 * side**3


class Ceilings(NamedTuple):
    bytes_a_second: float  # Of a sum or of a copy, whichever moves more.
    operations_a_second: float


@functools.cache
def ceilings(device: torch.device) -> Ceilings:
    multiply, stream, operations = _yardsticks(device)
    copy = functools.partial(torch.empty_like(stream).copy_, stream)
    multiplying, reading, copying = in_turns([multiply, stream.sum, copy], device)
    return Ceilings(stream.nbytes / min(reading, copying / 2), operations / multiplying)


def share_of_peak(
    call: Call, operations: float, size: float, device: torch.device
) -> tuple[float, str]:
    """The least time that the work could take, over the time it took, and what sets that limit."""
    multiply, stream, multiply_operations = _yardsticks(device)
    seconds, multiplying, reading = in_turns([call, multiply, stream.sum], device)
    least_seconds = {
        "arithmetic": operations * multiplying / multiply_operations,
        "memory": size * reading / stream.nbytes,
    }
    limit = max(least_seconds, key=least_seconds.__getitem__)
    return least_seconds[limit] / seconds, limit


def thread_gains(call: Call, threads: int, device: torch.device) -> tuple[float, float]:
    """The call's speed over its speed on one thread, and the same of a matrix product."""

    def with_threads(work: Call, count: int) -> None:
        torch.set_num_threads(count)
        work()

    works = call, _yardsticks(device)[0]
    calls = [functools.partial(with_threads, w, count) for w in works for count in (1, threads)]
    alone, together, product_alone, product_together = in_turns(calls, device)
    return alone / together, product_alone / product_together


def _kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def _map_every_block() -> None:
    """Freed memory then leaves the process at once, and none is at hand to hide a call's peak."""
    for option, size in (_TRIM_THRESHOLD, 0), (_MMAP_THRESHOLD, 4096):
        ctypes.CDLL(None).mallopt(option, size)


@functools.cache
def _clean_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _map_every_block)


def _resident_peak(make_call: Callable[[], Call], threads: int) -> int:
    call = make_call()
    call()

    def measure() -> int:
        torch.set_num_threads(threads)
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = _kilobytes("VmRSS")
        call()
        return 1024 * (_kilobytes("VmHWM") - before)

    # A new thread has none of the working memory that the kernels keep between calls.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(measure).result()


def peak_memory(make_call: Callable[[], Call], device: torch.device) -> int | None:
    """The most bytes that a call adds, its result included. None where that cannot be seen.

    `make_call` may be sent to another process.
    """
    if device.type == "cuda":
        call = make_call()
        call()
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    if platform.libc_ver()[0] != "glibc":
        return None
    return _clean_process().submit(_resident_peak, make_call, torch.get_num_threads()).result()
