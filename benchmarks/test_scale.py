"""The time and the peak memory of `wfsl report`, on the digits and as files grow."""

import json
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

WIDTH = 384
POOLS = {"1,000 classes": (1_000_000, 1000), "two classes": (200_000, 2)}  # Rows and classes.
MOST_SECONDS = 120
IMPORTS = "import wfsl_ext.cli.main, wfsl_ext.report.build, wfsl_ext.report.terminal"

# A child's peak starts from its parent's, so the command gets a parent that holds nothing.
LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output([sys.executable, *sys.argv[1:]], text=True)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, peak, output]))
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak: int
    output: str


def python(threads, *arguments):
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    return Run(*json.loads(subprocess.check_output(command, env=environment)))


def write_pool(path, rows, classes):
    """Classes that overlap, in no order. Gives the size of the embeddings."""
    random = np.random.default_rng(0)
    labels = random.permutation(rows) % classes
    means = random.standard_normal((classes, WIDTH), np.float32) * 0.3
    embeddings = random.standard_normal((rows, WIDTH), np.float32)
    for start in range(0, rows, 10_000):
        embeddings[start : start + 10_000] += means[labels[start : start + 10_000]]
    np.savez(path, embeddings=embeddings, labels=labels)
    return embeddings.nbytes


def test_report_on_the_digits(threads, device, tables):
    if device.type != "cpu":
        pytest.skip("the report runs on the CPU")
    commands = ("-c", IMPORTS), ("-m", "wfsl_ext", "report", "--json")
    turns = [[python(threads, *command) for command in commands] for _ in range(3)]
    imports, whole = (
        statistics.median(run.seconds for run in runs) for runs in zip(*turns, strict=True)
    )
    tables.setdefault("wfsl report on the digits", []).append(
        f"threads={threads}: {whole:.1f} s, {whole / imports:.2f}x the imports ({imports:.1f} s)"
    )
    assert json.loads(turns[-1][1].output)["samples"] == 1797


@pytest.mark.full
@pytest.mark.parametrize("pool", POOLS)
def test_report(pool, benchmark, threads, device, tmp_path, capsys):
    if device.type != "cpu":
        pytest.skip("the report runs on the CPU")
    (rows, classes), path = POOLS[pool], tmp_path / "pool.npz"
    command = threads, "-m", "wfsl_ext", "report", path, "--json"
    benchmark.group = f"report: {pool}, threads={threads}"
    python(threads, "-c", IMPORTS)  # Warms the file cache.
    imports = python(threads, "-c", IMPORTS)
    try:
        tenth_bytes = write_pool(path, rows // 10, classes)
        tenth = python(*command)
        whole_bytes = write_pool(path, rows, classes)
        whole = benchmark.pedantic(python, command, rounds=1)
    finally:
        path.unlink(missing_ok=True)

    lines = [f"imports: {imports.seconds:.1f} s, {imports.peak / 1e6:,.0f} MB"]
    reports = [json.loads(run.output) for run in (tenth, whole)]
    for run, report, size in zip((tenth, whole), reports, (tenth_bytes, whole_bytes), strict=True):
        memory = run.peak - imports.peak
        lines.append(
            f"{report['samples']:,} x {WIDTH} in {pool}: {run.seconds:.1f} s ({run.cpu_seconds:.1f}"
            f" s of CPU), {memory / 1e6:,.0f} MB above the imports ({memory / size:.2f} of the "
            f"data), {report['episodes']:,} episodes, {report['bound_queries']:,} bound queries"
        )
    benchmark.extra_info["figures"] = lines
    with capsys.disabled():
        print("", *lines, sep="\n")

    assert [report["samples"] for report in reports] == [rows // 10, rows]
    assert all(report["episodes"] >= 20 and report["bound_queries"] >= 2000 for report in reports)
    assert whole.seconds < MOST_SECONDS
    assert whole.peak - imports.peak < 2 * whole_bytes
    assert whole.peak - imports.peak <= 10 * (tenth.peak - imports.peak)
    assert whole.seconds - imports.seconds <= 10 * (tenth.seconds - imports.seconds)
