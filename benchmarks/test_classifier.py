"""What the classifier's promises cost beside a plain prediction, in time and in memory."""

from functools import partial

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
