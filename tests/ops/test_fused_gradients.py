"""The backward kernels of `radii` and `bound`, against autograd through the float64 twins."""

import pytest
import torch

import wfsl_ext
from problems import OPS, episode

FUSED = ["radii", "bound", "bound_targets", "ball_bound", "ball_bound_targets"]

# episodes, ways, shots, queries, width
SHAPES = [
    (2, 1, 2, 3, 1), (3, 5, 5, 75, 67), (2, 20, 5, 70, 64), (1, 3, 7, 140, 130),
    (1, 41, 4, 45, 9), (1, 2, 70, 9, 5), (1, 2, 21, 5, 140), (2, 3, 2, 0, 4),
]  # fmt: skip


def gradients(function, *arrays):
    """Of a fixed, uneven sum of the function's results."""
    leaves = [array.detach().requires_grad_() for array in arrays]
    values = function(*leaves)
    grad = torch.arange(values.numel()).cos().view(values.shape).to(values)
    return torch.autograd.grad(values, leaves, grad, materialize_grads=True)


def assert_near(found, expected, tolerance):
    size = max(float(exact.abs().max()) for exact in expected if exact.numel())
    for ours, exact in zip(found, expected, strict=True):
        torch.testing.assert_close(
            ours.cpu().double(), exact.double(), rtol=0, atol=tolerance * size + 1e-30
        )


def assert_matches_twin(name, arrays, device, tolerance):
    found = gradients(OPS[name][0], *(array.to(device) for array in arrays))
    assert_near(found, gradients(OPS[name][1], *(a.double() for a in arrays)), tolerance)


def problem(shape, dtype=torch.float64):
    embeds, support = episode(shape[:1], *shape[1:], dtype)
    return embeds, support.mean(-2), support


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_gradients_match_the_twin(name, shape, device):
    assert_matches_twin(name, problem(shape), device, 1e-9)
    assert_matches_twin(name, problem(shape, torch.float32), device, 5e-3)


@pytest.mark.parametrize("name", FUSED)
def test_strided_and_shared_inputs(name, device):
    embeds, protos, support = problem((3, 4, 3, 9, 12))
    arrays = embeds.mT.contiguous().mT[..., ::2], protos[0, :, ::2], support[0, ..., ::2]
    assert_matches_twin(name, arrays, device, 1e-9)


@pytest.mark.parametrize("name", FUSED)
def test_a_vectorized_jacobian_equals_the_loops(name, device):
    arrays = tuple(array.to(device) for array in problem((2, 2, 3, 2, 3)))
    found, expected = (
        torch.autograd.functional.jacobian(OPS[name][0], arrays, vectorize=vectorize)
        for vectorize in (True, False)
    )
    torch.testing.assert_close(found, expected)


def labelled_results(labels):
    def results(embeds, support):
        radii = wfsl_ext.radii(support, labels)
        bounds = wfsl_ext.bound(embeds, radii.centers, radii, shots=4)
        return torch.cat([bounds, radii.w1 / 99, radii.w2 / 9, radii.winf / 9], -1)

    return results


@pytest.mark.parametrize("sizes", [[2, 9, 3, 17], [3, 90, 5]], ids=str)
def test_unequal_classes_in_any_order(sizes, device):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    labels = labels[torch.randperm(len(labels))]
    support = torch.randn(2, len(labels), 6, dtype=torch.float64) + 3 * torch.eye(6)[labels]
    arrays = support[:, :20] + 0.3, support
    found = gradients(labelled_results(labels), *(array.to(device) for array in arrays))
    values, pull_back = torch.func.vjp(labelled_results(labels), *arrays)  # This takes the twins.
    grad = torch.arange(values.numel()).cos().view(values.shape).double()
    assert_near(found, pull_back(grad), 1e-9)


@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
@pytest.mark.parametrize("form", [lambda radii: radii, lambda radii: radii.w2])
def test_a_bounds_gradient_follows_the_unit(form, scale, device):
    def bounds(embeds, support):
        radii = wfsl_ext.radii(support)
        return wfsl_ext.bound(embeds, radii.centers, form(radii), shots=3)

    arrays = episode(device=device)
    scaled = gradients(bounds, *(array * scale for array in arrays))
    assert_near([g * scale for g in scaled], [g.cpu() for g in gradients(bounds, *arrays)], 1e-4)


@pytest.mark.parametrize("name", FUSED)
def test_gradients_are_finite_at_ties(name, device):
    """Points repeat, lie equally far out, and project alike, and two classes are the same."""
    corners = torch.tensor([[1.0, 1], [1, 1], [-1, 1], [1, -1], [-1, -1], [-1, -1]])
    support = torch.stack([corners, corners + 16, corners + 16])
    embeds = torch.tensor([[0.0, 0], [0, 1], [8, 8], [16, 16], [1, 1]])
    arrays = [array.to(device) for array in (embeds, support.mean(-2), support)]
    found = gradients(OPS[name][0], *arrays)
    assert all(gradient.isfinite().all() for gradient in found)
    assert found[2].any()


def test_a_wrongly_classed_query_has_no_gradient(device):
    def bounds(embeds, support):
        radii = wfsl_ext.radii(support)
        wrong = (wfsl_ext.distances(embeds, radii.centers).argmin(-1) + 1) % 4
        return wfsl_ext.bound(embeds, radii.centers, radii, targets=wrong)

    support = torch.randn(4, 5, 4, device=device) + 9 * torch.eye(4, device=device)[:, None]
    assert not any(gradient.any() for gradient in gradients(bounds, support[:, 0], support))


@pytest.mark.parametrize("name", FUSED)
def test_many_batches_give_the_same_gradients_on_any_number_of_threads(name, set_threads):
    arrays = problem((1, 300, 2, 2000, 3))
    found = []
    for count in (1, 3):
        set_threads(count)
        found.append(gradients(OPS[name][0], *arrays))
    assert all(map(torch.equal, *found))
