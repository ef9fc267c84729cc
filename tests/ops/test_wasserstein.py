"""The transport kernels against POT and enumeration, their plans, and the gradient."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from wfsl_ext import InputError, class_distances, set_radii, wasserstein
from wfsl_ext.ops import transport
from wfsl_ext.ops import wasserstein as op
from wfsl_ext.reference.distances import distances
from wfsl_ext.reference.wasserstein import wasserstein as twin

pytestmark = pytest.mark.slow

COSTS = [(1, "manhattan"), (1, "euclidean"), (2, "manhattan"), (2, "euclidean"), (3.5, "euclidean")]
every_cost = pytest.mark.parametrize(("p", "cost"), COSTS)


def sets(episodes, n, m, width=3, device="cpu"):
    return [torch.randn(episodes, count, width, dtype=torch.float64).to(device) for count in (n, m)]


def awkward_sets(n, m):
    """Gaussian points, a lattice, repeated points, one point, a sorted line, and far-apart sets."""
    a, b = sets(6, n, m)
    a[1], b[1] = a[1].round(), b[1].round()
    a[2], b[2] = a[2, torch.arange(n) % 2], a[2, torch.arange(m) % min(n, 3)]
    a[3], b[3] = 1, 1
    a[4], b[4] = a[4, :, :1].sort(0).values, b[4, :, :1].sort(0).values
    b[5] += 1000
    return a, b


def by_emd2(a, b, p, cost):
    ot = pytest.importorskip("ot")
    tables = distances(a, b, cost).numpy() ** p
    return torch.tensor([ot.emd2([], [], table) ** (1 / p) for table in tables], dtype=a.dtype)


def with_plan(a, b, p, cost):
    return [found.cpu() for found in torch.ops.wfsl_ext.wasserstein(a, b, p, cost, True)]


def assert_optimal(a, b, p, cost, device):
    expected = by_emd2(a, b, p, cost)
    found = wasserstein(a.to(device), b.to(device), p=p, ground_cost=cost)
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-9, atol=0)

    found, plan = with_plan(a.to(device), b.to(device), p, cost)
    units = math.lcm(*plan.shape[1:])
    assert plan.min() >= 0
    assert (plan.sum(2) == units // a.shape[1]).all()
    assert (plan.sum(1) == units // b.shape[1]).all()
    of_plan = ((plan * distances(a, b, cost) ** p).sum((1, 2)) / units) ** (1 / p)
    torch.testing.assert_close([found, of_plan], [expected, expected], rtol=1e-9, atol=0)


@every_cost
def test_small_sets_agree_with_emd2(p, cost, device):
    for n, m in [(2, 1), (2, 2), (5, 5), (8, 8), (9, 9), (5, 15), (12, 8), (7, 10)]:
        assert_optimal(*awkward_sets(n, m), p, cost, device)


@pytest.mark.parametrize(("n", "m"), [(64, 64), (33, 34), (3, 130), (90, 72)])
def test_larger_sets_agree_with_emd2(n, m, device):
    a, b = awkward_sets(n, m)
    assert_optimal(a[:3], b[:3], 1, "manhattan", device)


@every_cost
def test_the_twin_agrees_with_emd2(p, cost):
    for n, m in [(5, 5), (4, 12), (10, 7)]:
        a, b = awkward_sets(n, m)
        found = twin(a, b, p, cost, False)[0]
        torch.testing.assert_close(found, by_emd2(a, b, p, cost), rtol=1e-9, atol=0)


@pytest.mark.parametrize("p", [1, 2, 30, 2000, 1e300])
def test_costs_of_huge_range_at_any_scale(p, device):
    a, b = sets(1, 5, 5, 2)
    for points in (a, b):
        points[:, :2] *= 1e-30
        points[:, 2:] = torch.tensor([[1e-9, 0], [1, 0], [0, 1e40]], dtype=torch.float64)
    lengths = distances(a, b, "euclidean")[0].numpy()
    plans = np.array([lengths[range(5), plan] for plan in itertools.permutations(range(5))])
    longest = plans.max(1)
    best = (longest * np.mean((plans / longest[:, None]) ** p, axis=1) ** (1 / p)).min()
    scales = torch.tensor([2.0**-700, 1, 2.0**700], dtype=torch.float64)
    for copies in (1, 2):
        scaled = [(x * scales[:, None, None]).to(device) for x in (a, b.repeat(1, copies, 1))]
        found = wasserstein(*scaled, p=p, ground_cost="euclidean").cpu() / scales
        assert found.tolist() == pytest.approx([best] * 3, rel=1e-12, abs=0)


@pytest.mark.parametrize("cost", ["manhattan", "euclidean"])
@pytest.mark.parametrize(("n", "m"), [(4, 4), (4, 7)])
def test_points_that_are_not_finite_spoil_only_their_own_problem(n, m, cost, device):
    a, b = sets(5, n, m, device=device)
    clean = wasserstein(a, b, ground_cost=cost)
    a[0, 1, 2], b[1, 3, 0], a[2, 0, 0], b[2, 0, 0], b[3] = np.nan, -np.inf, np.inf, np.inf, np.nan
    for wants_plan in (False, True):
        found, plan = torch.ops.wfsl_ext.wasserstein(a, b, 1, cost, wants_plan)
        assert found.isnan().tolist() == [True, True, True, True, False]
        assert found[4].item() == pytest.approx(clean[4].item(), rel=1e-14)
        assert not plan[:4].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_narrow_and_strided_points_are_measured_in_float64(dtype, device):
    for n, m, width in [(3, 3, 1), (5, 5, 64), (6, 9, 37), (41, 11, 700)]:
        a, b = (points.to(dtype) for points in sets(2, n, m, width))
        expected = wasserstein(a.double(), b[0].double()).float()
        for layout in (torch.clone, lambda points: points.mT.contiguous().mT):
            found = wasserstein(layout(a.to(device)), layout(b[0].to(device)))
            assert torch.equal(found.cpu(), expected)


@pytest.mark.parametrize("cost", ["manhattan", "euclidean"])
def test_wide_float32_points_that_nearly_cancel(cost, device):
    a, b = (points.float() for points in sets(7, 12, 12, 150))
    b[1], b[2] = a[1].flip(0), a[2]
    b[2, 0, 0] = a[2, 0, 0].nextafter(a.new_tensor(9))
    a[3], b[3] = a[3] + 1e6, b[3] + 1e6
    a[4, :, 0] = b[4, :, 0] = 1e30
    a[5, 3, 70], b[6, 11, 149] = np.nan, np.inf
    found = torch.ops.wfsl_ext.wasserstein(a.to(device), b.to(device), 1, cost, False)[0].cpu()
    expected = by_emd2(a[:5].double(), b[:5].double(), 1, cost)
    torch.testing.assert_close(found[:5].double(), expected, rtol=2**-24, atol=0)
    assert found[5:].isnan().all()


def test_a_batch_larger_than_the_working_memory(device):
    a, b = sets(45, 2, 200, 1)
    found = wasserstein(*(torch.cat([x, 0 * x], -1).to(device) for x in (a, b)))
    on_a_line = (a.repeat(1, 100, 1).sort(1).values - b.sort(1).values).abs().mean((1, 2))
    torch.testing.assert_close(found.cpu(), on_a_line, rtol=1e-12, atol=0)


@pytest.mark.parametrize(("n", "m"), [(5, 5), (6, 20)])
def test_neither_threads_nor_the_batch_change_a_bit(n, m, set_threads):
    a, b = (points.round() for points in sets(301, n, m, 30))
    alone = torch.stack([wasserstein(x, y, p=2) for x, y in zip(a, b, strict=True)])
    for count in (1, 2, 5):
        set_threads(count)
        assert torch.equal(wasserstein(a, b, p=2), alone)


def differentiable(p, cost):
    return lambda a, b: wasserstein(a, b, p=p, ground_cost=cost)


def gradients(function, *arrays):
    leaves = [points.clone().requires_grad_() for points in arrays]
    return torch.autograd.grad(function(*leaves).sum(), leaves)


@every_cost
def test_first_and_second_derivatives(p, cost):
    a, b = sets(2, 3, 4, 5)
    leaves = a.requires_grad_(), b[0].requires_grad_()
    assert wasserstein(*leaves, differentiable=True).requires_grad
    assert not wasserstein(*leaves, differentiable=False).requires_grad
    assert gradcheck(differentiable(p, cost), leaves)
    assert gradgradcheck(differentiable(p, cost), leaves, fast_mode=True)


@every_cost
def test_every_way_gives_the_same_gradient(p, cost, device, monkeypatch):
    (a, b), function = sets(2, 4, 6, 20), differentiable(p, cost)
    expected = gradients(lambda x, y: twin(x, y, p, cost, False)[0], a, b)
    ways = [
        gradients(function, a.to(device), b.to(device)),
        gradients(function, a * 1e200, b * 1e200),
        gradients(lambda x, y: torch.ops.wfsl_ext.wasserstein(x, y, p, cost, False)[0], a, b),
        torch.func.grad(lambda x, y: function(x, y).sum(), (0, 1))(a, b),
    ]
    monkeypatch.setattr(op, "_MOST_PAIRS", 0)
    pytest.importorskip("ot")
    for found in [*ways, gradients(function, a, b)]:
        torch.testing.assert_close(found, expected, check_device=False)


@every_cost
@pytest.mark.parametrize("most_pairs", [0, 100], ids=["POT", "kernel"])
def test_gradients_at_zero_distance_and_at_ties(p, cost, most_pairs, monkeypatch):
    pytest.importorskip("ot")
    monkeypatch.setattr(op, "_MOST_PAIRS", most_pairs)
    a, b = (points.float() for points in awkward_sets(4, 8))
    b[0] = a[0].repeat(2, 1)
    for found in gradients(differentiable(p, cost), a, b):
        assert found.isfinite().all()
        assert found.flatten(1).any(1).tolist() == [False, True, True, False, True, True]


def test_it_trains_inside_a_compiled_graph():
    torch.compiler.reset()
    function, arrays = differentiable(2, "euclidean"), sets(2, 3, 5)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(gradients(compiled, *arrays), gradients(function, *arrays))


@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_points_on_a_line_agree_with_emd2(p, device):
    for n, m in [(1, 4), (5, 5), (12, 8), (7, 10), (33, 34)]:
        assert_optimal(*(points[..., :1] for points in awkward_sets(n, m)), p, "manhattan", device)


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize(("n", "m"), [(127, 128), (90, 60)])
def test_a_long_line_has_the_value_and_gradient_that_it_has_in_a_plane(n, m, p):
    (a, b), function = sets(2, n, m, 1), differentiable(p, "euclidean")

    def in_a_plane(*lines):
        return function(*(torch.cat([x, 0 * x], -1) for x in lines))

    for x in (a, a.clone().requires_grad_()):
        torch.testing.assert_close(function(x, b[0]), in_a_plane(a, b[0]), rtol=1e-12, atol=0)
    found = gradients(function, a, b)
    torch.testing.assert_close(torch.func.grad(lambda x: function(x, b).sum())(a), found[0])
    torch.testing.assert_close(found, gradients(in_a_plane, a, b))


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("p", [1, 2, 1e300])
def test_a_line_of_any_length_at_any_scale(p, requires_grad):
    a = torch.randperm(60_000).double()[:, None].requires_grad_(requires_grad)
    b = a.detach().repeat(2, 1) + 3
    for unit in (2.0**-1070, 1, 2.0**1000):
        assert wasserstein(a * unit, b * unit, p=p).item() == pytest.approx(3 * unit, 1e-14, 0)
    b[5] = np.inf
    with pytest.raises(InputError, match="b has"):
        wasserstein(a, b, p=p)


def test_many_points_of_both_signs_and_every_size_move_in_order():
    a, b = (
        points[0] * 10.0 ** torch.randint(-30, 4, (3000, 1)) for points in sets(1, 3000, 3000, 1)
    )
    a[0] = -0.0
    plan = with_plan(a, b, 2, "euclidean")[1]
    assert torch.equal(plan.argmax(1)[a[:, 0].argsort()], b[:, 0].argsort())


def test_a_move_on_a_line_that_is_longer_than_any_float():
    assert wasserstein([[-1e308]], [[-1e308], [1e308]]) == 1e308


LABELS = list("abcabcabcaddd")
BY_CLASS = {
    "class_distances": lambda x, **options: class_distances(x, LABELS, **options),
    "set_radii": lambda x, **options: set_radii(
        x[5:11].flip(1), LABELS[5:11], x, LABELS, **options
    ),
}


@every_cost
@pytest.mark.parametrize("name", BY_CLASS)
def test_gradients_by_class(name, p, cost, device, monkeypatch):
    monkeypatch.setattr(transport, "_MOST_GATHERED", 30)
    points = sets(1, len(LABELS), 1, device=device)[0][0].requires_grad_()
    function = partial(BY_CLASS[name], p=p, ground_cost=cost)
    assert gradcheck(function, points, fast_mode=True, check_forward_ad=True)


@pytest.mark.parametrize("name", BY_CLASS)
def test_every_way_gives_the_same_gradient_by_class(name, monkeypatch):
    function, batch = partial(BY_CLASS[name], p=2), sets(2, len(LABELS), 1)[0]
    expected = torch.stack([gradients(function, points)[0] for points in batch])

    def total(points):
        return function(points).sum()

    for derivative in (torch.func.grad, torch.func.jacfwd):
        torch.testing.assert_close(torch.vmap(derivative(total))(batch), expected)
    torch.compiler.reset()
    compiled = torch.compile(total, backend="aot_eager")
    torch.testing.assert_close(gradients(compiled, batch[0])[0], expected[0])
    pytest.importorskip("ot")
    monkeypatch.setattr(op, "_MOST_PAIRS", 0)
    torch.testing.assert_close(gradients(function, batch[0])[0], expected[0])


@every_cost
def test_gradients_by_class_are_zero_at_zero_distance(p, cost, device):
    points, options = torch.randn(3, 4).repeat(2, 1).to(device), {"p": p, "ground_cost": cost}
    labels = [0, 0, 0, 1, 1, 1]
    for function in (
        lambda x: class_distances(x, labels, **options),
        lambda x: class_distances(x, [0] * 6, **options),
        lambda x: set_radii(x, labels, x, labels, **options),
    ):
        assert not gradients(function, points)[0].any()


def test_vmap_gives_the_batch_and_nan_for_a_bad_set(device):
    a, b = sets(3, 4, 6, device=device)
    found = torch.vmap(wasserstein, (1, None))(a.transpose(0, 1), b)
    torch.testing.assert_close(found, wasserstein(a[:, None], b))
    a[1, 0, 0] = np.nan
    assert torch.vmap(wasserstein)(a, b).isnan().tolist() == [False, True, False]
    with pytest.raises(InputError, match="a has a NaN"):
        torch.func.grad(wasserstein)(a[1], b[1])
