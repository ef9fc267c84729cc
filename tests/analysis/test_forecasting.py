"""Forecasts, against simulation. benchmarks/test_forecast.py measures their error on real data."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from wfsl_ext import EvidenceWarning, InputError, evaluate, forecast
from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis.forecasting import forecast_pool
from wfsl_ext.analysis.forecasting.leads import ClassStats, sample_leads


def gaussians(classes, points, width=20, separation=0.6, seed=0):
    """`[classes, points, width]`. The classes' means depend only on the seed."""
    rng = np.random.default_rng(seed)
    means = separation * rng.normal(size=(classes, 1, width))
    return means + rng.normal(size=(classes, points, width))


def flat(support):
    return np.concatenate(support), np.repeat(np.arange(len(support)), list(map(len, support)))


def accuracy_of(support, queries):
    protos = np.stack([points.mean(0) for points in support])
    given = [(2 * points @ protos.T - (protos**2).sum(1)).argmax(1) for points in queries]
    return np.mean([np.mean(answers == own) for own, answers in enumerate(given)])


def leave_one_out(support):
    hits = [
        accuracy_of([np.delete(points, shot, 0), *np.delete(support, own, 0)], [points[[shot]]])
        for own, points in enumerate(support)
        for shot in range(len(points))
    ]
    return np.mean(hits)


def test_the_leads_are_those_of_leaving_each_point_out():
    own, rival = gaussians(2, 7)
    rival = rival[:4]
    sample = sample_leads(ClassStats(as_pool(*flat([own, rival])), np.arange(2)), 2, 0)
    to_own = [((own[i] - np.delete(own, i, 0).mean(0)) ** 2).sum() for i in range(7)]
    to_rival = ((own - rival.mean(0)) ** 2).sum(1)
    expected = to_rival - rival.var(0, ddof=1).sum() / 4 - to_own + own.var(0, ddof=1).sum() / 6
    leads = (sample.pairs.gap + sample.residuals)[:7, 0]
    np.testing.assert_allclose(leads / sample.pairs.spread[0], expected / own.var(0, ddof=1).sum())


def test_it_beats_leave_one_out_and_its_interval_holds(pool_named):
    points, labels = pool_named("digits")
    rng, rows = np.random.default_rng(1), []
    for _ in range(100):
        task = [rng.permutation(points[labels == digit]) for digit in rng.permutation(10)[:5]]
        support = np.stack([members[:5] for members in task])
        truth, result = accuracy_of(support, [members[5:] for members in task]), forecast(support)
        low, high = result.interval
        errors = abs(result.accuracy - truth), abs(leave_one_out(support) - truth)
        rows.append([*errors, low <= truth <= high, high - low])
    error, baseline, coverage, width = np.mean(rows, axis=0)
    assert error <= 0.85 * baseline
    assert coverage >= 0.9
    assert width <= 7 * error


@pytest.mark.parametrize(("classes", "points"), [(2, 4000), (5, 300), (60, 30)])
def test_with_many_labels_it_follows_the_measured_curve(classes, points):
    population = gaussians(classes, points + 500)
    support, result = population[:, :points], forecast(population[:, :points])
    assert result.accuracy == pytest.approx(accuracy_of(support, population[:, points:]), abs=0.02)
    for shots in (1, 3, 10, 100):
        episodes = 20_000 // classes**2 + 20
        truth = evaluate(*flat(population), ways=classes, shots=shots, episodes=episodes).accuracy
        low, high = result.at(shots).interval
        assert low <= truth <= high
        assert result.at(shots).accuracy == pytest.approx(truth, abs=0.04)


def test_tasks_of_fewer_ways_than_classes():
    population = flat(gaussians(50, 40, separation=0.4))
    result = forecast_pool(as_pool(*population), 5).at(10)
    assert result.accuracy == pytest.approx(evaluate(*population, shots=10).accuracy, abs=0.02)


def test_pure_noise_scores_chance():
    results = [forecast(gaussians(4, 5, 200, separation=0, seed=seed)) for seed in range(40)]
    assert np.mean([result.accuracy for result in results]) == pytest.approx(0.25, abs=0.04)
    assert sum(result.interval[0] <= 0.25 <= result.interval[1] for result in results) >= 36
    assert sum(result.shots_needed(0.9) is None for result in results) >= 36


def test_unequal_shots():
    errors = []
    for seed in range(30):
        population = gaussians(4, 340, seed=seed)
        support = [points[:size] for points, size in zip(population, (2, 4, 12, 40), strict=True)]
        errors.append(forecast(*flat(support)).accuracy - accuracy_of(support, population[:, 40:]))
    assert abs(np.mean(errors)) < 0.04


def test_shots_needed_agrees_with_the_forecast():
    support = gaussians(5, 5, separation=0.5)
    result = forecast(support)
    for target in np.linspace(result.at(1).accuracy + 0.01, result.ceiling - 0.005, 5):
        shots = result.shots_needed(target)
        before, after = (forecast(support, shots=count).accuracy for count in (shots - 1, shots))
        assert before < target <= after
    assert result.shots_needed(0.1) == 1
    assert result.shots_needed(result.ceiling + 0.01) is None
    assert forecast(gaussians(2, 5, separation=99)).shots_needed(1) is None


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e6)])
def test_the_unit_the_origin_and_the_order_do_not_matter(scale, offset):
    support = gaussians(5, 5)
    points, labels = flat(support)
    order = np.random.default_rng(0).permutation(25)
    names = np.array(list("cabed"))[labels[order]].tolist()
    for shots in (None, 20):
        moved = forecast(points[order] * scale + offset, names, shots=shots)
        plain = forecast(support, shots=shots)
        assert (moved.accuracy, *moved.interval) == pytest.approx((plain.accuracy, *plain.interval))


def test_the_result_stands_alone():
    support = torch.randn(3, 4, 8).bfloat16().requires_grad_()
    result, expected = forecast(support), forecast(support.double(), shots=2)
    support.detach().zero_()
    assert pickle.loads(pickle.dumps(result)).at(2) == expected
    assert {type(value) for value in (result.accuracy, *result.interval)} == {float}


def test_a_forecast_pickled_by_the_first_release_still_answers():
    """The file holds that release's `forecast(gaussians(3, 4, separation=1.0))`."""
    stored = pickle.loads(
        (Path(__file__).parents[1] / "stored/released_forecast.pickle").read_bytes()
    )
    fresh = forecast(gaussians(3, 4, separation=1.0))
    for shots in (None, 1, 20, 1000):
        old, new = stored.at(shots), fresh.at(shots)
        assert (old.accuracy, *old.interval) == pytest.approx((new.accuracy, *new.interval))
    assert stored.shots_needed(0.9) == fresh.shots_needed(0.9)


@pytest.mark.parametrize("copies", [1, 5])
def test_one_label_a_class_shows_nothing(copies):
    with pytest.warns(EvidenceWarning, match="no class has two distinct points"):
        result = forecast(gaussians(5, 1).repeat(copies, 1), shots=10)
    assert math.isnan(result.accuracy)
    assert math.isnan(result.ceiling)
    assert result.interval == (0, 1)
    with pytest.warns(EvidenceWarning, match="cannot be forecast"):
        assert result.shots_needed(0.5) is None


def test_a_class_of_one_label_is_named_and_widens_the_interval():
    first, second = gaussians(2, 50, separation=9)
    with pytest.warns(EvidenceWarning, match="class 'rare'"):
        result = forecast([*first, second[0]], ["common"] * 50 + ["rare"])
    assert result.interval[0] < 0.5
    assert result.interval[1] == 1


@pytest.mark.parametrize(("shots", "highest"), [(2, 0.3), (3, 0.75)])
def test_a_handful_of_points_gives_a_wide_interval(shots, highest):
    assert forecast(gaussians(2, shots, separation=99)).interval[0] < highest


def test_degenerate_layouts_give_numbers():
    rng = np.random.default_rng(0)
    crossed = np.array([[[0, 1], [0, -1]], [[5, 1], [5, -1]]])
    for support in [crossed, crossed[[0, 0]], *rng.integers(3, size=(30, 3, 6, 1))]:
        result = forecast_pool(as_pool(*flat(support)), len(support))
        for point in (result, result.at(1), result.at(50)):
            assert 0 <= point.interval[0] <= point.accuracy <= point.interval[1] <= 1


@pytest.mark.parametrize(
    ("support", "options", "message"),
    [
        (np.ones((4, 2)), {}, "with labels"),
        (np.ones((2, 2, 2, 2)), {}, "must have shape"),
        (np.ones((2, 0, 2)), {}, "none of them 0"),
        (np.ones((4, 2)), {"labels": [1, 2]}, "labels has 2 entries"),
        (np.eye(2), {"labels": ["a", "a"]}, "only class 'a'"),
        (np.diag([1, np.inf]), {"labels": [1, 2]}, "support has a NaN or an infinity in row 1"),
        ([[[0], [1]], [[math.nan], [2]]], {}, r"support\[1\] has a NaN or an infinity in row 0"),
        (np.ones((2, 2, 2)), {"shots": 0}, "shots must be at least 1"),
    ],
)
def test_bad_input(support, options, message):
    with pytest.raises(InputError, match=message):
        forecast(support, **options)
