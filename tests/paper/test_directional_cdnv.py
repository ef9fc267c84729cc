"""The directional CDNV bound, against plain loops and against the accuracy that it bounds."""

import itertools

import numpy as np
import pytest
import torch

from wfsl_ext.analysis.baselines import TaskMoments


def cdnv_bound(points, shots):
    points = torch.as_tensor(points)
    return TaskMoments.of(points[..., :1, :], points).directional_cdnv(shots)


def by_loops(classes, k):
    errors = np.zeros(len(classes))
    for i, j in itertools.permutations(range(len(classes)), 2):
        own, rival = (classes[n] - classes[n].mean(0) for n in (i, j))
        line = classes[j].mean(0) - classes[i].mean(0)
        d = np.linalg.norm(line)
        v_i, v_j, m_i, m_j = (
            np.mean(np.linalg.norm(c, axis=1) ** power) for power in (2, 4) for c in (own, rival)
        )
        v, theta = (v_i + v_j) / d**2, (m_i + m_j) / d**4
        terms = 4 / k * (v**2 + v / 4), v / k, (theta + 2 * (k - 1) * v**2) / k**3
        top = 4 * np.var(own @ line / d) / d**2 + np.sqrt(terms).sum() ** 2
        errors[i] += top / (1 + (v_j - v_i) / (k * d**2)) ** 2
    return np.maximum(0, 1 - errors).mean()


def simulated_accuracy(classes, shots, rng, draws=500):
    ways, size, _ = classes.shape
    picks = rng.integers(size, size=(draws, ways, shots))
    protos = classes[np.arange(ways)[:, None], picks].mean(2)
    squares = ((classes[None, :, :, None] - protos[:, None, None]) ** 2).sum(-1)
    is_own = np.eye(ways, dtype=bool)[:, None]
    return (np.where(is_own, squares, 0).sum(-1) < np.where(is_own, np.inf, squares).min(-1)).mean()


@pytest.mark.parametrize("shots", [10, 37])
@pytest.mark.parametrize("width", [4, 20])
def test_it_is_the_formula(shots, width):
    rng = np.random.default_rng(width)
    spreads = rng.uniform(0.2, 2, (3, 4, 1, width))
    tasks = 12 * np.eye(4, width)[:, None] + spreads * rng.normal(size=(3, 4, 9, width))
    expected = [by_loops(classes, shots) for classes in tasks]
    assert min(expected) > 0.1
    assert cdnv_bound(tasks, shots).tolist() == pytest.approx(expected, rel=1e-12)
    assert cdnv_bound(1e-20 * (tasks + 1e6), shots).tolist() == pytest.approx(expected, rel=1e-8)


AWKWARD = {
    "heavy tails": lambda rng: rng.standard_t(1.5, (2, 20, 3)),
    "a rare far point": lambda rng: 8 * (np.arange(20) == 0)[:, None] * np.array([[[1]], [[-1]]]),
    "one wide class": lambda rng: rng.normal(size=(2, 20, 3)) * np.array([[[5]], [[0.01]]]),
    "wide off the axis": lambda rng: rng.normal(size=(2, 20, 3)) * [0.01, 5, 5],
    "two lumps": lambda rng: rng.choice([-2.0, 2.0], (3, 20, 2)),
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("shots", [10, 100])
def test_it_never_exceeds_the_accuracy(kind, shots):
    rng, informative = np.random.default_rng(0), 0
    for gap in np.geomspace(0.1, 100, 25):
        classes = AWKWARD[kind](rng).astype(float)
        classes[..., 0] += gap * np.arange(len(classes))[:, None]
        found = cdnv_bound(classes, shots).item()
        assert 0 <= found <= simulated_accuracy(classes, shots, rng)
        informative += 0.2 < found < 0.99
    assert informative >= 3


def test_it_is_silent_under_ten_shots():
    classes = np.array([[[0.0], [1]], [[9], [10]]])
    assert cdnv_bound(classes, 9) is None
    assert cdnv_bound(classes, 10) > 0.9


@pytest.mark.parametrize(
    "classes",
    [
        np.full((2, 3, 2), 0.1),
        np.array([[[-1.0], [1]], [[-2], [2]]]),
        np.array([[[0.0], [4]], [[1], [5]]]) * 1e-90,
        np.array([[[0.0], [4]], [[1], [5]]]) * 1e90,
    ],
)
def test_equal_means_and_extreme_scales_prove_nothing(classes):
    assert cdnv_bound(classes, 10) == 0
