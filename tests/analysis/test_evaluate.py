import itertools

import numpy as np
import pytest
import torch
from scipy import stats

import wfsl_ext
from few_shot import gaussian_pool
from wfsl_ext import InputError
from wfsl_ext.analysis import evaluation
from wfsl_ext.analysis.evaluation.intervals import class_interval
from wfsl_ext.reference.episodes import sample

pytestmark = pytest.mark.slow


def test_draws_are_distinct_and_uniform():
    classes, places = sample(np.array([0, 4, 8, 12, 16]), 3, 4, 0, 0, 24_000)
    for draws, length in [(classes, 3), (places[:, 1] % 4, 4)]:
        orders, counts = np.unique(draws, axis=0, return_counts=True)
        assert orders.tolist() == [list(p) for p in itertools.permutations(range(4), length)]
        assert stats.chisquare(counts).pvalue > 1e-3


def test_accuracy_matches_enumeration():
    points, labels = gaussian_pool([3, 4], width=2, separation=0.7)
    a, b = points[labels == 0], points[labels == 1]
    right = [
        np.linalg.norm(query - own) < np.linalg.norm(query - rival)
        for (a_shot, a_query), (b_shot, b_query) in itertools.product(
            itertools.permutations(a, 2), itertools.permutations(b, 2)
        )
        for query, own, rival in [(a_query, a_shot, b_shot), (b_query, b_shot, a_shot)]
    ]
    result = wfsl_ext.evaluate(points, labels, ways=2, shots=1, queries=1, episodes=200_000)
    assert 0.5 < np.mean(right) < 0.95
    assert result.accuracy == pytest.approx(np.mean(right), abs=0.003)
    assert result.class_interval is None


@pytest.mark.parametrize("scale", [1, 0], ids=["noise", "constant"])
@pytest.mark.filterwarnings("ignore:Duplicate rows:wfsl_ext.EvidenceWarning")
def test_no_signal_scores_chance(scale, device):
    # Classes of exactly shots + queries points: one used as both would lift the score.
    noise = torch.randn(400 * 4, 200).to(device) * scale
    result = wfsl_ext.evaluate(noise, np.arange(1600) // 4, ways=5, shots=2, queries=2)
    assert result.accuracy == pytest.approx(0.2, abs=0.015)


def test_a_seed_fixes_the_episodes(set_threads, monkeypatch):
    def run(seed=3):
        return wfsl_ext.evaluate(*gaussian_pool([25] * 9), episodes=700, seed=seed).episode_accuracy

    expected = run()
    assert not np.array_equal(run(2**64 - 1), expected)
    monkeypatch.setattr(evaluation.answers, "_WORK_PER_CALL", 1e6)
    for count in (1, 3):
        set_threads(count)
        assert np.array_equal(run(), expected)


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_the_unit_does_not_matter(scale):
    points, labels = gaussian_pool([20] * 6)
    results = [
        wfsl_ext.evaluate((points * unit).astype(np.float32), labels, episodes=50)
        for unit in (1, scale)
    ]
    assert results[0].accuracy == results[1].accuracy


def test_one_huge_value_spoils_only_its_own_episodes():
    points, labels = gaussian_pool([30] * 4, separation=10)
    points[0, 0] = 9.97e36
    narrow, wide = (wfsl_ext.evaluate(points.astype(t), labels, ways=4).accuracy for t in "fd")
    assert narrow == wide > 0.9


def test_results_are_in_the_users_labels():
    points, positions = gaussian_pool([20] * 4, separation=30)
    points[positions == 3] = points[positions == 1][::-1] + 0.1
    result = wfsl_ext.evaluate(points, np.array(["z", "b", "y", "a"])[positions], ways=3)
    assert result.classes.tolist() == list(result.class_accuracy) == ["a", "b", "y", "z"]
    assert result.class_accuracy["y"] == result.class_accuracy["z"] == 1
    assert result.confusion.sum(1).tolist() == list(result.class_queries.values())
    assert result.confusion.trace() / (10_000 * 3 * 15) == pytest.approx(result.accuracy)
    assert result.class_accuracy["a"] == result.confusion[0, 0] / result.confusion[0].sum() < 0.9
    assert sorted(result.most_confused()) == [
        ("a", "b", result.confusion[0, 1]),
        ("b", "a", result.confusion[1, 0]),
    ]
    half_width = 1.96 * result.episode_accuracy.std(ddof=1) / 100
    expected = result.accuracy - half_width, result.accuracy + half_width
    assert result.episode_interval == pytest.approx(expected)


def test_the_class_interval_is_the_stated_jackknife():
    rng = np.random.default_rng(0)
    drawn = np.array([rng.permutation(8)[:3] for _ in range(500)])
    accuracies = rng.binomial(45, 0.6 + 0.04 * drawn.min(1)) / 45
    means = np.array([accuracies[(drawn != c).all(1)].mean() for c in range(8)])
    logits = np.log(means / (1 - means))
    half_width = stats.t.ppf(0.975, 7) * np.sqrt(7 / 8 * ((logits - logits.mean()) ** 2).sum())
    expected = stats.logistic.cdf(
        stats.logistic.ppf(accuracies.mean()) + np.array([-1, 1]) * half_width
    )
    assert class_interval(accuracies, drawn, 8, 45) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["synthetic", "omniglot-conv4", "banking77-minilm"])
@pytest.mark.filterwarnings("ignore:Duplicate rows:wfsl_ext.EvidenceWarning")
def test_the_class_interval_covers_the_larger_pool(name, pool_named):
    points, labels = gaussian_pool([30] * 500) if name == "synthetic" else pool_named(name)
    points = points.astype(np.float32)
    truth = wfsl_ext.evaluate(points, labels, shots=1, episodes=40_000).accuracy
    rng, by_class, by_episode = np.random.default_rng(0), [], []
    for seed in range(200):
        rows = np.isin(labels, rng.choice(np.unique(labels), 20, replace=False))
        result = wfsl_ext.evaluate(points[rows], labels[rows], shots=1, episodes=2000, seed=seed)
        by_class.append(result.class_interval[0] <= truth <= result.class_interval[1])
        by_episode.append(result.episode_interval[0] <= truth <= result.episode_interval[1])
    print(f"{name}: class {np.mean(by_class):.3f}, episode {np.mean(by_episode):.3f}")
    assert np.mean(by_class) >= 0.9
    assert np.mean(by_episode) < 0.5


def test_intervals_admit_what_cannot_be_known():
    points, labels = gaussian_pool([20] * 20, separation=100)
    single = wfsl_ext.evaluate(points, labels, episodes=1)
    assert single.episode_interval == single.class_interval == (0, 1)
    assert np.isnan(list(single.class_accuracy.values())).sum() == 15
    perfect = wfsl_ext.evaluate(points, labels, episodes=500)
    assert perfect.class_interval == pytest.approx((stats.beta.ppf(0.025, 20, 1), 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ways": 2}, r"needs 20 points \(shots=5 plus queries=15\), but class 'rare' has 3"),
        ({"ways": 3}, "ways is 3, but labels has only 2 classes"),
        ({"ways": 1}, "ways must be at least 2"),
        ({"shots": 0}, "shots must be at least 1"),
        ({"queries": -1}, "queries must be at least 1"),
        ({"episodes": 0}, "episodes must be at least 1"),
    ],
)
def test_an_impossible_task_is_named(options, message):
    with pytest.raises(InputError, match=message):
        wfsl_ext.evaluate(torch.randn(23, 4), ["common"] * 20 + ["rare"] * 3, **options)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_row_is_named(value):
    points, labels = gaussian_pool([20] * 5)
    points[37, 2] = value
    with pytest.raises(InputError, match="NaN or an infinity in row 37"):
        wfsl_ext.evaluate(points, labels)
