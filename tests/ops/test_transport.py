"""Wasserstein distances, against enumeration, a linear program and closed forms."""

import itertools

import numpy as np
import pytest
import torch

import wfsl_ext
from wfsl_ext import InputError, class_distances, set_radii, wasserstein
from wfsl_ext.ops import transport
from wfsl_ext.ops import wasserstein as op

optimize, stats = pytest.importorskip("scipy.optimize"), pytest.importorskip("scipy.stats")
cdist = pytest.importorskip("scipy.spatial.distance").cdist

METRICS = {"manhattan": "cityblock", "euclidean": "euclidean"}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def by_linear_program(a, b, p, cost):
    n, m = len(a), len(b)
    sums = np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))])
    masses = np.r_[np.full(n, 1 / n), np.full(m, 1 / m)]
    costs = cdist(a, b, METRICS[cost]).ravel() ** p
    return optimize.linprog(costs, A_eq=sums, b_eq=masses).fun ** (1 / p)


@pytest.mark.parametrize("cost", METRICS)
@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (1, 6), (6, 1), (7, 7), (5, 20), (13, 8)])
def test_it_solves_the_linear_program(n, m, p, cost):
    a, b = normal(n, 4), normal(m, 4, seed=1)
    value = wasserstein(a, b, p=p, ground_cost=cost)
    assert value.item() == pytest.approx(by_linear_program(a, b, p, cost), rel=1e-8)


@pytest.mark.parametrize(("n", "m"), [(200, 200), (150, 331)])
def test_larger_sets_on_a_line(n, m):
    a, b = normal(n, 1), normal(m, 1, seed=1)
    assert wasserstein(a, b).item() == pytest.approx(stats.wasserstein_distance(a[:, 0], b[:, 0]))


@pytest.mark.parametrize("p", [2, 30, 2000])
@pytest.mark.parametrize("most_pairs", [0, 100], ids=["POT", "kernel"])
def test_far_clusters_and_high_orders_lose_no_precision(p, most_pairs, monkeypatch):
    monkeypatch.setattr(op, "_MOST_PAIRS", most_pairs)
    a, b = normal(4, 2), normal(4, 2, seed=1)
    a[2:] += 1e9
    b[2:] += 1e9
    lengths = cdist(a, b)
    plans = np.array([lengths[range(4), plan] for plan in itertools.permutations(range(4))])
    longest = plans.max(1)
    best = (longest * np.mean((plans / longest[:, None]) ** p, axis=1) ** (1 / p)).min()
    for copies in (1, 3):
        value = wasserstein(a, b.repeat(copies, 0), p=p, ground_cost="euclidean")
        assert value.item() == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("size", [30, 150])
@pytest.mark.parametrize("p", [1, 2])
def test_a_set_against_itself_and_its_translate(size, p):
    """geomloss 24, 29."""
    points, step = torch.randn(size, 3) + 1000, torch.tensor([3.0, 0, -4])
    for cost, norm in [("manhattan", 7), ("euclidean", 5)]:
        assert wasserstein(points, points.flip(0), p=p, ground_cost=cost) == 0
        moved = wasserstein(points, points + step, p=p, ground_cost=cost)
        assert moved.item() == pytest.approx(norm, rel=1e-6)


def test_the_iteration_cap_is_an_error(monkeypatch):
    """POT 24."""
    monkeypatch.setattr(op, "_MOST_ITERATIONS", 5)
    with pytest.raises(InputError, match="stopped before the optimum"):
        wasserstein(normal(300, 4), normal(400, 4))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_any_scale(scale):
    a, b, options = normal(5, 3), normal(8, 3), {"p": 2, "ground_cost": "euclidean"}
    scaled = wasserstein(a * scale, b * scale, **options) / scale
    assert scaled.item() == pytest.approx(wasserstein(a, b, **options).item())


def test_batches_broadcast_and_keep_the_type():
    a, b = torch.randn(2, 1, 4, 3).half(), torch.randn(3, 3, 6, requires_grad=True).mT
    values = wasserstein(a, b)
    assert (values.shape, values.dtype) == ((2, 3), torch.float32)
    for i, j in np.ndindex(2, 3):
        assert values[i, j] == wasserstein(a[i, 0], b[j])
    assert wasserstein(a[:0], b).shape == (0, 3)
    assert wasserstein([[0, 0]], [[1, 2]]).tolist() == 3


def test_set_radii():
    points, labels = normal(12, 3), ["b", "a", "b"] * 4
    measured = wfsl_ext.radii(points, labels)
    around_means = set_radii(measured.centers, ["a", "b"], points, labels)
    torch.testing.assert_close(around_means, measured.w1)

    radii = set_radii(points[:5], labels[:5], points, labels, p=2, ground_cost="euclidean")
    expected = by_linear_program(points[[1, 4]], points[1::3], 2, "euclidean")
    assert radii[0].item() == pytest.approx(expected)
    assert wfsl_ext.paper.bound(points, measured.centers, radii).shape == (12,)
    with pytest.raises(InputError, match="only one has 'a'"):
        set_radii(points[:1], ["b"], points, labels)


def test_class_distances():
    points, labels = normal(14, 3), np.array([7, 42, -1] * 4 + [7, 7])
    classes = [points[labels == label] for label in (-1, 7, 42)]
    expected = [[by_linear_program(a, b, 1, "manhattan") for b in classes] for a in classes]
    np.testing.assert_allclose(class_distances(points, labels), expected, atol=1e-9)


@pytest.mark.parametrize("most_gathered", [20, 10**6])
def test_classes_of_one_size_are_solved_in_batches(most_gathered, monkeypatch):
    monkeypatch.setattr(transport, "_MOST_GATHERED", most_gathered)
    labels = np.random.default_rng(0).permutation(np.repeat(range(7), [3, 2, 3, 3, 1, 3, 2]))
    points, support, shot_labels = normal(17, 3), normal(10, 3), np.arange(10) % 7
    classes = [points[labels == label] for label in range(7)]
    expected = [[wasserstein(a, b).item() for b in classes] for a in classes]
    np.testing.assert_allclose(class_distances(points, labels), expected, rtol=1e-14)
    expected = [wasserstein(support[shot_labels == i], classes[i]).item() for i in range(7)]
    np.testing.assert_allclose(set_radii(support, shot_labels, points, labels), expected, 1e-14)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": np.ones(3)}, "a must have shape"),
        ({"b": np.ones((0, 3))}, "b must have shape"),
        ({"b": np.ones((2, 4))}, "b has width 4, but a has width 3"),
        ({"a": np.ones((2, 1, 3)), "b": np.ones((3, 1, 3))}, "do not broadcast"),
        ({"b": np.diag([1, 1, np.nan])[None]}, r"b\[0\] has a NaN or an infinity in row 2"),
        ({"a": torch.eye(3), "b": torch.eye(3).log()}, "b has a NaN or an infinity in row 0"),
        ({"a": np.ones((0, 2, 3)), "b": np.diag([1, np.inf, 1])}, "b has a NaN .* in row 1"),
        ({"a": np.full((300, 3), np.inf), "b": np.ones((300, 3))}, "a has a NaN .* in row 0"),
        ({"a": torch.ones(0, 3), "b": torch.eye(3)}, "a must have shape"),
        ({"p": 0.5}, "p must be finite and at least 1"),
        ({"p": np.inf}, "p must be finite"),
        ({"ground_cost": "sqeuclidean"}, "ground_cost must be"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(InputError, match=message):
        wasserstein(**{"a": np.eye(3), "b": np.eye(3), **changes})
