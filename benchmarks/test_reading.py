"""The time and the peak memory of loading a large CSV, beside `pyarrow.csv.read_csv`."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from test_scale import python

ROWS, WIDTH, ROUNDS = 100_000, 384, 3
MOST_RATIO, MOST_GROWTH = 2, 12  # Ten times the rows, and a fifth more for noise.
READERS = {"load_embeddings": "wfsl_ext.load_embeddings", "read_csv": "pyarrow.csv.read_csv"}

# A first read of a tiny file loads the libraries, which is no part of the figure.
MEASURE = """
import json, resource, sys, time, pyarrow.csv, wfsl_ext

def used():
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return time.perf_counter(), time.process_time(), peak

{reader}(sys.argv[1])
before = used()
{reader}(sys.argv[2])
print(json.dumps([end - start for start, end in zip(before, used())]))
"""


def write_csv(path, rows, quoting):
    values = np.random.default_rng(0).standard_normal((WIDTH, rows), np.float32)
    columns = {f"e{i}": column for i, column in enumerate(values)}
    table = pa.table(columns | {"label": [f"class {row % 100}" for row in range(rows)]})
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style=quoting))
    return path


def least_costs(threads, tiny, path):
    """Each reader's least seconds, CPU seconds and bytes, from turns in fresh processes."""
    scripts = [MEASURE.format(reader=reader) for reader in READERS.values()]
    turns = [
        [json.loads(python(threads, "-c", script, tiny, path).output) for script in scripts]
        for _ in range(ROUNDS)
    ]
    return np.min(turns, axis=0)


@pytest.mark.full
@pytest.mark.parametrize("quoting", ["none", "needed"], ids=["bare labels", "quoted labels"])
def test_csv(quoting, threads, tables, tmp_path):
    tiny, path, costs = write_csv(tmp_path / "tiny.csv", 10, quoting), tmp_path / "pool.csv", {}
    lines = tables.setdefault(f"reading a CSV: quoting={quoting}, threads={threads}", [])
    for rows in ROWS // 10, ROWS:
        try:
            costs[rows] = least_costs(threads, tiny, write_csv(path, rows, quoting))
        finally:
            path.unlink(missing_ok=True)
        lines += [
            f"{rows:,} x {WIDTH}, {name}: {wall:.2f} s, {cpu:.2f} s of CPU, {peak / 1e6:,.0f} MB"
            for name, (wall, cpu, peak) in zip(READERS, costs[rows], strict=True)
        ]

    ours, theirs = costs[ROWS]
    assert (ours[:2] <= MOST_RATIO * theirs[:2]).all()
    # The two sizes are timed minutes apart, so their wall times differ by the machine's load too.
    assert (ours[1:] <= MOST_GROWTH * costs[ROWS // 10][0][1:]).all()
