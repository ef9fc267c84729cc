"""How near `forecast` comes to the truth from 5 labels a class, beside other estimates."""

import os
from collections import defaultdict
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from sklearn.datasets import load_digits

import wfsl_ext
from forecast_baselines import BASELINES

pytestmark = pytest.mark.full

WAYS = {"digits": 5, "banking77-minilm": 5, "cifarfs-dinov2": 5, "omniglot-conv4": 20}
TASKS, LABELS, MORE_SHOTS = 300, 5, 20
HARD_TASKS, CEILING = 100, 2**16
CASES = [(name, None) for name in WAYS] + [(name, MORE_SHOTS) for name in list(WAYS)[:3]]


class Outcome(NamedTuple):
    errors: dict[str, float]  # Mean absolute, by method.
    coverage: float
    width: float

    @property
    def ratio(self):
        return self.errors["forecast"] / self.errors["leave-one-out"]


def classes_of(name):
    if name == "digits":
        points, labels = load_digits(return_X_y=True)
    elif os.environ.get("WFSL_DATA"):
        with np.load(Path(os.environ["WFSL_DATA"]) / "embeddings" / f"{name}.npz") as archive:
            points, labels = archive["embeddings"], archive["labels"]
    else:
        pytest.skip("set WFSL_DATA to the folder of public data")
    return [points[labels == label].astype(np.float64) for label in np.unique(labels)]


def true_accuracy(classes, shots):
    """Of the prototypes of each class's first `shots` points, on all its others."""
    means = np.stack([points[:shots].mean(0) for points in classes])
    given = [(2 * points[shots:] @ means.T - (means**2).sum(1)).argmax(1) for points in classes]
    return np.mean([np.mean(answers == own) for own, answers in enumerate(given)])


@cache
def outcome(name, shots):
    pool, random = classes_of(name), np.random.default_rng(0)
    estimates, intervals, truths = [], [], []
    for _ in range(TASKS):
        task = [random.permutation(pool[i]) for i in random.permutation(len(pool))[: WAYS[name]]]
        support = np.stack([points[:LABELS] for points in task])
        if shots is None:
            truths.append(true_accuracy(task, LABELS))
        else:
            redrawn = (list(map(random.permutation, task)) for _ in range(20))
            truths.append(np.mean([true_accuracy(classes, shots) for classes in redrawn]))
        ours = wfsl_ext.forecast(support, shots=shots)
        others = [estimate(support, shots or LABELS) for estimate in BASELINES.values()]
        estimates.append([*others, ours.accuracy])
        intervals.append(ours.interval)
    errors = np.abs(np.transpose(estimates) - truths).mean(1)
    low, high = np.transpose(intervals)
    covered = np.mean((low <= truths) & (truths <= high))
    methods = [*BASELINES, "forecast"]
    return Outcome(dict(zip(methods, errors, strict=True)), covered, np.mean(high - low))


@pytest.mark.parametrize(("name", "shots"), CASES)
def test_each_pool(name, shots, tables):
    result = outcome(name, shots)
    error = result.errors["forecast"]
    errors = ", ".join(f"{method} {100 * value:.1f}" for method, value in result.errors.items())
    tables.setdefault("forecast: mean absolute error in points", []).append(
        f"{name}, {f'{shots} shots' if shots else 'this classifier'}: {errors}; ratio "
        f"{result.ratio:.3f}; covers {result.coverage:.1%}; width {result.width / error:.1f} errors"
    )
    assert result.ratio <= 1
    assert result.coverage >= 0.9
    assert result.width <= 7 * error


@pytest.mark.parametrize(("shots", "most"), [(None, 0.80), (MORE_SHOTS, 0.45)])
def test_the_mean_ratio_to_leave_one_out(shots, most, tables):
    ratio = np.mean([outcome(*case).ratio for case in CASES if case[1] == shots])
    title = "forecast: mean ratio of its error to leave-one-out's"
    tables.setdefault(title, []).append(f"shots={shots}: {ratio:.3f}")
    assert ratio <= most


def hard_tasks(name, random):
    """Supports, each with the truth at some shot counts. None is the present classifier."""
    if name == "noise":
        while True:
            yield random.normal(size=(5, LABELS, 384)), dict.fromkeys([None, 50, CEILING], 0.2)
    elif name == "two labels":
        pool = classes_of("banking77-minilm")
        more = np.mean([true_accuracy(list(map(random.permutation, pool)), 20) for _ in range(20)])
        while True:
            task = list(map(random.permutation, pool))
            yield (
                np.stack([points[:2] for points in task]),
                {None: true_accuracy(task, 2), 20: more},
            )
    while True:
        noise = random.normal(size=(5, 2050, 64)) * np.sqrt(3 / random.chisquare(3, (5, 2050, 1)))
        task = 0.4 * random.normal(size=(5, 1, 64)) + noise
        yield task[:, :50], {None: true_accuracy(task, 50)}


@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("name", ["noise", "two labels", "heavy tails"])
def test_where_the_points_show_least(name, tables):
    outcomes = defaultdict(list)
    for support, truths in islice(hard_tasks(name, np.random.default_rng(0)), HARD_TASKS):
        result = wfsl_ext.forecast(support)
        for shots, truth in truths.items():
            found = result.at(shots)
            low, high = found.interval
            outcomes[shots].append([truth, found.accuracy, low <= truth <= high, high - low])
    for shots, rows in outcomes.items():
        truth, estimate, coverage, width = np.mean(rows, 0)
        tables.setdefault("forecast where the points show least", []).append(
            f"{name}, shots={shots}: truth {truth:.1%}, estimate {estimate:.1%}, covers "
            f"{coverage:.0%}, width {100 * width:.0f} points"
        )
        assert coverage >= 0.9
