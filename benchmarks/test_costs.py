"""Beside its speed-up: each main op's share of the floor, gain from threads, memory and error."""

import statistics
import subprocess
import sys
from functools import partial

import pytest
import torch

import wfsl_ext
from machine import floor_share, peak_memory, thread_gain
from workloads import MAIN_OPS, POOLS, SHAPES, WORKLOADS, data_for, pool_for

_TITLE = "share of the floor, gain over one thread, peak memory, and error against float64"


def as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def error_of(found, exact):
    """The largest, relative to the exact value or, if that is larger, to the median one."""
    worst = 0.0
    for values, truth in zip(as_tuple(found), as_tuple(exact), strict=True):
        same = values == truth  # Eq. 26 overflows with many classes, on both sides.
        scale = truth.abs().clamp(min=truth.abs().flatten()[:100_000].median())
        worst = max(worst, ((values - truth) / scale).masked_fill(same, 0).abs().max().item())
    return worst


@pytest.fixture
def record(tables, threads, device):
    def add(op, shape, call, operations, size, error):
        share, limit = floor_share(call, operations, size, device)
        gain = thread_gain(call, threads, device) if threads > 1 and device.type == "cpu" else 1
        peak = peak_memory(call, device)
        memory = "unknown" if peak is None else f"{peak / 1e6:.1f} MB"
        tables.setdefault(_TITLE, []).append(
            f"{op:<29}{shape:<10}threads={threads:<3}{share:5.0%} of {limit:<11}{gain:5.2f}x"
            f"{memory:>10}  {error}"
        )

    return add


@pytest.mark.parametrize("op", MAIN_OPS)
@pytest.mark.parametrize("shape", SHAPES)
def test_op(op, shape, record, device):
    workload, data = WORKLOADS[op], data_for(shape, device)
    call, arguments = partial(workload.ours, data), workload.arguments(data)
    found = call()
    exact = workload.eager(*(a.double() if torch.is_tensor(a) else a for a in arguments))
    ours, theirs = error_of(found, exact), error_of(workload.eager(*arguments), exact)
    size = sum(a.nbytes for a in (*arguments, *as_tuple(found)) if torch.is_tensor(a))
    operations = len(data.embeds) * MAIN_OPS[op](SHAPES[shape])
    record(op, shape, call, operations, size, f"{ours:.1e} (eager torch {theirs:.1e})")
    # The bound is lowered by its rounding allowance, and Eq. 26 magnifies errors at its pole.
    assert ours < (1e-6 if op in ("distances", "radii") else max(1e-3, 4 * theirs))


@pytest.mark.parametrize("shape", POOLS)
def test_evaluate(shape, record, device):
    pool, labels, task = pool_for(shape, device)
    call = partial(wfsl_ext.evaluate, pool, labels, **task)
    error = abs(call().accuracy - wfsl_ext.evaluate(pool.double(), labels, **task).accuracy)
    pairs = task["episodes"] * task["ways"] ** 2 * task["queries"]
    record("evaluate", shape, call, 2 * pairs * pool.shape[1], pool.nbytes, f"{error:.1e}")
    assert error < 1e-5


def test_the_bound_holds_no_table_of_queries_by_points(tables, device):
    peaks = {}
    for queries, points in [(1000, 1000), (16_000, 1000), (1000, 16_000), (16_000, 16_000)]:
        embeds = torch.randn(queries, 64, device=device)
        radii = wfsl_ext.radii(torch.randn(10, points // 10, 64, device=device))
        peak = peak_memory(partial(wfsl_ext.bound, embeds, radii.centers, radii), device)
        if peak is None:
            pytest.skip("peak memory is read on Linux only")
        peaks[f"{queries:,} queries x {points:,} points"] = peak
    tables["peak memory of bound"] = [
        f"{name}: {peak / 1e6:.2f} MB" for name, peak in peaks.items()
    ]
    assert max(peaks.values()) < 16_000**2 * 4 / 100


def test_import(tables):
    code = "from time import time; import torch; t = time(); import wfsl_ext; print(time() - t)"
    runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)]
    tables["import wfsl_ext, after torch"] = [f"{statistics.median(runs):.3f} s"]
    assert statistics.median(runs) < 0.1
