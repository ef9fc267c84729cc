"""What the classifier's promises cost beside a plain prediction, in time and in memory."""

import time
from functools import partial

import numpy as np
import pytest
import torch

import wfsl_ext
from machine import peak_memory
from timing import in_turns
from workloads import classifier_call, classifier_task

CPU = torch.device("cpu")
QUERIES = 10_000


@pytest.mark.parametrize(
    ("classes", "shots"),
    [
        (77, 5),
        *(pytest.param(*s, marks=pytest.mark.full) for s in [(10, 200), (10, 10_000), (1000, 5)]),
    ],
)
def test_time_beside_predict(classes, shots, tables):
    classifier, queries = classifier_task(classes, shots, QUERIES)
    plain = wfsl_ext.PrototypeClassifier().fit(classifier.prototypes_, classifier.classes_)
    names = ["confidence", "rejects", "predict_set", "p_values"]
    calls = [
        partial(plain.predict, queries),
        *(partial(getattr(classifier, n), queries) for n in names),
    ]
    for call in calls:
        call()
    base, *others = in_turns(calls, CPU)
    ratios = {name: seconds / base for name, seconds in zip(names, others, strict=True)}
    tables.setdefault(f"the classifier on {QUERIES:,} queries, as multiples of predict", []).append(
        f"{classes:,} classes of {shots:,}: predict {base * 1e3:.0f} ms; "
        + ", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items())
    )
    assert (classes, shots) != (77, 5) or ratios["predict_set"] <= 30


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("copies", [1, 10])
def test_certify_is_near_linear_with_its_search_for_copies(copies, tables):
    random, seconds = np.random.default_rng(0), {}
    protos = random.standard_normal((50, 384), np.float32)
    for rows in (10_000, 100_000, 1_000_000):
        targets = np.arange(rows) % 50
        points = 0.02 * random.standard_normal((rows, 384), np.float32)
        distinct = random.standard_normal((rows // copies, 384), np.float32)
        points.reshape(copies, -1, 384)[:] += distinct + protos[targets[: len(distinct)]]
        start = time.perf_counter()
        assert wfsl_ext.certify(points, protos, targets).samples == rows // copies
        seconds[rows] = time.perf_counter() - start
    tables.setdefault("certify, with its search for copies", []).append(
        f"each row {copies} times: " + ", ".join(f"{s:.2f} s for {n:,}" for n, s in seconds.items())
    )
    assert seconds[1_000_000] < 15 * seconds[100_000]


@pytest.mark.full
@pytest.mark.parametrize(("method", "bytes_per_row"), [("predict", 8), ("predict_set", 20)])
def test_memory_beyond_the_input_and_the_output(method, bytes_per_row, tables):
    extra = {}
    for rows in (100_000, 1_000_000):
        peak = peak_memory(partial(classifier_call, method, rows), CPU)
        if peak is None:
            pytest.skip("peak memory is read on Linux only")
        extra[rows] = (peak - rows * bytes_per_row) / 1e6
    tables.setdefault("the classifier's memory beyond its input and output", []).append(
        f"{method}: " + ", ".join(f"{mb:.0f} MB for {rows:,} rows" for rows, mb in extra.items())
    )
    assert extra[1_000_000] < extra[100_000] + 16
