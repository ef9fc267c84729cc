import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import wfsl_ext
from problems import METRICS, OPS, QUERY_OPS, episode
from wfsl_ext.reference import chunks
from wfsl_ext.reference.distances import distances as distances_twin


def leaves(*tensors):
    return [tensor.detach().clone().requires_grad_() for tensor in tensors]


def small_problem(device="cpu"):
    embeds, support = episode((2,), 3, 3, 4, 3, torch.float64, device)
    return leaves(embeds, support.mean(-2), support)


@pytest.mark.parametrize("name", OPS)
def test_gradcheck(name, device):
    assert gradcheck(OPS[name][0], small_problem(device))


@pytest.mark.parametrize("name", OPS)
def test_second_derivatives(name):
    assert gradgradcheck(OPS[name][0], small_problem(), fast_mode=True)


@pytest.mark.parametrize("name", QUERY_OPS)
def test_gradcheck_with_broadcasting_and_chunks(name, monkeypatch):
    monkeypatch.setattr(chunks, "MOST_ELEMENTS", 60)
    embeds, protos, support = small_problem()
    assert gradcheck(OPS[name][0], leaves(embeds[:, None], protos, support), fast_mode=True)


def test_gradcheck_from_labelled_points_to_every_bound():
    labels = np.array([2, 0, 1, 1, 0, 2, 2, 1, 1, 0, 1])
    support = torch.randn(11, 3, dtype=torch.float64) / 2 + torch.eye(3)[labels] * 3

    def bounds(embeds, support):
        protos, radii = wfsl_ext.prototypes(support, labels), wfsl_ext.radii(support, labels)
        return (
            wfsl_ext.bound(embeds, protos, radii),
            wfsl_ext.bound(embeds, protos, radii.winf),
            wfsl_ext.paper.bound(embeds / 9, protos, radii),
        )

    assert gradcheck(bounds, leaves(support[:4] + 0.1, support))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("queries", "ways", "width"), [(1, 1, 2), (0, 3, 4), (7, 5, 33), (150, 70, 64), (9, 130, 700)]
)
def test_distance_gradients_match_autograd(metric, queries, ways, width, device):
    arrays = torch.randn(2, queries, width), torch.randn(2, ways, width)
    grad = torch.randn(2, ways, queries).mT
    ours, exact = leaves(*(a.to(device) for a in arrays)), leaves(*(a.double() for a in arrays))
    found = torch.autograd.grad(wfsl_ext.distances(*ours, metric), ours, grad.to(device))
    expected = torch.autograd.grad(distances_twin(*exact, metric), exact, grad.double())
    for ours_one, exact_one in zip(found, expected, strict=True):
        torch.testing.assert_close(ours_one.cpu().double(), exact_one, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore::wfsl_ext.NoSpreadWarning")
@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("case", ["query on its prototype", "all zero", "one class", "no spread"])
def test_gradients_are_finite_at_zero_distance(name, case, device):
    _, support = episode(device=device)
    support = {
        "all zero": support * 0,
        "one class": support[:1],
        "no spread": support[:, :1],
    }.get(case, support)
    protos = wfsl_ext.prototypes(support)
    arrays = leaves(protos, protos, support)
    grads = torch.autograd.grad(OPS[name][0](*arrays).sum(), arrays, materialize_grads=True)
    assert all(grad.isfinite().all() for grad in grads)


@pytest.mark.parametrize("name", ["sqeuclidean", "radii", "bound"])
def test_gradients_come_back_in_the_inputs_type(name, device):
    embeds, support = episode(dtype=torch.bfloat16, device=device)
    arrays = leaves(embeds, support.mean(-2), support)
    wide = leaves(*(array.float() for array in arrays))
    found, expected = (
        torch.autograd.grad(OPS[name][0](*inputs).sum(), inputs, materialize_grads=True)
        for inputs in (arrays, wide)
    )
    torch.testing.assert_close(found, [grad.bfloat16() for grad in expected])


@pytest.mark.parametrize("name", OPS)
def test_every_way_to_differentiate_agrees(name):
    def total(*arrays):
        return OPS[name][0](*arrays).sum()

    arrays = tuple(small_problem())
    expected = torch.autograd.grad(total(*arrays), arrays, materialize_grads=True)
    loss = total(*arrays)
    with torch.inference_mode():
        inside = torch.autograd.grad(loss, arrays, materialize_grads=True)
    torch.testing.assert_close(inside, expected)
    torch.testing.assert_close(torch.func.grad(total, (0, 1, 2))(*arrays), expected)
    torch.testing.assert_close(torch.func.jacfwd(total, (0, 1, 2))(*arrays), expected)
    assert gradcheck(total, arrays, fast_mode=True, check_forward_ad=True)


def test_distances_may_be_changed_in_place():
    embeds, protos, _ = small_problem()
    wfsl_ext.distances(embeds, protos).neg_().sum().backward()
    torch.testing.assert_close(embeds.grad, -2 * (embeds[:, :, None] - protos[:, None]).sum(2))
