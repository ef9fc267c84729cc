"""The bound of few points and wide rows, which kernels with 32 registers project in place."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from test_fused_gradients import assert_matches_twin as assert_gradients_match
from test_fused_gradients import problem
from test_soundness import problems

import wfsl_ext
from problems import OPS, assert_matches_twin, episode
from wfsl_ext._core.labels import group
from wfsl_ext.reference.bound import bound as twin

both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


@both_types
@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("shots", range(2, 7))
def test_every_size_of_class_and_of_batch(shots, offset, dtype, device):
    for queries, width in [(1, 448), (18, 449), (35, 1000)]:
        embeds, support = (a + offset for a in episode((), 3, shots, queries, width, dtype, device))
        assert_matches_twin("bound", embeds, support.mean(-2), support)


def test_a_large_class_among_small_ones(device):
    labels = np.random.default_rng(0).permutation(np.repeat(range(5), [2, 13, 3, 2, 7]))
    support = torch.randn(len(labels), 700).double() + torch.randn(5, 700)[labels]
    embeds = support + torch.randn(support.shape)
    radii = wfsl_ext.radii(support.to(device), labels)
    expected = twin(embeds, radii.centers.cpu(), support, *group(labels, support)[1:])
    assert expected.max() > 0.5
    found = wfsl_ext.bound(embeds.to(device), radii.centers, radii)
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-9, atol=0)


def test_the_gradient(device):
    assert_gradients_match("bound", problem((1, 3, 5, 21, 500)), device, 1e-9)


def test_neither_the_batch_nor_threads_change_a_bit(set_threads):
    embeds, support = episode((3,), 5, 5, 75, 640)
    bound, protos = OPS["bound"][0], support.mean(-2)
    alone = torch.cat([bound(query, protos, support) for query in embeds.split(1, 1)], 1)
    for count in (1, 2, 5):
        set_threads(count)
        assert torch.equal(bound(embeds, protos, support), alone)


@pytest.mark.filterwarnings("ignore::wfsl_ext.NoSpreadWarning")
@pytest.mark.parametrize("unit", [2.0**-100, 2.0**-11, 2.0**-9, 1, 2.0**4, 2.0**6, 2.0**100])
@pytest.mark.parametrize("kind", ["skewed", "tied", "flat", "last bits"])
def test_the_exact_chance_is_never_passed(kind, unit, device):
    # Equal coordinates round alike, so their errors add up. They change no chance.
    for classes, queries, shots, truth in problems(kind)[:6]:
        support, embeds = (
            torch.from_numpy(points).to(device).repeat(1, 467) * unit
            for points in (np.concatenate(classes), np.tile(queries, (len(classes), 1)))
        )
        radii = wfsl_ext.radii(support, np.repeat(range(len(classes)), list(map(len, classes))))
        options = {"shots": shots, "targets": np.repeat(range(len(classes)), len(queries))}
        found = wfsl_ext.stability(embeds, radii.centers, radii, **options)
        bounds = wfsl_ext.bound(embeds, radii.centers, radii, **options)
        ends = zip(bounds.tolist(), found.lower.tolist(), found.upper.tolist(), strict=True)
        for (bound, lower, upper), chance in zip(ends, np.concatenate(truth), strict=True):
            assert 0 <= Fraction(bound) <= Fraction(lower) <= chance <= Fraction(upper)


@pytest.mark.parametrize("width", [16, 640])
def test_units_on_both_sides_of_those_that_are_left_unscaled(width, device):
    embeds, support = episode((), 5, 5, 20, width, device=device)
    bound = OPS["bound"][0]
    expected = bound(embeds, support.mean(-2), support)
    assert expected.max() > 0.5
    for power in (-13, -12, -11, -10, 4, 5, 6, 7):
        arrays = (array * 2.0**power for array in (embeds, support.mean(-2), support))
        assert torch.equal(bound(*arrays), expected)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_query_that_is_not_finite_spoils_only_itself(bad, device):
    embeds, support = episode((), 3, 5, 19, 640, device=device)
    embeds[2, 0] = embeds[18, 639] = bad
    found = OPS["bound"][0](embeds, support.mean(-2), support)
    assert found.isnan().nonzero().flatten().tolist() == [2, 18]
