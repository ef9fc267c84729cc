import copy
import dataclasses
import pickle

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree

import wfsl_ext
from problems import episode

LABELS = list("cabcabcabddd")


@pytest.fixture(params=["dense", "labelled"])
def problem(request):
    embeds, support = episode()
    if request.param == "dense":
        return embeds, support, None
    return embeds, support.flatten(0, 1), LABELS


def bound(embeds, radii):
    return wfsl_ext.bound(embeds, radii.centers, radii)


def test_it_is_immutable_and_not_a_tuple(problem):
    radii = wfsl_ext.radii(*problem[1:])
    assert not isinstance(radii, tuple)
    with pytest.raises(dataclasses.FrozenInstanceError):
        radii.w2 = radii.w1


def test_it_does_not_copy_the_points(problem):
    leaves = pytree.tree_leaves(wfsl_ext.radii(*problem[1:]))
    assert any(leaf is problem[1] for leaf in leaves)


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda radii: pytree.tree_map(torch.clone, radii),
        lambda radii: pickle.loads(pickle.dumps(radii)),
        copy.deepcopy,
        wfsl_ext.Radii.detach,
        lambda radii: radii.to("cpu"),
    ],
)
def test_copies_behave_the_same(problem, duplicate):
    embeds, support, labels = problem
    radii = wfsl_ext.radii(support.mul_(1), labels)
    other = duplicate(radii)
    assert torch.equal(bound(embeds, other), bound(embeds, radii))
    assert other.classes.tolist() == ([0, 1, 2, 3] if labels is None else list("abcd"))
    assert torch.equal(other.counts, radii.counts)


def test_to_and_detach(problem):
    embeds, support, labels = problem
    radii = wfsl_ext.radii(support.requires_grad_(), labels)
    assert bound(embeds, radii).requires_grad
    assert not bound(embeds, radii.detach()).requires_grad
    with torch.no_grad():
        frozen = wfsl_ext.radii(support, labels)
    assert not bound(embeds, frozen).requires_grad
    half = wfsl_ext.radii(support.detach().half().numpy(), labels)
    assert torch.equal(bound(embeds, half.to(torch.float16)), bound(embeds, radii.to(torch.half)))
    wide = radii.to(torch.float64)
    assert (wide.w1.dtype, wide.counts.dtype) == (torch.float64, torch.int64)
    assert bound(embeds, wide).dtype == torch.float64
    assert radii.to("meta").counts.is_meta


@pytest.mark.parametrize("source", ["tensor", "numpy", "inference mode"])
def test_changed_points_are_refused(problem, source):
    embeds, support, labels = problem
    with torch.inference_mode(source == "inference mode"):
        support = support.numpy() if source == "numpy" else support.clone()
        radii = wfsl_ext.radii(support, labels)
        detached = radii.detach()
        bound(embeds, radii)
        support[0] += 0.001
        for use in [
            lambda: bound(embeds, radii),
            lambda: bound(embeds, detached),
            lambda: wfsl_ext.paper.bound(embeds, radii.centers, radii),
            lambda: radii.to(torch.float64),
            lambda: pickle.dumps(radii),
        ]:
            with pytest.raises(wfsl_ext.InputError, match="support was changed in place"):
                use()


def each_query(function, embeds):
    return torch.vmap(function)(embeds[:, None])[:, 0]


def in_dual_level(function, embeds):
    with torch.autograd.forward_ad.dual_level():
        return function(embeds)


TRANSFORMS = {
    "vmap": each_query,
    "vjp": lambda f, x: torch.func.vjp(f, x)[0],
    "jvp": lambda f, x: torch.func.jvp(lambda y: f(x) + 0 * y.sum(), (x,), (x,))[0],
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
    "dual level": in_dual_level,
}
BOUNDS = {
    "bound": wfsl_ext.bound,
    "stability": lambda *arrays: wfsl_ext.stability(*arrays).lower,
    "paper": lambda *arrays: wfsl_ext.paper.bound(*arrays, support_radius=1e4),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", BOUNDS)
def test_numpy_radii_under_a_transform(problem, name, transform):
    embeds, support, labels = problem
    points, run = support.numpy(), TRANSFORMS[transform]
    radii = wfsl_ext.radii(points, labels)
    protos = radii.centers.numpy()
    expected = BOUNDS[name](embeds, protos, radii)
    for find in (lambda: wfsl_ext.radii(points, labels), lambda: radii):
        found = run(lambda x, find=find: BOUNDS[name](x, protos, find()), embeds)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    points[0] += 0.001
    with pytest.raises(wfsl_ext.InputError, match="support was changed in place"):
        run(lambda x: BOUNDS[name](x, protos, radii), embeds)


def test_only_a_change_to_the_points_counts(problem):
    embeds, support, labels = problem
    with torch.autograd.forward_ad.dual_level():
        radii = wfsl_ext.radii(support.numpy(), labels)
    radii.w2.mul_(2)
    bound(embeds, radii)


@pytest.mark.parametrize("inference", [False, True])
def test_points_that_vmap_has_batched(problem, inference):
    embeds, support, labels = problem

    def bounds(points, change=False):
        radii = wfsl_ext.radii(points, labels)
        if change:
            points += 1
        return bound(embeds, radii)

    with torch.inference_mode(inference):
        batch = torch.stack([support, support * 2])
        found = torch.vmap(bounds, 1)(batch.transpose(0, 1))
        torch.testing.assert_close(found, bounds(batch), rtol=0, atol=1e-4)
        with pytest.raises(wfsl_ext.InputError, match="support was changed in place"):
            torch.vmap(bounds)(batch, change=True)


def test_a_change_to_a_table_is_refused():
    table = pytest.importorskip("pandas").DataFrame(np.random.default_rng(0).normal(size=(12, 2)))
    radii = wfsl_ext.radii(table, LABELS)
    table.iloc[0, 0] = 9.0
    with pytest.raises(wfsl_ext.InputError, match="support was changed in place"):
        bound([[0.0, 0.0]], radii)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([7, 42, -1, 7], [-1, 7, 42]),
        (["é", "b", "007", "b"], ["007", "b", "é"]),
        (torch.tensor([1, 1, 2, 2]), [1, 2]),
        (np.array(["y", "x", "y", "x"], dtype=object), ["x", "y"]),
        ([0.5, 1.5, 0.5, 0.5], [0.5, 1.5]),
        ([2**63 + 1, 2**63 + 2, -1, -1], [-1, 2**63 + 1, 2**63 + 2]),
    ],
)
def test_labels_come_back_as_given(labels, classes):
    support = np.arange(8.0).reshape(4, 2)
    radii = wfsl_ext.radii(support, labels)
    assert radii.classes.tolist() == classes
    means = [support[np.array(list(labels), object) == label].mean(0) for label in classes]
    np.testing.assert_allclose(radii.centers, means)
