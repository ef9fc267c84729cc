"""The forecast where its points show least: noise, two labels per class, and heavy tails."""

import warnings

import numpy as np
import pytest
from test_forecasting import accuracy_of, flat

from wfsl_ext import EvidenceWarning, forecast
from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis.forecasting import forecasts as forecasting

pytestmark = pytest.mark.slow

CEILING = 2**16


@pytest.fixture(autouse=True)
def _fewer_episodes(monkeypatch):
    """Episodes take most of a forecast's time, and only bend its curve under the present shots."""
    monkeypatch.setattr(forecasting, "_MEASURED_QUERIES", 500)


def least_coverage(results, truths):
    """Of each shot count in `truths`, which gives a truth for each result, or one for all."""
    shares = []
    for shots, truth in truths.items():
        low, high = np.transpose([result.at(shots).interval for result in results])
        shares.append(np.mean((low <= truth) & (truth <= high)))
    return min(shares)


def mean_estimate(results, shots):
    return np.mean([result.at(shots).accuracy for result in results])


def classes_of(points, labels):
    return [points[labels == label].astype(np.float32) for label in np.unique(labels)]


def redrawn_accuracy(classes, shots, rng):
    draws = ([rng.permutation(points) for points in classes] for _ in range(8))
    return np.mean([accuracy_of([p[:shots] for p in d], [p[shots:] for p in d]) for d in draws])


def student(rng, freedom, *shape):
    return rng.normal(size=shape) * np.sqrt(freedom / rng.chisquare(freedom, (*shape[:-1], 1)))


@pytest.mark.parametrize(
    ("sizes", "width"),
    [
        ([5] * 5, 384),
        ([5] * 2, 384),
        ([2] * 10, 384),
        ([20] * 5, 64),
        ([10] * 5, 2),
        ([2, 2, 50, 50], 384),
    ],
)
def test_on_pure_noise_every_interval_holds_chance(sizes, width):
    rng, chance = np.random.default_rng(0), 1 / len(sizes)
    results = [forecast(*flat([rng.normal(size=(n, width)) for n in sizes])) for _ in range(60)]
    assert least_coverage(results, dict.fromkeys([None, 1, 20, 50, CEILING], chance)) >= 0.9
    assert np.median([result.ceiling for result in results]) == pytest.approx(chance, abs=0.08)


@pytest.mark.parametrize(
    ("sizes", "gap", "most_bias"),
    [([5] * 5, 10, 0.15), ([5] * 5, 35, 0.05), ([2] * 20, 60, 0.08), ([2, 5, 20] * 2, 30, 0.15)],
)
def test_classes_that_differ_a_little_under_wide_noise(sizes, gap, most_bias):
    rng, ways, width = np.random.default_rng(0), len(sizes), 384
    means = np.sqrt(gap / 2) * np.eye(ways, width)[:, None]
    queries = means + rng.normal(size=(ways, 2000 // ways, width))
    truths = {
        shots: np.mean(
            [accuracy_of(means + noise, queries) for noise in rng.normal(0, shots**-0.5, shape)]
        )
        for shots, shape in dict.fromkeys([20, 50, CEILING], (10, *means.shape)).items()
    }
    tasks = (
        [mean + rng.normal(size=(size, width)) for mean, size in zip(means, sizes, strict=True)]
        for _ in range(40)
    )
    results = [forecast(*flat(task)) for task in tasks]
    assert least_coverage(results, truths) >= 0.9
    assert mean_estimate(results, 20) == pytest.approx(truths[20], abs=most_bias)


def test_noise_in_tasks_of_fewer_ways_than_classes():
    for seed in range(5):
        pool = as_pool(*flat(np.random.default_rng(seed).normal(size=(40, 4, 128))))
        low, high = forecasting.forecast_pool(pool, 5).ceiling_interval
        assert low <= 0.2 <= high


@pytest.mark.parametrize(
    ("name", "labels", "tasks"),
    [("banking77-minilm", 2, 10), ("cifarfs-dinov2", 2, 30), ("digits", 2, 40), ("digits", 3, 40)],
)
def test_a_few_labels_show_what_twenty_would_give(pool_named, name, labels, tasks):
    classes, rng = classes_of(*pool_named(name)), np.random.default_rng(0)
    truth = redrawn_accuracy(classes, 20, rng)
    supports = (np.stack([rng.permutation(p)[:labels] for p in classes]) for _ in range(tasks))
    results = [forecast(support) for support in supports]
    assert least_coverage(results, {20: truth}) >= 0.9
    assert mean_estimate(results, 20) == pytest.approx(truth, abs=0.04)
    assert np.mean([result.ceiling_interval[1] > truth for result in results]) >= 0.9
    assert np.mean([result.shots_needed(truth - 0.08) is not None for result in results]) >= 0.8


@pytest.mark.parametrize(("freedom", "gap"), [(3, 8), (3, 32), (2, 20)])
def test_heavy_tails_are_noted_and_do_not_bias_the_present_accuracy(freedom, gap):
    rng, means = np.random.default_rng(0), np.sqrt(gap / 2) * np.eye(5, 64)[:, None]
    queries = means + student(rng, freedom, 5, 1000, 64)
    supports = [means + student(rng, freedom, 5, 50, 64) for _ in range(40)]
    with pytest.warns(EvidenceWarning, match="heavy tails"):
        results = [forecast(support) for support in supports]
    truths = np.array([accuracy_of(support, queries) for support in supports])
    assert least_coverage(results, {None: truths}) >= 0.9
    assert mean_estimate(results, None) == pytest.approx(truths.mean(), abs=0.015)
    assert sum("heavy tails" in " ".join(result.at(20).notes) for result in results) >= 36
    assert all(result.heavy_tails == ("heavy tails" in str(result.notes)) for result in results)


@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "cifarfs-dinov2", "omniglot-conv4"])
def test_five_real_labels_get_no_note(pool_named, name):
    classes, rng = classes_of(*pool_named(name)), np.random.default_rng(0)
    for ways in [2, 5] * 15:
        task = [rng.permutation(classes[i])[:5] for i in rng.permutation(len(classes))[:ways]]
        assert forecast(np.stack(task)).notes == ()


@pytest.mark.filterwarnings("ignore:Duplicate rows")  # From so far, a class looks like one row.
@pytest.mark.parametrize("distance", [1e3, 1e8])
def test_a_distant_class_does_not_hide_that_the_others_are_noise(distance):
    support = np.random.default_rng(0).normal(size=(30, 4, 5, 100))
    support[:, 0, :, 0] += distance
    assert least_coverage(list(map(forecast, support)), {50: 0.5, CEILING: 0.5}) >= 0.9


@pytest.mark.parametrize(
    "support",
    [
        [[[0.1, 0.7], [0.3, 0.2]], [[0.3, 0.7], [0.1, 0.2]]],
        [[[0], [1e-140]], [[1], [1]], [[1e-140], [2e-140]]],
        [[[1, 0], [-1, 0]], [[0, 1], [0, -1]]],
    ],
)
def test_coincident_means_and_vanishing_spreads_stay_in_range(support):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        pool = as_pool(*flat(np.array(support, dtype=float)))
        result = forecasting.forecast_pool(pool, len(support)).at(50)
    assert 0 <= result.interval[0] <= result.accuracy <= result.interval[1] <= 1
