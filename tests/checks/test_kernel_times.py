"""The profile and the target that scripts/gpu-check reports, on the CPU and on made-up events."""

import pytest
import torch
from torch.autograd import DeviceType
from torch.autograd.profiler_util import FunctionEvent

import profiled_calls
import workloads
from kernel_times import Kernel, kernels_of, profile_call, table
from machine import Ceilings
from summary import Match, Summary

CPU = torch.device("cpu")
OURS = "void wfsl::cuda::(anonymous namespace)::sweep<4, float>(wfsl::Problem<float>, int)"


@pytest.fixture
def small_shapes(monkeypatch):
    for name in workloads.SHAPES:
        monkeypatch.setitem(workloads.SHAPES, name, workloads.Shape(2, 3, 5, 7, 16))
    for name in workloads.POOLS:
        monkeypatch.setitem(workloads.POOLS, name, (3, 20, 16))
    monkeypatch.setattr(workloads, "POOL_EPISODES", 10)


@pytest.mark.usefixtures("small_shapes")
@pytest.mark.parametrize("op", dict(profiled_calls.CASES))
def test_every_profiled_call_shows_our_kernel(op):
    call, size, operations = profiled_calls.work_of(op, "mini", CPU)
    ours = [kernel for kernel in profile_call(call, CPU, calls=2) if "wfsl" in kernel.name]
    assert min(kernel.launches for kernel in ours) == 1
    assert min(size, operations, *(kernel.seconds for kernel in ours)) > 0
    if op == "distances":
        assert (size, operations) == (4 * 2 * (7 * 16 + 3 * 16 + 7 * 3), 2 * 2 * 7 * 3 * 16)


def test_only_the_devices_own_events_count():
    def event(name, start, end, device_type=DeviceType.CUDA, **more):
        return FunctionEvent(0, name, 0, start, end, device_type=device_type, **more)

    events = [
        event("cudaLaunchKernel", 0, 900, DeviceType.CPU),
        event("a range", 0, 900, is_user_annotation=True),
        event("Memset (Device)", 0, 20),
        *(event(OURS, start, start + 100) for start in (100, 300, 500, 700)),
    ]
    found = kernels_of(events, torch.device("cuda"), calls=2)
    assert found == [Kernel(OURS, 2, 200e-6), Kernel("Memset (Device)", 0.5, 10e-6)]


def test_the_shares_are_of_the_ceilings():
    kernels = [Kernel(OURS, 1, 0.003), Kernel("Memset (Device)", 2, 0.001)]
    lines = table("bound: mini", kernels, 6e9, 12e9, Ceilings(3e12, 50e12))
    assert [" ".join(line.split()) for line in lines] == [
        "bound: mini 3 4.000 100% 50% 6%",
        "sweep<4, float> 1 3.000 75% 67% 8%",
        "Memset 2 1.000 25%",
    ]


def test_the_target_is_judged_by_the_best_peer():
    summary, op = Summary(), workloads.TARGET_OP
    summary.add_match(op, 1, "omniglot", Match(9, "eager", 0.002))
    summary.add_match(op, 1, "omniglot", Match(4.5, "compile", 0.002))
    summary.add_match(op, 1, "wide", Match(1.2, "eager", 0.001))
    assert summary.against(op, workloads.GPU_TARGETS) == [
        "omniglot  threads=1  4.50x compile (2 ms), target 5x: MISSED",
        "mini      threads=1  not measured",
        "wide      threads=1  1.20x eager (1 ms), target 1x: met",
    ]


def test_enough_of_the_peak_meets_a_target_too():
    summary = Summary()
    for shape, share in [("omniglot", 0.59), ("mini", 0.6)]:
        summary.add_match("op", 2, shape, Match(4.0, "compile", 0.001))
        summary.shares["op", 2, shape] = share
    assert summary.against("op", {"omniglot": 4.3, "mini": 4.3}) == [
        "omniglot  threads=2  4.00x compile (1 ms) and 59% of the peak, target 4.3x or 60%: MISSED",
        "mini      threads=2  4.00x compile (1 ms) and 60% of the peak, target 4.3x or 60%: met",
    ]
