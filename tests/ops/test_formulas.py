"""The ops against other libraries, and against the formulas written out plainly."""

import itertools

import numpy as np
import pytest
import torch

import wfsl_ext
from problems import METRICS, episode
from truth import moments, plain_bound, plain_paper_bound


def test_radii_are_exact_transport_costs():
    from scipy.spatial.distance import cdist

    ot = pytest.importorskip("ot")
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat([0, 1, 2], [2, 7, 40]))
    support = rng.exponential(size=(len(labels), 11))
    radii = wfsl_ext.radii(support, labels)
    for i in range(3):
        points = support[labels == i]
        center, weights = points.mean(0, keepdims=True), np.full(len(points), 1 / len(points))
        w1 = ot.emd2(np.ones(1), weights, cdist(center, points, "cityblock"))
        w2 = np.sqrt(ot.emd2(np.ones(1), weights, cdist(center, points, "sqeuclidean")))
        found = [radii.w1[i].item(), radii.w2[i].item(), radii.winf[i].item()]
        assert found == pytest.approx([w1, w2, cdist(center, points).max()], rel=1e-12)


@pytest.mark.parametrize("metric", METRICS)
def test_distances_match_scipy(metric):
    from scipy.spatial.distance import cdist

    embeds, protos = np.random.default_rng(0).normal(size=(2, 9, 13))
    expected = cdist(embeds, protos, metric.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(wfsl_ext.distances(embeds, protos, metric), expected, rtol=1e-12)


def test_a_zero_vector_is_at_cosine_distance_one(device):
    rows = torch.tensor([[0.0, 0.0], [3e-30, 4e-30], [-3e30, -4e30]], device=device)
    expected = torch.tensor([[1.0, 1, 1], [1, 0, 2], [1, 2, 0]], device=device)
    torch.testing.assert_close(wfsl_ext.distances(rows, rows, "cosine"), expected)


@pytest.mark.parametrize("scale", [0.1, 1, 100])
def test_log_probabilities_match_scipy(scale):
    from scipy.spatial.distance import cdist
    from scipy.special import log_softmax

    embeds, protos = np.random.default_rng(0).normal(size=(2, 9, 13)) * scale
    expected = log_softmax(-cdist(embeds, protos, "sqeuclidean"), axis=1)
    found = wfsl_ext.log_probabilities(embeds, protos)
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_the_moments_are_exact(k):
    rng = np.random.default_rng(k)
    points, x = rng.exponential(size=(4, 3)), rng.normal(size=3)
    means = np.array(list(itertools.product(points, repeat=k))).mean(1)
    squares, found = ((x - means) ** 2).sum(1), moments(x, points, k)
    quadratic = ((means - points.mean(0)) ** 2).sum(1).var()
    assert [found["mean"], found["var"], found["q"]] == pytest.approx(
        [squares.mean(), squares.var(), quadratic]
    )


@pytest.mark.parametrize("shots", [[1, 1, 1, 1], [2, 9, 30, 200]])
def test_bound_is_the_stated_formula(shots):
    embeds, support = episode(shots=12, queries=40, dtype=torch.float64)
    targets = torch.arange(40) % 4
    radii = wfsl_ext.radii(support)
    found = wfsl_ext.bound(embeds, radii.centers, radii, shots=shots, targets=targets)
    pairs = zip(embeds.numpy(), targets.tolist(), strict=True)
    expected = [plain_bound(x, support.numpy(), shots, j) for x, j in pairs]
    np.testing.assert_allclose(found, expected, atol=1e-11)


def test_the_lowest_index_wins_a_tie(device):
    # The query is midway between the means, and only the tight class can win.
    tight, wide = [[-1, 0.1], [-1, -0.1]], [[1, 2], [1, -2]]
    for classes, is_positive in [([tight, wide], True), ([wide, tight], False)]:
        radii = wfsl_ext.radii(torch.tensor(classes, device=device))
        assert (wfsl_ext.bound([[0, 0]], radii.centers, radii, shots=1) > 0) == is_positive


def test_the_nearest_class_is_the_one_that_distances_names(device):
    _, support = episode((50,), ways=2, width=40, device=device)
    support[:, 1] *= 3
    radii = wfsl_ext.radii(support)
    embeds = radii.centers.mean(-2, keepdim=True) + 1e-7 * torch.randn(50, 9, 40).to(device)
    nearest = wfsl_ext.distances(embeds, radii.centers).argmin(-1)
    assert 0.2 < nearest.float().mean() < 0.8
    expected = wfsl_ext.bound(embeds, radii.centers, radii, targets=nearest)
    assert torch.equal(wfsl_ext.bound(embeds, radii.centers, radii), expected)


@pytest.mark.parametrize("centered", [False, True])
def test_paper_bound_is_the_printed_formula(centered, device):
    embeds, support = episode(queries=30, dtype=torch.float64, device=device)
    radii = wfsl_ext.radii(support)
    protos, w1 = radii.centers.cpu().numpy(), radii.w1.cpu().numpy()
    largest = np.linalg.norm(protos, axis=1).max()
    for sizes, options, constants in [
        (radii, {}, (3, largest, 5)),
        (radii.w1, {}, (1, largest, 5)),
        (radii, {"shots": 5, "support_radius": 0.001, "dim": 60}, (5, 0.001, 60)),
    ]:
        found = wfsl_ext.paper.bound(embeds, radii.centers, sizes, centered=centered, **options)
        with np.errstate(over="ignore"):
            expected = [
                plain_paper_bound(x, protos, w1, *constants, centered) for x in embeds.cpu().numpy()
            ]
        np.testing.assert_allclose(found.cpu(), expected, rtol=1e-9)


@pytest.mark.parametrize(("ways", "infinity"), [(85, -np.inf), (84, np.inf)])
def test_paper_bound_overflows_to_a_signed_infinity(ways, infinity, device):
    arrays = torch.ones(1, 1), torch.ones(ways, 1), torch.ones(ways)
    assert wfsl_ext.paper.bound(*(a.to(device) for a in arrays), dim=60).item() == infinity
    in_float64 = wfsl_ext.paper.bound(*(a.to(device).double() for a in arrays), dim=60)
    assert in_float64.item() == pytest.approx((-60.0) ** ways)
