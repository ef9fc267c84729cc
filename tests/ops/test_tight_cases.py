"""Classes on which Cantelli's inequality is nearly an equality, built so that errors add up.

The query is at the origin and belongs to the first class. Each true chance is exact.
"""

import warnings
from fractions import Fraction

import numpy as np
import pytest
import torch

import wfsl_ext
from wfsl_ext.reference.ball_bound import ball_bound as ball_twin
from wfsl_ext.reference.bound import bound as twin

pytestmark = pytest.mark.slow

both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def highest_bound(own, rival, shots, device):
    """Of both forms, their twins and `stability`, and over any leading dimensions."""
    points = torch.cat([own, rival], -2).to(device)
    radii = wfsl_ext.radii(points, np.arange(points.shape[-2]) >= own.shape[-2])
    query = points.new_zeros(1, points.shape[-1])
    counts, targets = torch.full((2,), shots, device=device), torch.zeros(1, device=device).long()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wfsl_ext.NoSpreadWarning)
        found = [
            wfsl_ext.bound(query, radii.centers, sizes, shots=shots, targets=targets)
            for sizes in (radii, radii.w2)
        ]
        if shots <= 5:
            options = {"shots": shots, "targets": targets, "draws": 1000}
            found.append(wfsl_ext.stability(query, radii.centers, radii, **options).lower)
    found.append(twin(query, radii.centers, *radii._points(), counts, targets))
    found.append(ball_twin(query, radii.centers, radii.w2, counts, targets))
    return Fraction(torch.stack(found).max().item())


def square(point):
    return sum(Fraction(value) ** 2 for value in point.tolist())


def just_beyond(values):
    """A class of these values and their neighbours, on the other side of the query."""
    return -torch.stack([values, values.nextafter(2 * values)], -1)[..., None]


@both_types
@pytest.mark.parametrize("copies", [1, 2, 4])
@pytest.mark.parametrize("width", [64, 640, 1600, 4096])
def test_projections_that_cancel(width, copies, dtype, device):
    # <a, c> is 1, then many terms that are each too small to change that, then -1.
    a = torch.full((width,), 1.25 * (torch.finfo(dtype).eps / 8) ** 0.5, dtype=dtype)
    a[0] = a[-1] = 1
    c = torch.cat([a[:-1], -a[-1:]])
    own = torch.stack([c - a, -c - a])
    near, far = map(square, own)
    rival = torch.zeros_like(own)
    rival[:, 1], rival[0, 2] = float(near + (far - near) * Fraction(9, 10)) ** 0.5, 1e-12
    assert all(near < square(point) < far for point in rival)
    assert highest_bound(own.repeat(copies, 1), rival, 1, device) <= Fraction(1, 2)


@both_types
def test_a_sum_over_many_equal_points(dtype, device):
    near, far = torch.rand(12, dtype=dtype), 1.5 + torch.rand(12, dtype=dtype) / 2
    own = torch.stack([near, far], -1).repeat(1, 5000)[..., None]
    rival = -torch.stack([far, far.nextafter(near)], -1)[..., None]
    assert 0.499 < highest_bound(own, rival, 1, device) <= Fraction(1, 2)


@both_types
@pytest.mark.parametrize(("points", "shots", "near"), [(10_000, 5, 0.01), (50_000, 100, 0.03)])
def test_a_first_point_that_is_an_outlier(points, shots, near, dtype, device):
    # The first class wins only when the rival draws that point.
    near = near * (1 + torch.rand(8, dtype=dtype) / 10)
    rival = near[:, None, None].repeat(1, points, 1)
    rival[:, 0, 0] = 1 + torch.rand(8) / 5
    truth = 1 - Fraction(points - 1, points) ** shots
    assert truth * 0.9 < highest_bound(just_beyond(near), rival, shots, device) <= truth


def test_shots_so_many_that_the_mean_must_be_exact(device, request):
    if request.node.callspec.id == "emulated":
        pytest.skip("the emulator takes minutes over a class of this size")
    points, shots = 250_001, 2**31 - 1
    for outlier in (1 + torch.rand(12) / 10).tolist():
        rival = torch.full((points, 1), 1e-3)
        rival[0] = outlier
        values = Fraction(rival[0].item()), Fraction(rival[1].item())
        mean = (values[0] + (points - 1) * values[1]) / points
        variance = (values[0] - values[1]) ** 2 * Fraction(points - 1, points**2 * shots)
        reach = torch.tensor(float(mean) + 2 * float(variance) ** 0.5)
        gap = Fraction(reach.item()) - mean
        # Chebyshev's inequality limits the chance that the rival's mean is the farther.
        assert highest_bound(just_beyond(reach), rival, shots, device) <= variance / gap**2


@pytest.mark.parametrize("points", [100, 1000])
def test_a_sure_loss_where_the_mean_and_the_squares_both_round(points, device):
    # All points of a class are equally far, and the rival's are nearer by a hair.
    epsilon, classes = torch.finfo(torch.float32).eps, torch.zeros(200, 2, 34)
    classes[..., 0] = 1 + 2 / points + epsilon * torch.randint(512, (200, 2))
    classes[..., 1:32] = (torch.tensor([[0.99], [1.01]]) * epsilon / 2).sqrt() / (1 - 2 / points)
    for own, rival in classes:
        lead = float(square(own) - square(rival))
        (rival if lead > 0 else own)[33] = abs(lead) ** 0.5 * (1 - np.sign(lead) * 1e-5)
        assert square(own) > square(rival)
    support = classes[:, :, None].repeat(1, 1, points, 1)
    support[:, :, 0] *= -1
    assert highest_bound(support[:, 0], support[:, 1], 1, device) == 0


@both_types
@pytest.mark.parametrize(
    ("own", "rival"),
    [([-1, -2], [-2, -1]), ([-2, 1, 0], [2, 2, 1]), ([-2, 2], [-2, -1]), ([3, -3, -3], [5, -3, 3])],
    ids=str,
)
def test_subnormal_points(own, rival, dtype, device):
    truth = Fraction(sum(abs(a) < abs(b) for a in own for b in rival), len(own) * len(rival))
    step = torch.finfo(dtype).tiny * torch.finfo(dtype).eps
    classes = (torch.tensor(values, dtype=dtype)[:, None] * step for values in (own, rival))
    assert highest_bound(*classes, 1, device) <= truth


def test_means_and_radii_that_are_subnormal_in_float16(device):
    # Of the classes {35, 30} and {-35, -35, -34}, in units of the least float16.
    protos, radii = torch.tensor([[32.5], [-34.67]]), torch.tensor([2.5, 1])
    arrays = [(array * 2**-24).to(device, torch.half) for array in (protos[:1] * 0, protos, radii)]
    assert wfsl_ext.bound(*arrays) <= 0.5
    assert ball_twin(*arrays) <= 0.5


@both_types
def test_a_rival_that_can_win_leaves_less_than_certainty(dtype, device):
    own = torch.tensor([[1e5 - 1], [1e5 + 1]], dtype=dtype)
    rival = -torch.tensor([[100_000.9], [100_000.91]], dtype=dtype)
    assert highest_bound(own, rival, 2**31 - 1, device) < 1
