"""`FewShotClassifier` on public texts: its accuracy, what it answers, and what fitting costs."""

import csv
import functools
import os
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import wfsl_ext
from few_shot_task import few_shot_fit
from machine import peak_memory
from test_scale import python
from timing import in_turns
from wfsl_ext.classifiers.rows import Rows

pytestmark = pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")

CPU, ROOT = torch.device("cpu"), Path(__file__).parent.parent
MINI, MPNET = "all-MiniLM-L6-v2", "all-mpnet-base-v2"
OTHER = {"banking77": "hwu64", "hwu64": "banking77"}


@functools.cache
def encoder(name):
    pytest.importorskip("sentence_transformers", reason="needs the extra 'sentences'")
    return wfsl_ext.Encoder(name, cache=True)


@functools.cache
def split(name, data, part):
    if not os.environ.get("WFSL_DATA"):
        pytest.skip("set WFSL_DATA to the folder of public data")
    with open(Path(os.environ["WFSL_DATA"], "texts", data, f"{part}.csv"), newline="") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    return Rows.embedded(texts, encoder(name), part), np.array(labels)


def fitted(name, data, shots=5, **aids):
    model = wfsl_ext.FewShotClassifier(encoder=encoder(name))
    return model.fit(*split(name, data, f"train_{shots}"), **aids)


@pytest.mark.parametrize(
    ("name", "data", "shots", "with_names", "with_both"),
    [
        (MINI, "banking77", 5, 0.82, 0.85),
        (MINI, "hwu64", 5, 0.775, 0.82),
        (MINI, "banking77", 10, 0.82, 0.85),
        (MINI, "hwu64", 10, 0.775, 0.82),
        pytest.param(MPNET, "banking77", 5, 0.84, 0.87, marks=pytest.mark.full),
        pytest.param(MPNET, "banking77", 10, 0.84, 0.87, marks=pytest.mark.full),
    ],
)
def test_accuracy(name, data, shots, with_names, with_both, tables):
    (rows, labels), (queries, truth) = (split(name, data, p) for p in (f"train_{shots}", "test"))
    nonsense = {label: f"class {number}" for number, label in enumerate(np.unique(labels))}
    models = {
        "nearest mean": wfsl_ext.PrototypeClassifier().fit(rows, labels),
        "logistic": LogisticRegression(C=100).fit(rows.vectors, labels),
        "shots": fitted(name, data, shots, names=False),
        "names": fitted(name, data, shots),
        "both": fitted(name, data, shots, unlabelled=split(name, data, "train")[0]),
        "meaningless names": fitted(name, data, shots, names=nonsense),
        "another subject": fitted(
            name, data, shots, unlabelled=split(name, OTHER[data], "test")[0]
        ),
    }
    found = {kind: model.score(queries.vectors, truth) for kind, model in models.items()}
    figures = ", ".join(f"{kind} {accuracy:.1%}" for kind, accuracy in found.items())
    tables.setdefault("accuracy", []).append(f"{name}, {data}, {shots} shots: {figures}")
    assert found["names"] >= with_names
    assert found["both"] >= with_both
    assert found["shots"] >= max(found["nearest mean"] - 0.005, found["logistic"] - 0.01)
    assert found["meaningless names"] >= found["shots"] - 0.01
    assert found["another subject"] >= found["names"] - 0.01


@pytest.mark.parametrize(
    ("data", "least"), [("banking77", {0.1: 0.78, 0.05: 0.35}), ("hwu64", {0.1: 0.68, 0.05: 0.3})]
)
def test_share_answered(data, least, tables):
    """Each test row is scored once, and then 500 of them are drawn many times."""
    from wfsl_ext.guarantees.copies.held_out import Repeats
    from wfsl_ext.guarantees.cutoffs import CutoffSearch

    model = fitted(MINI, data, unlabelled=split(MINI, data, "train")[0])
    (rows, labels), random = split(MINI, data, "test"), np.random.default_rng(0)
    rows, right = model._rows(rows), model.predict(rows) == labels
    (certainty,) = model._read(rows.vectors, model._certainty)
    first = model._repeats(rows, model._targets(labels, len(rows)), model._unlabelled()).first
    shares, failures = np.zeros((2, 2))
    for _ in range(draws := 2000):
        some = random.choice(len(rows), 500, replace=False)
        _, places, groups = np.unique(first[some], return_index=True, return_inverse=True)
        repeats = Repeats(np.where(first[some] < 0, -1, places[groups]), [])
        search = CutoffSearch(certainty[some], some >= 0, right[some], repeats, 0.05)
        for column, error in enumerate(least):
            answered = certainty > (search.lowest(error) or np.inf)
            shares[column] += answered.mean() / draws
            failures[column] += (np.sum(answered & ~right) > error * answered.sum()) / draws
    tables.setdefault("answered, with 500 held-out rows", []).extend(
        f"{data} at {error:.0%}: {share:.1%}, and the promise fails in {failed:.1%} of draws"
        for error, share, failed in zip(least, shares, failures, strict=True)
    )
    assert (shares >= [*least.values()]).all()
    assert (failures <= 0.05).all()


def test_fitting_beside_a_search_for_neighbours(tables):
    from sklearn.neighbors import NearestNeighbors

    rows = np.random.default_rng(0).standard_normal((8000, 384), np.float32)
    calls = few_shot_fit(385, 8000), NearestNeighbors(n_neighbors=10).fit(rows).kneighbors
    ours, search = in_turns(list(calls), CPU)
    tables["fitting 385 shots and 8,000 unlabelled rows"] = [
        f"{ours:.2f} s; scikit-learn's search for their neighbours alone takes {search:.2f} s"
    ]
    assert ours < 3 * search


@pytest.mark.full
def test_fitting_is_linear(tables):
    costs = []
    for shots, unlabelled in (10_000, 100_000), (100_000, 1_000_000):
        call, start = few_shot_fit(shots, unlabelled), time.perf_counter()
        call()
        seconds, call = time.perf_counter() - start, None
        costs.append(
            (seconds, peak_memory(functools.partial(few_shot_fit, shots, unlabelled), CPU))
        )
        tables.setdefault("fitting at scale", []).append(
            f"{shots:,} and {unlabelled:,} unlabelled: {seconds:.0f} s, {costs[-1][1] / 1e6:.0f} MB"
        )
    assert (np.divide(*costs[::-1]) <= 10).all()


def test_the_first_answer_of_an_export(threads, tables, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime", reason="needs the extra 'onnx'")
    model = wfsl_ext.FewShotClassifier(encoder=encoder(MINI))
    model.fit(["Where is my parcel?", "I was charged twice."], ["delivery", "billing"])
    model.save(tmp_path / "model")
    wfsl_ext.export(model, tmp_path)
    (texts := tmp_path / "one.txt").write_text("My order is late.\n")
    service = (
        f"import runpy, sys; sys.stdin = open({str(texts)!r}); runpy.run_path(sys.argv.pop(1))"
    )
    commands = [
        ("-m", "wfsl_ext", "predict", tmp_path / "model", texts),
        ("-c", service, ROOT / "examples" / "service.py", tmp_path),
    ]
    turns = []
    for turn in range(2):
        monkeypatch.setenv("WFSL_CACHE", str(tmp_path / f"empty cache {turn}"))
        turns.append([python(threads, *command)[0] for command in commands])
    with_torch, exported = np.min(turns, axis=0)
    tables["the first answer"] = [f"wfsl predict {with_torch:.2f} s, the export {exported:.2f} s"]
    assert with_torch >= 5 * exported
