"""Clocks, and a comparison of two calls that a machine's changing load cannot tilt."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

Call = Callable[[], Any]


def seconds_of(call: Call, device: torch.device) -> float:
    if device.type != "cuda":
        start = time.perf_counter()
        call()
        return time.perf_counter() - start
    with torch.cuda.device(device):
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        before.record()
        call()
        after.record()
        after.synchronize()
        return before.elapsed_time(after) / 1e3


def in_turns(calls: list[Call], device: torch.device) -> list[float]:
    """The median time of each call, from short turns taken over the same stretch of time."""
    turn, total = (0.005, 0.1) if device.type == "cuda" else (0.04, 1.0)
    samples: list[list[float]] = [[] for _ in calls]
    start, rounds = time.perf_counter(), 0
    while rounds < 3 or time.perf_counter() - start < total:
        rounds += 1
        for call, times in zip(calls, samples, strict=True):
            turn_end = time.perf_counter() + turn
            times.append(seconds_of(call, device))
            while time.perf_counter() < turn_end:
                times.append(seconds_of(call, device))
    return [statistics.median(times) for times in samples]
