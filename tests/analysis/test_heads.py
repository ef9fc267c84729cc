"""`evaluate` with a head or unbalanced queries, the episodes that it gives out, and our heads."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import wfsl_ext
from wfsl_ext import InputError, heads
from wfsl_ext.analysis.evaluation import answers, sampling

TASK = {"ways": 4, "shots": 3, "queries": 5, "episodes": 60, "seed": -3}
_random = np.random.default_rng(0)
_positions = _random.permutation(np.arange(9).repeat(np.arange(23, 32)))
NAMES = np.array(list("abcdefghi"))
LABELS = NAMES[_positions]
POINTS = _random.normal(size=(9, 6))[_positions] + _random.normal(size=(len(LABELS), 6))


def evaluate(points=POINTS, **changes):
    return wfsl_ext.evaluate(points, LABELS, **TASK | changes)


def sample(**changes):
    return wfsl_ext.sample_episodes(LABELS, **TASK | changes)


@pytest.fixture(autouse=True)
def _several_batches(monkeypatch):
    monkeypatch.setattr(sampling, "_ROWS_AT_ONCE", 800)
    monkeypatch.setattr(answers, "_VALUES_ON_CPU", 2500)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
@pytest.mark.parametrize("ways", [4, 8])
def test_the_nearest_mean_as_a_head_gives_evaluates_own_figures(ways, dtype, device):
    points = torch.from_numpy(POINTS).to(device, dtype)
    task = {"ways": ways, "episodes": 30}
    usual, found = evaluate(points, **task), evaluate(points, **task, head=heads.nearest_mean)
    assert found.episode_accuracy.tolist() == usual.episode_accuracy.tolist()
    assert found.confusion.tolist() == usual.confusion.tolist()
    for name in "class_accuracy", "class_queries", "class_interval", "episode_interval":
        assert getattr(found, name) == getattr(usual, name)
    assert found.new_class_floor() == usual.new_class_floor()


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_the_nearest_mean_as_a_head_takes_values_whose_squares_do_not_fit(scale):
    points = np.float32(POINTS * scale)
    assert evaluate(points, head=heads.nearest_mean).accuracy == evaluate(points).accuracy


@pytest.mark.parametrize("imbalance", [None, 2, 0.05])
def test_a_loop_over_the_sampled_episodes_gives_evaluates_own_figures(imbalance):
    result = pickle.loads(pickle.dumps(evaluate(imbalance=imbalance)))
    accuracies, confusion = [], np.zeros((9, 9), dtype=int)
    for support, query, targets in zip(*sample(imbalance=imbalance), strict=True):
        assert len({*support.ravel(), *query}) == 4 * (3 + 5)
        classes = _positions[support[:, 0]]
        assert len(set(classes)) == 4
        assert (_positions[support] == classes[:, None]).all()
        assert (_positions[query] == classes[targets]).all()
        given = ((POINTS[query, None] - POINTS[support].mean(1)) ** 2).sum(-1).argmin(1)
        accuracies.append(np.mean(given == targets))
        np.add.at(confusion, (classes[targets], classes[given]), 1)
    assert 0.4 < result.accuracy < 0.95
    assert result.episode_accuracy.tolist() == accuracies
    assert result.confusion.tolist() == confusion.tolist()
    assert result.class_queries == dict(zip(NAMES, confusion.sum(1), strict=True))
    assert list(result.class_accuracy.values()) == list(confusion.diagonal() / confusion.sum(1))


def test_imbalance_keeps_the_shots_and_no_draw_depends_on_the_batches(monkeypatch):
    drawn = sample(imbalance=2)
    np.testing.assert_array_equal(drawn.support, sample().support)
    monkeypatch.setattr(sampling, "_ROWS_AT_ONCE", 1)
    for few, many in zip(sample(imbalance=2, episodes=9), drawn, strict=True):
        np.testing.assert_array_equal(few, many[:9])


@pytest.mark.parametrize("alpha", [1e-320, 0.3, 2, 1e300])
def test_the_shares_are_dirichlet(alpha):
    targets = wfsl_ext.sample_episodes(
        np.arange(3).repeat(46), ways=3, shots=1, episodes=1500, imbalance=alpha
    ).targets
    shares = (targets[..., None] == np.arange(3)).mean(1)
    assert shares.mean(0) == pytest.approx(1 / 3, abs=0.04)
    assert shares.var(0) == pytest.approx(2 / 9 / (3 * alpha + 1), rel=0.12, abs=1e-20)


@pytest.mark.parametrize("call", [evaluate, sample])
def test_the_error_for_small_classes_says_what_would_fit(call):
    with pytest.raises(InputError, match=r"needs 27 points.*class 'a' has 23.*queries=5 would fit"):
        call(queries=6, imbalance=2)
    with pytest.raises(InputError, match="not even queries=1"):
        call(shots=20, imbalance=2)
    for bad in 0, -1, float("nan"), float("inf"):
        with pytest.raises(InputError, match="imbalance must be a finite number above 0"):
            call(imbalance=bad)


def test_a_bad_head_gets_a_clear_error():
    poisoned = torch.from_numpy(POINTS[sample().query[31]])

    def with_a_nan(support, queries):
        scores = heads.cosine(support, queries)
        scores[(queries == poisoned).all(-1).all(-1), 2, 1] = torch.nan
        return scores

    with pytest.raises(InputError, match="with_a_nan has a NaN, for query 2 of episode 31"):
        evaluate(head=with_a_nan)
    with pytest.raises(InputError, match=r"which is \[7, 20, 4\] here, got \[7, 4, 20\]"):
        evaluate(head=lambda *episodes: heads.cosine(*episodes).mT)
    with pytest.raises(InputError, match="is None, but must be scores"):
        evaluate(head=lambda *_: None)
    with pytest.raises(TypeError, match="head must be None or a function"):
        evaluate(head="cosine")


def test_a_head_may_change_its_arguments_and_return_an_array():
    def in_place(support, queries):
        return heads.nearest_mean(support.mul_(2), queries.mul_(2)).numpy()

    points = POINTS.copy()
    assert evaluate(points, head=in_place).accuracy == evaluate().accuracy
    np.testing.assert_array_equal(points, POINTS)


@pytest.mark.parametrize("imbalance", [None, 2])
def test_compare_sets_two_heads_side_by_side(imbalance):
    compare = partial(wfsl_ext.compare, POINTS, POINTS, LABELS, **TASK, imbalance=imbalance)
    alone = [evaluate(head=head, imbalance=imbalance).accuracy for head in (heads.cosine, None)]
    assert alone[0] != alone[1]
    assert list(compare(heads=(heads.cosine, None)).accuracies) == alone
    assert compare(heads=(heads.nearest_mean, None)).episode_interval == (0, 0)
    with pytest.raises(TypeError, match="heads must be a pair"):
        compare(heads=heads.cosine)


def test_the_heads_match_their_definitions():
    drawn = sample(episodes=3)
    support, queries = POINTS[drawn.support], POINTS[drawn.query]
    shots, asked, ways = support[1].reshape(12, 6), queries[1], np.arange(4).repeat(3)
    square, means = shots.var(0).sum(), support[1].mean(1)

    lengths = np.outer(np.linalg.norm(asked, axis=1), np.linalg.norm(means, axis=1))
    np.testing.assert_allclose(heads.cosine(support, queries)[1], asked @ means.T / lengths)

    expected = Ridge(alpha=0.7 * square).fit(shots, np.eye(4)[ways]).predict(asked)
    np.testing.assert_allclose(heads.ridge(support, queries, 0.7)[1], expected)

    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(shots, ways)
    found, expected = heads.shrinkage_lda(support, queries, 0.3)[1], lda.decision_function(asked)
    ratios = np.diff(found) / np.diff(expected)
    assert ratios == pytest.approx(abs(ratios[0, 0]))

    squares = ((asked[:, None] - means) ** 2).sum(-1) / square
    shares = np.exp(-squares / 0.4) / np.exp(-squares / 0.4).sum(1, keepdims=True)
    moved = (3 * means + shares.T @ asked) / (3 + shares.sum(0))[:, None]
    expected = -((asked[:, None] - moved) ** 2).sum(-1) / square
    np.testing.assert_allclose(heads.soft_k_means(support, queries, 1, 0.4)[1], expected)


@pytest.mark.parametrize("head", [heads.ridge, heads.shrinkage_lda, heads.soft_k_means])
def test_the_heads_take_any_scale_one_shot_and_equal_points(head):
    for shots in 1, 3:
        accuracy = evaluate(head=head, shots=shots).accuracy
        assert accuracy > 0.4
        for scale in 2.0**-100, 2.0**100:
            found = evaluate(np.float32(POINTS * scale), head=head, shots=shots)
            assert found.accuracy == pytest.approx(accuracy, abs=0.002)
    assert head(torch.ones(2, 3, 4, 5), torch.ones(2, 6, 5)).isfinite().all()
    with pytest.raises(InputError, match="support must have shape"):
        head(torch.ones(2, 3, 4, 5), torch.ones(2, 6, 4))
