"""The floor for classes never seen, against its formula and against known populations."""

import dataclasses
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special, stats

from wfsl_ext import InputError, evaluate
from wfsl_ext._core.tail_bounds import binomial_hinge

RELEASED = pickle.loads((Path(__file__).parents[1] / "stored" / "evidence-v1.pickle").read_bytes())


def tail(mean, terms, chance):
    """Tries every t, and sums the binomial term by term."""
    counts = np.arange(terms + 1)
    below = counts < mean * terms
    at_least = stats.binom.pmf(counts, terms, chance)[::-1].cumsum()
    hinges = np.append(at_least.cumsum()[::-1][1:], 0)
    return (hinges[below] / (mean * terms - counts[below])).min()


def by_definition(mean, terms, risk):
    return mean and optimize.brentq(lambda p: tail(mean, terms, p) - risk, 0, mean, xtol=1e-14)


def measured(accuracy, classes, ways, episodes):
    drawn = np.broadcast_to(np.arange(ways), (episodes, ways))
    changes = {"accuracy": accuracy, "classes": np.arange(classes), "_drawn": drawn}
    return dataclasses.replace(RELEASED["evaluation"], **changes)


def test_the_check_values():
    assert binomial_hinge(1, 59, 0.05) == pytest.approx(0.950492, abs=1e-6)
    assert binomial_hinge(0.9, 100, 0.05) == pytest.approx(0.825704, abs=1e-6)
    assert measured(0.95, 77, 5, 10_000).new_class_floor() == pytest.approx(0.717085, abs=1e-6)
    assert measured(0.99, 423, 5, 10_000).new_class_floor() == pytest.approx(0.939837, abs=1e-6)


@pytest.mark.parametrize("confidence", [0.1, 0.95, 1 - 1e-9])
@pytest.mark.parametrize(
    ("classes", "ways", "episodes"),
    [(5, 5, 1), (5, 5, 300), (9, 5, 7), (77, 5, 2000), (999, 2, 50)],
)
def test_it_is_the_formula_rounded_down(classes, ways, episodes, confidence):
    risk = 1 - confidence
    for accuracy in (0, 0.003, 0.5, 0.9, 0.9999, 1):
        on_pool = by_definition(accuracy, episodes, risk / 10)
        expected = by_definition(on_pool, classes // ways, 0.9 * risk)
        floor = measured(accuracy, classes, ways, episodes).new_class_floor(confidence)
        assert type(floor) is float
        assert max(0, expected - 1e-8) <= floor <= expected


def test_a_million_episodes():
    lower = binomial_hinge(0.9, 10**6, 0.005)
    assert tail(0.9, 10**6, lower) <= 0.005 <= tail(0.9, 10**6, lower + 1e-8)


@pytest.mark.parametrize(("classes", "ways"), [(5, 5), (20, 2), (23, 5), (200, 5)])
def test_it_holds_when_one_bad_class_ruins_a_task(classes, ways):
    """The pool's accuracy then hangs on its count of bad classes, whose law is known exactly."""
    bad = np.arange(classes + 1)
    on_pool = special.comb(classes - bad, ways) / math.comb(classes, ways)
    floors = np.array([binomial_hinge(mean, classes // ways, 0.05) for mean in on_pool])
    for share in np.linspace(0, 1, 201):
        is_false = floors > (1 - share) ** ways
        assert stats.binom.pmf(bad, classes, share)[is_false].sum() <= 0.05


def test_it_holds_for_pools_drawn_from_a_population():
    rng = np.random.default_rng(0)

    def drawn(classes, episodes):
        labels = np.arange(classes).repeat(4)
        spreads = rng.choice([0.05, 5], p=[0.8, 0.2], size=(classes, 1))[labels]
        points = rng.normal(size=(classes, 6))[labels] + spreads * rng.normal(size=(len(labels), 6))
        return evaluate(points, labels, ways=2, shots=2, queries=2, episodes=episodes)

    truth = drawn(20_000, 50_000).accuracy
    results = [drawn(60, 500) for _ in range(100)]
    floors = np.array([result.new_class_floor(0.8) for result in results])
    assert np.mean(floors > truth) <= 0.2
    assert floors.mean() > truth - 0.2
    # The episodes' own interval misses far more often, so the test could tell.
    assert np.mean([result.episode_interval[0] > truth for result in results]) > 0.2


@pytest.mark.parametrize(
    ("name", "floor"),
    [("omniglot-conv4", 0.95), ("banking77-minilm", 0.75), ("cifarfs-dinov2", 0.42)],
)
@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")  # Banking77 repeats one row.
def test_on_real_pools(name, floor, pool_named):
    result = evaluate(*pool_named(name))
    print(f"{name}: accuracy {result.accuracy:.3f}, floor {result.new_class_floor():.3f}")
    assert result.new_class_floor() == pytest.approx(floor, abs=0.01)


def test_an_evaluation_pickled_by_the_first_release():
    result = RELEASED["evaluation"]
    expected = by_definition(by_definition(result.accuracy, 40, 0.005), 6, 0.045)
    assert result.new_class_floor() == pytest.approx(expected)


@pytest.mark.parametrize("confidence", [0, 1, 95, math.nan, "high", True])
def test_a_bad_confidence(confidence):
    with pytest.raises((InputError, TypeError), match="confidence must be"):
        RELEASED["evaluation"].new_class_floor(confidence)
