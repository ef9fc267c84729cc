"""With many classes, distances come from a matrix product. Nothing but the time may show it."""

import pytest
import torch

import wfsl_ext
from problems import assert_matches_twin, episode
from wfsl_ext.ops.episodes import episodes_op
from wfsl_ext.reference.episodes import sample

CLASSES, QUERIES = 75, 37
every_precision = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def directly(embeds, protos):
    """Too few classes at a time for the product to pay."""
    return torch.cat([wfsl_ext.distances(embeds, part) for part in protos.split(16, -2)], -1)


def hard_cases(width, dtype):
    protos, embeds = (torch.randn(count, width, dtype=dtype) for count in (CLASSES, QUERIES))
    sides = torch.arange(CLASSES)[:, None] % 2 * 2e3
    midpoints = (protos[:QUERIES] + protos[1 : QUERIES + 1]) / 2
    return {
        "plain": (embeds, protos),
        "offset": (embeds + 1e3, protos + 1e3),
        "two far clusters": (embeds + sides[:QUERIES], protos + sides),
        "one far prototype": (embeds, torch.cat([protos[:1] * 1e6, protos[1:]])),
        "on the prototypes": (protos[-QUERIES:], protos),
        "ties": (midpoints, protos),
        "far ties": (embeds, protos[:1] + protos * torch.finfo(dtype).eps * 4),
        "repeated prototypes": (embeds, protos[torch.arange(CLASSES) % 7]),
        "tiny": (embeds * 1e-17, protos * 1e-17),
        "huge": (embeds * 1e17, protos * 1e17),
    }


@every_precision
@pytest.mark.parametrize("width", [32, 33, 130])
def test_it_is_as_accurate_and_finds_the_same_nearest_class(width, dtype, device):
    for name, arrays in hard_cases(width, dtype).items():
        embeds, protos = (array.to(device) for array in arrays)
        found, direct = wfsl_ext.distances(embeds, protos), directly(embeds, protos)
        exact = (embeds.double()[:, None] - protos.double()).square().sum(-1)
        assert ((found - exact).abs() <= 8 * torch.finfo(dtype).eps * exact).all(), name
        assert torch.equal(found.argmin(-1), direct.argmin(-1)), name


def test_whole_numbers_stay_exact(device):
    embeds, protos = (torch.randint(17, (n, 64), device=device).float() for n in (QUERIES, CLASSES))
    assert torch.equal(wfsl_ext.distances(embeds, protos), directly(embeds, protos))


@pytest.mark.parametrize("value", [torch.nan, torch.inf, 3e38])
def test_a_bad_row_spoils_only_its_own_distances(value, device):
    embeds, protos = (
        torch.randn(QUERIES, 40, device=device),
        torch.randn(CLASSES, 40, device=device),
    )
    for spoiled in (embeds, protos):
        spoiled[3, 5] = value
        found, direct = wfsl_ext.distances(embeds, protos), directly(embeds, protos)
        torch.testing.assert_close(found, direct, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("name", ["sqeuclidean", "euclidean", "paper_centered"])
@pytest.mark.parametrize("shape", [((2,), 64, 2, 32, 32), ((), 71, 2, 141, 67)])
def test_it_matches_the_twin(name, shape, dtype, device):
    embeds, support = episode(*shape, dtype=dtype, device=device)
    assert_matches_twin(name, embeds, support.mean(-2), support)


def test_threads_change_no_bit(set_threads):
    embeds, protos, found = torch.randn(301, 48), torch.randn(200, 48), []
    for threads in (1, 2, 5):
        set_threads(threads)
        printed = wfsl_ext.paper.bound(
            embeds, protos, torch.ones(200), centered=True, dim=1, support_radius=1e4
        )
        found.append((wfsl_ext.distances(embeds, protos), printed))
    torch.testing.assert_close(found[1:], found[:1] * 2, rtol=0, atol=0)


@every_precision
@pytest.mark.parametrize(("classes", "width"), [(200, 48), (67, 333), (701, 208)])
def test_a_few_queries_get_the_bits_that_they_get_among_many(classes, width, dtype, device):
    embeds, protos = (torch.randn(n, width, dtype=dtype).to(device) + 3 for n in (40, classes))
    embeds[8] = protos[5] + 1e-3
    protos[-1] = protos[(embeds[7] - protos).norm(dim=1).argmin()] + 1e-6
    among_many = wfsl_ext.distances(embeds, protos)
    for count in range(1, 6):
        few = slice(7, 7 + count)
        assert torch.equal(wfsl_ext.distances(embeds[few], protos), among_many[few])


@every_precision
@pytest.mark.parametrize("spread", ["plain", "offset", "ties", "far class"])
def test_episodes_predict_as_distances_would(spread, dtype, device):
    pool, ways, shots, queries = torch.randn(20 * 6, 13, dtype=dtype), 11, 3, 3
    pool[:6] *= 1e5 if spread == "far class" else 1
    pool = {"offset": pool + 1e4, "ties": pool.sign() * 0.1}.get(spread, pool).to(device)
    order, starts = torch.arange(len(pool), device=device), torch.arange(0, 121, 6, device=device)
    predictions = episodes_op(pool, order, starts, ways, shots, queries, 0, 0, 40)[2]
    drawn = pool[sample(starts.cpu().numpy(), ways, shots + queries, 0, 0, 40)[1]]
    protos = wfsl_ext.prototypes(drawn[:, :, :shots])
    expected = wfsl_ext.distances(drawn[:, :, shots:].flatten(1, 2), protos).argmin(-1)
    assert torch.equal(predictions.flatten(1).long(), expected)
