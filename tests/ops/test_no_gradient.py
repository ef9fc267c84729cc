"""No result is silently detached: it has a gradient, or refuses a backward pass."""

import pytest
import torch
from torch.autograd import forward_ad, gradcheck

import wfsl_ext
from problems import episode
from wfsl_ext import heads, paper

pytestmark = pytest.mark.slow


def problem(device="cpu"):
    return episode((), 3, 3, 4, 3, torch.float64, device)


def enclose(embeds, support):
    radii = wfsl_ext.radii(support)
    return wfsl_ext.stability(embeds, radii.centers, radii)


def tight(embeds, support):
    radii = wfsl_ext.radii(support)
    return wfsl_ext.bound(embeds, radii.centers, radii, tight=True)


def refusal():
    return pytest.raises(RuntimeError, match=r"no gradient\. Train on bound without tight=True")


def compiled(function, fullgraph=True):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=fullgraph, backend="aot_eager")


RESULTS = {
    "tight": tight,
    "estimate": lambda *arrays: enclose(*arrays).estimate,
    "width": lambda *arrays: (found := enclose(*arrays)).upper - found.lower,
}


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("learned", [0, 1], ids=["queries", "support"])
def test_one_term_of_a_loss_refuses_the_backward_pass(name, learned, device):
    arrays = problem(device)
    expected = RESULTS[name](*arrays)
    assert not expected.requires_grad
    leaf = arrays[learned].requires_grad_()
    found = RESULTS[name](*arrays)
    assert torch.equal(found, expected)
    (leaf.square().sum() * found.detach().sum()).backward()
    with refusal():
        (leaf.square().sum() + found.mul_(2).sum()).backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nothing_is_recorded_when_gradients_are_off(mode):
    embeds, support = (array.requires_grad_() for array in problem())
    with mode():
        tight(embeds, support).numpy()
        wfsl_ext.wasserstein(embeds, support).numpy()
        wfsl_ext.class_distances(embeds, [0, 0, 1, 1]).numpy()


def dual(function, embeds):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(embeds, embeds))


def exported(function, embeds):
    module = type("Loss", (torch.nn.Module,), {"forward": lambda _, x: function(x)})()
    return torch.export.export(module, (embeds,), strict=False).module()


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda f, x: torch.func.grad(f)(x),
        lambda f, x: torch.func.jacrev(f)(x),
        lambda f, x: torch.func.jacfwd(f)(x),
        lambda f, x: torch.func.jvp(f, (x,), (x,)),
        lambda f, x: torch.vmap(torch.func.grad(f))(x[None]),
        lambda f, x: torch.func.grad(lambda x: torch.vmap(f)(x).sum())(x[None]),
        lambda f, x: compiled(torch.func.grad(f), fullgraph=False)(x),
        dual,
    ],
)
def test_every_transform_is_refused(differentiate):
    embeds, support = problem()
    with refusal():
        differentiate(lambda x: x.sum() + tight(x, support).sum(), embeds)
    differentiate(lambda x: x.sum() * tight(x.detach(), support).sum(), embeds)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f, _: torch.vmap(f),
        lambda f, _: compiled(f),
        lambda f, _: compiled(torch.vmap(f)),
        exported,
    ],
)
def test_a_wrapped_call_runs_until_the_backward_pass(wrap):
    embeds, support = problem()
    embeds = torch.stack([embeds, -embeds]).requires_grad_()
    found = wrap(lambda x: tight(x, support), embeds)(embeds)
    assert torch.equal(found, tight(embeds, support))
    with refusal():
        found.sum().backward()


def test_a_result_beside_the_loss_refuses_nothing():
    def loss_and_measure(embeds):
        return embeds.square().sum(), tight(embeds, support)

    embeds, support = problem()
    assert torch.equal(torch.func.grad(loss_and_measure, has_aux=True)(embeds)[0], 2 * embeds)
    compiled(loss_and_measure)(embeds.requires_grad_())[0].backward()
    assert torch.equal(embeds.grad, 2 * embeds)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, two: wfsl_ext.wasserstein(x, -x, p=two),
        lambda x, two: wfsl_ext.class_distances(x, [0, 0, 1, 1], p=two),
        lambda x, two: wfsl_ext.set_radii(x[:2], [0, 1], x, [0, 0, 1, 1], p=two),
        lambda x, two: paper.bound(x, x, x[:, 0].abs(), support_radius=two),
    ],
)
def test_a_setting_that_is_read_as_a_number_is_not_learned_silently(call):
    embeds, _ = problem()
    found = call(embeds, torch.tensor(2.0, requires_grad=True))
    assert torch.equal(found, call(embeds, 2.0))
    with pytest.raises(RuntimeError, match="as a number"):
        found.sum().backward()


@pytest.mark.parametrize("head", [heads.ridge, heads.shrinkage_lda, heads.soft_k_means])
def test_the_heads_learn_their_inputs_and_settings(head):
    embeds, support = (array.requires_grad_() for array in problem())
    setting = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    steps = [2] * (head is heads.soft_k_means)
    assert gradcheck(lambda s, x, value: head(s, x, *steps, value), (support, embeds, setting))
    one_shot = head(support[:, :1], embeds, *steps, setting).square().sum()
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(one_shot, (support, setting)))


@pytest.mark.parametrize(
    "formula",
    [
        lambda v: paper.vc_deviation(v[0] + 900, v[1] + 9, v[2]),
        lambda v: paper.variance(v[0], v[1] + 1, v[2]),
        lambda v: paper.total_variation(v.softmax(0), (-v).softmax(0)),
        lambda v: paper.kl_divergence(v.softmax(0), (-v).softmax(0)),
    ],
)
def test_the_papers_formulas_have_gradients(formula):
    assert gradcheck(formula, torch.rand(3, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize(
    "call",
    [
        wfsl_ext.wasserstein,
        wfsl_ext.distances,
        lambda x, s: wfsl_ext.bound(x, s[:, 0], wfsl_ext.radii(s)),
    ],
)
def test_transforms_inside_a_compiled_function(call):
    embeds, support = problem()

    def total(x):
        return call(x, support).sum()

    for transformed in (torch.func.grad(total), lambda x: torch.func.jvp(total, (x,), (x,))[1]):
        expected = transformed(embeds)
        assert expected.any()
        torch.testing.assert_close(compiled(transformed)(embeds), expected)
