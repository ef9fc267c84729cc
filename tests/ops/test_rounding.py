"""Offsets, scales and ties, where rounding could raise a bound."""

import pytest
import torch

import wfsl_ext
from problems import METRICS, episode
from wfsl_ext.reference.bound import bound as bound_twin
from wfsl_ext.reference.distances import distances as distances_twin


def both_bounds(embeds, support, **options):
    protos, radii = wfsl_ext.prototypes(support), wfsl_ext.radii(support)
    options = {"shots": support.shape[-2], **options}
    return torch.stack([wfsl_ext.bound(embeds, protos, r, **options) for r in (radii, radii.w2)])


@pytest.mark.parametrize(("width", "shots"), [(2, 5), (64, 5), (640, 20), (1600, 5), (1600, 50)])
def test_an_offset_of_1000_barely_moves_the_bound(width, shots, device):
    embeds, support = episode((4,), 5, shots, 50, width, device=device)
    embeds = torch.lerp(embeds, embeds.roll(1, -2), torch.rand(4, 50, 1, device=device) / 2)
    near, far = both_bounds(embeds, support), both_bounds(embeds + 1000, support + 1000)
    assert ((near > 0.1) & (near < 0.9)).any()
    assert (near - far).abs().max() < 1e-2


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("width", [8, 64, 1600])
def test_distances_keep_their_digits_far_from_the_origin(metric, width, device):
    embeds, protos = torch.randn(50, width) + 1000, torch.randn(20, width) + 1000
    expected = distances_twin(embeds.double(), protos.double(), metric)
    found = wfsl_ext.distances(embeds.to(device), protos.to(device), metric).cpu()
    assert ((found - expected) / expected).abs().max() < 1e-4


def test_large_neighbouring_values(device):
    rows = torch.tensor([512695.0, 512804.0, *range(24)], device=device)[:, None]
    assert wfsl_ext.distances(rows, rows, "euclidean")[0, 1] == 109


@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e-12, 1e-6, 1e6, 1e9, 1e12, 1e20, 1e30])
def test_the_unit_does_not_matter(scale, device):
    embeds, support = episode((3,), 5, 5, 40, 16, device=device)
    expected = both_bounds(embeds, support)
    assert expected.max() > 0.5
    found = both_bounds(embeds * scale, support * scale)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-5)
    torch.testing.assert_close(
        wfsl_ext.radii(support * scale).w2 / scale, wfsl_ext.radii(support).w2, rtol=1e-5, atol=0
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_unit_does_not_matter_in_float64(scale, device):
    embeds, support = episode(dtype=torch.float64, device=device)
    scaled = embeds * scale, support * scale
    torch.testing.assert_close(both_bounds(*scaled), both_bounds(embeds, support))
    by_twin = bound_twin(scaled[0], scaled[1].mean(-2), scaled[1])
    torch.testing.assert_close(by_twin, both_bounds(embeds, support)[0])


def test_a_rotation_does_not_matter(device):
    embeds, support = episode(width=9, dtype=torch.float64, device=device)
    rotation = torch.linalg.qr(torch.randn(9, 9, dtype=torch.float64)).Q.to(device)
    torch.testing.assert_close(
        both_bounds(embeds @ rotation, support @ rotation), both_bounds(embeds, support)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("width", [2, 3, 33, 1600])
@pytest.mark.parametrize("offset", [0, 0.1, 1000.1])
def test_ties_give_zero(offset, width, dtype, device):
    # In each episode all four points are equally far from the query, so one shot always ties.
    axes = torch.linalg.qr(torch.randn(100, width, 2, dtype=torch.float64)).Q
    axes = axes * torch.logspace(-1, 1, 100)[:, None, None]
    corners = torch.tensor([[[-1, 0.3], [-1, -0.3]], [[1, 0.3], [1, -0.3]]], dtype=torch.float64)
    support = (torch.einsum("nkc,edc->enkd", corners, axes) + offset).to(device, dtype)
    embeds = torch.full((2, width), offset, dtype=dtype, device=device)
    assert both_bounds(embeds, support, shots=1).max() == 0
    assert both_bounds(embeds, support, shots=1, targets=[0, 1]).max() == 0


def test_ties_give_zero_when_sums_round_one_way(device):
    # The same squares in opposite orders: small ones are lost after a large one, and kept before.
    center = torch.full((4096,), 2.0**-12, device=device)
    center[0], center[1], center[-2] = 1, 0, 0
    support = torch.stack([center, -center.flip(0)])[:, None].repeat(1, 2, 1)
    support[..., 1] = torch.tensor([1e-3, -1e-3])
    assert both_bounds(center[None].expand(2, -1) * 0, support, shots=1, targets=[0, 1]).max() == 0


@pytest.mark.parametrize("points", range(2, 8))
@pytest.mark.parametrize("width", [3, 64, 641])
def test_rounding_does_not_raise_the_bound_of_a_near_tie(points, width, device):
    # Equal coordinates round alike, so their errors add up. The offsets run from where a class
    # mean fits one float to where it needs two, and half of the classes have a point at the mean.
    spread = torch.randn(200, 2, points, 1, dtype=torch.float64)
    if points > 2:
        spread[::2, :, -1] = spread[::2, :, :-1].mean(-2)
    sides = (
        torch.tensor([-1.0, 1.0])[:, None, None] * torch.logspace(0, 3, 200)[:, None, None, None]
    )
    offsets = torch.logspace(-1, 4, 200)[torch.randperm(200), None, None, None]
    support = (spread + sides + offsets).float().repeat(1, 1, 1, width)
    embeds = support.mean((1, 2))[:, None] + torch.randn(200, 24, 1) * 2
    exact = bound_twin(embeds.double(), support.double().mean(-2), support.double())
    found = both_bounds(embeds.to(device), support.to(device))[0].cpu()
    assert ((exact > 0.1) & (exact < 0.9)).float().mean() > 0.1
    assert (found - exact).max() <= 0
    assert (found - exact).median() > -1e-4


def test_a_query_beyond_the_range_is_not_confident(device):
    embeds, support = episode(device=device)
    for scale in (1e10, 1e18, 1e25, 1e37):
        assert (both_bounds(embeds * scale, support / 1e6) == 0).all()


def test_the_mean_of_many_points_is_accurate(device):
    support = (torch.rand(1, 200_000, 3) + 0.1).to(device)
    torch.testing.assert_close(
        wfsl_ext.prototypes(support), support.double().mean(-2).float(), rtol=1e-6, atol=0
    )
