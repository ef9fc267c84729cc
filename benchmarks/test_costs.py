"""Beside its speed-up: each main op's share of the peak, gain from threads, memory and error."""

import statistics
import subprocess
import sys
from functools import partial

import pytest
import torch

import wfsl_ext
from accuracy import as_tuple, error_of, exact_result
from machine import peak_memory, share_of_peak, thread_gains
from workloads import (
    MAIN_OPS,
    POOLS,
    SHAPES,
    WORKLOADS,
    bound_call,
    data_for,
    evaluate_call,
    op_call,
    pool_for,
)

_TITLE = "share of the peak, gain over one thread (and a matrix product's), peak memory, error"


@pytest.fixture
def record(tables, threads, device):
    def add(op, shape, make_call, operations, size, error):
        call = make_call()
        share, limit = share_of_peak(call, operations, size, device)
        gains = ""
        if threads > 1 and device.type == "cpu":
            gains = "{:.2f}x ({:.2f}x)".format(*thread_gains(call, threads, device))
        peak = peak_memory(make_call, device)
        memory = "unknown" if peak is None else f"{peak / 1e6:.1f} MB"
        tables.setdefault(_TITLE, []).append(
            f"{op:<29}{shape:<10}threads={threads:<3}{share:5.0%} of {limit:<11}{gains:<13}"
            f"{memory:>10}  {error}"
        )

    return add


@pytest.mark.parametrize("op", MAIN_OPS)
@pytest.mark.parametrize("shape", SHAPES)
def test_op(op, shape, record, device):
    workload, data = WORKLOADS[op], data_for(shape, device)
    make_call, arguments = partial(op_call, op, shape, device), workload.arguments(data)
    found = workload.ours(data)
    exact = exact_result(op, shape, device)
    ours, theirs = error_of(found, exact), error_of(workload.eager(*arguments), exact)
    size = sum(a.nbytes for a in (*arguments, *as_tuple(found)) if torch.is_tensor(a))
    operations = len(data.embeds) * MAIN_OPS[op](SHAPES[shape])
    record(op, shape, make_call, operations, size, f"{ours:.1e} (eager torch {theirs:.1e})")
    # The bound is lowered by its rounding allowance, and Eq. 26 magnifies errors at its pole.
    assert ours < (1e-6 if op in ("distances", "radii") else max(1e-3, 4 * theirs))


@pytest.mark.parametrize("shape", POOLS)
def test_evaluate(shape, record, device):
    pool, labels, task = pool_for(shape, device)
    found, exact = (wfsl_ext.evaluate(p, labels, **task).accuracy for p in (pool, pool.double()))
    make_call, error = partial(evaluate_call, shape, device), abs(found - exact)
    pairs = task["episodes"] * task["ways"] ** 2 * task["queries"]
    record("evaluate", shape, make_call, 2 * pairs * pool.shape[1], pool.nbytes, f"{error:.1e}")
    assert error < 1e-5


def test_the_bound_holds_no_table_of_queries_by_points(tables, device):
    peaks = {}
    for queries, points in [(1000, 1000), (16_000, 1000), (1000, 16_000), (16_000, 16_000)]:
        peak = peak_memory(partial(bound_call, queries, points, device), device)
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
