"""`bound` never exceeds the true probability. The comparisons are exact, with no tolerance."""

import functools
from fractions import Fraction

import numpy as np
import pytest
import torch

import wfsl_ext
from truth import exact_probability
from wfsl_ext._core.labels import group
from wfsl_ext.reference.ball_bound import ball_bound as ball_twin
from wfsl_ext.reference.bound import bound as twin

pytestmark = pytest.mark.filterwarnings("ignore::wfsl_ext.NoSpreadWarning")

KINDS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape) ** 3,
    "tied": lambda rng, shape: rng.integers(-1, 2, size=shape).astype(float),
    "duplicated": lambda rng, shape: rng.normal(size=(2, shape[1]))[np.arange(shape[0]) // -9],
    "flat": lambda rng, shape: rng.normal(size=shape) * np.logspace(0, -6, shape[1]),
    "last bits": lambda rng, shape: rng.integers(-6, 7, size=shape) * 2.0**-13,
}


@functools.cache
def problems(kind):
    """Values that float32 holds exactly, each with the probability of every query and class."""
    rng = np.random.default_rng(list(KINDS).index(kind))
    made = []
    for _ in range(40):
        ways, width = rng.integers(2, 5), rng.integers(1, 4)
        centers = rng.integers(-3, 4, size=(ways, width)) * rng.choice([1, 3])
        if kind == "last bits":
            centers = 1000 + centers * 2.0**-10
        classes = [c + KINDS[kind](rng, (rng.integers(2, 5), width)) for c in centers]
        classes = [points.astype(np.float32) for points in classes]
        midpoint = (classes[0].mean(0) + classes[1].mean(0)) / 2
        near = centers[rng.integers(ways, size=3)] + KINDS[kind](rng, (3, width))
        queries = np.vstack([near, midpoint, classes[0][0]]).astype(np.float32)
        shots = rng.integers(1, 4, size=ways).tolist()
        truth = [[exact_probability(x, classes, shots, j) for x in queries] for j in range(ways)]
        made.append((classes, queries, shots, truth))
    return made


def assert_sound(kind, dtype, device, both_forms):
    informative = 0
    for classes, queries, shots, truth in problems(kind):
        support = torch.from_numpy(np.concatenate(classes)).to(device, dtype)
        embeds = torch.from_numpy(queries).to(device, dtype)
        labels = np.repeat(np.arange(len(classes)), [len(points) for points in classes])
        nearest = wfsl_ext.distances(embeds, wfsl_ext.prototypes(support, labels)).argmin(-1)
        for targets in [None, *(torch.full_like(nearest, j) for j in range(len(classes)))]:
            own = (nearest if targets is None else targets).tolist()
            counts = torch.tensor(shots, device=device)
            for values in both_forms(embeds, support, labels, counts, targets):
                for q, value in enumerate(values.tolist()):
                    assert 0 <= Fraction(value) <= truth[own[q]][q]
                    informative += value > 0.5
    assert informative > 30


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_kernels_are_sound(kind, dtype, device):
    def both_forms(embeds, support, labels, shots, targets):
        radii = wfsl_ext.radii(support, labels)
        for sizes in (radii, radii.w2):
            yield wfsl_ext.bound(embeds, radii.centers, sizes, shots=shots, targets=targets)

    assert_sound(kind, dtype, device, both_forms)


@pytest.mark.parametrize("kind", KINDS)
def test_twins_are_sound(kind):
    def both_forms(embeds, support, labels, shots, targets):
        radii = wfsl_ext.radii(support, labels)
        grouping = group(labels, support)[1:]
        yield twin(embeds, radii.centers, support, *grouping, shots, targets)
        yield ball_twin(embeds, radii.centers, radii.w2, shots, targets)

    assert_sound(kind, torch.float32, "cpu", both_forms)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("size", [2, 3, 10, 100])
def test_sound_where_cantelli_is_an_equality(size, dtype, device):
    # The own distance is always 1. One of the rival's points ties with it, and the rest lose.
    support = torch.tensor([-1, 1, 1] + [7] * (size - 1), dtype=dtype, device=device)[:, None]
    radii = wfsl_ext.radii(support, [0, 0] + [1] * size)
    value = wfsl_ext.bound([[0]], radii.centers, radii, shots=1).item()
    assert 1 - 1 / size - 1e-5 < Fraction(value) <= Fraction(size - 1, size)


@pytest.mark.parametrize(
    ("dtype", "offset"), [(torch.bfloat16, 2**7), (torch.float16, 2**10), (torch.float32, 2**23)]
)
def test_sound_when_the_means_round_in_their_own_type(dtype, offset, device):
    points = offset + torch.tensor([[0, 0, 1, 1], [0, 1, 1, 1]], dtype=torch.float64)[..., None]
    truth = exact_probability([offset - 4], points.numpy(), [4, 4], 0)
    support, query = points.to(device, dtype), [[offset - 4]]
    narrow, wide = wfsl_ext.radii(support), wfsl_ext.radii(support).to(torch.float64)
    for protos, sizes in [(support.mean(-2), narrow.w2.to(dtype)), (wide.centers, wide.w2)]:
        assert wfsl_ext.bound(query, protos, sizes, shots=4) <= float(truth)


def test_other_prototypes_only_choose_the_class(device):
    support = torch.tensor([[[0.0], [1.0]], [[10.0], [11.0]]], device=device)
    radii = wfsl_ext.radii(support)
    assert wfsl_ext.bound([[0.5]], radii.centers + 0.3, radii) == wfsl_ext.bound(
        [[0.5]], radii.centers, radii
    )
    assert wfsl_ext.bound([[0.5]], radii.centers.flip(0), radii) == 0


def test_many_small_risks_add_up(device):
    # Each factor alone rounds to 1 in float32.
    protos = torch.full((2001, 1), 1e4, device=device)
    protos[0] = 0
    value = wfsl_ext.bound([[0.0]], protos, torch.ones(2001, device=device)).item()
    assert value == pytest.approx(1 - 2000 * 2 / 9999**2, abs=2e-7)
