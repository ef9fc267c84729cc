"""The paper's other formulas, and the earlier bounds that it is compared with."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.stats import entropy, wasserstein_distance

import wfsl_ext
from truth import exact_probability, plain_pairwise_bound
from wfsl_ext import InputError, paper
from wfsl_ext.analysis.baselines import TaskMoments, vc_gap


def test_eq_10():
    expected = math.sqrt((3 * (math.log(4000 / 3) + 1) + math.log(400)) / 2000)
    assert paper.vc_deviation(1000, 3, delta=0.01).item() == pytest.approx(expected)
    assert paper.vc_deviation([1, 2, 3, 4, 5, 6], 60).isnan().tolist() == [True] * 5 + [False]
    assert vc_gap(1000, 3) == pytest.approx(paper.vc_deviation(1000, 3).item())
    # Undefined; below 1 but with 4k < D; and at least 1.
    assert [vc_gap(5, 60), vc_gap(6, 60), vc_gap(5, 3)] == [None] * 3


def test_lemma_1():
    assert paper.variance([1.0, 2.0], 4, 0.5).tolist() == [3.75, 6.25]
    assert paper.variance(torch.ones(2), 1, 0).dtype == torch.float32


def test_total_variation_is_the_largest_difference_on_an_event():
    nu, mu = np.random.default_rng(0).dirichlet(np.ones(6), size=(2, 4))
    events = np.array(list(itertools.product([0, 1], repeat=6)))
    assert paper.total_variation(nu, mu).numpy() == pytest.approx((events @ (nu - mu).T).max(0))


def test_kl_divergence():
    nu, mu = np.random.default_rng(0).dirichlet(np.ones(6), size=(2, 4))
    assert paper.kl_divergence(nu, mu).numpy() == pytest.approx(entropy(nu, mu, axis=1))
    printed = paper.kl_divergence(nu, mu, as_printed=True)
    assert printed.numpy() == pytest.approx(-entropy(mu, nu, axis=1))
    assert paper.kl_divergence([1, 0, 0], [0.5, 0.5, 0]).item() == pytest.approx(math.log(2))
    assert paper.kl_divergence([0.5, 0.5], [1, 0]).item() == math.inf


def test_the_wasserstein_distance_can_exceed_the_root_of_kl():
    far = wfsl_ext.wasserstein([[0], [100]], [[0], [0], [0], [100]])
    assert far > 60 * paper.kl_divergence([0.5, 0.5], [0.75, 0.25]).sqrt()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_class_is_in_the_ball_of_its_own_radius(dtype):
    support = torch.randn(30, 7, 64, dtype=dtype)
    radii = wfsl_ext.radii(support)
    centers = radii.centers[:, None]
    assert paper.in_ball(support, centers, radii.w1).all()
    assert paper.in_ball(support, centers, radii.w2, p=2, ground_cost="euclidean").all()
    assert not paper.in_ball(support, centers, radii.w1 * 0.9999).any()


def test_a_ball_around_a_set():
    a, b = np.split(np.random.default_rng(0).normal(size=(11, 1)), [4])
    distance = wasserstein_distance(a[:, 0], b[:, 0])
    assert paper.in_ball(a, b, [0.99 * distance, 1.01 * distance]).tolist() == [False, True]


@pytest.mark.parametrize("shots", [1, 3])
def test_the_pairwise_bound(shots):
    rng = np.random.default_rng(shots)
    centers = 6 * np.eye(3)[:, None]
    queries, points = (centers + rng.normal(size=(2, 3, count, 3)) for count in (2, 4))
    found = TaskMoments.of(torch.tensor(queries), torch.tensor(points)).pairwise(shots)
    for value, asked, classes in zip(found.tolist(), queries, points, strict=True):
        assert value == pytest.approx(plain_pairwise_bound(asked, classes, shots))
        chances = [
            exact_probability(x, classes, [shots] * 3, j) for j in range(3) for x in asked[j]
        ]
        assert 0.3 < value <= np.mean(chances)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: paper.vc_deviation(0, 3), "shots must be at least 1"),
        (lambda: paper.vc_deviation(5, 3, delta=0), "delta must be above 0"),
        (lambda: paper.variance([-1.0], 1, 1), "radii must be at least 0"),
        (lambda: paper.variance([1, 2], [1, 2, 3], 1), "do not broadcast"),
        (lambda: paper.total_variation([0.5, 0.6], [1, 0]), "nu must sum to 1, got 1.1"),
        (lambda: paper.kl_divergence([1, 0], [2, -1]), "mu must be at least 0"),
        (lambda: paper.kl_divergence([1], [0.5, 0.5]), "the same outcomes"),
        (lambda: paper.in_ball([[0]], [[1]], -1), "radius must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
