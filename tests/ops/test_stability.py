"""`stability` encloses the true chance. Its exact ends are compared with no tolerance."""

import functools
from fractions import Fraction

import numpy as np
import pytest
import torch
from test_soundness import KINDS, problems
from test_worked_example import CLASSES, QUERIES, six_digits

import wfsl_ext
from problems import episode
from truth import exact_probability, listed_probability
from wfsl_ext.ops.stability import most_redraws
from wfsl_ext.reference.clopper_pearson import lower_limit
from wfsl_ext.reference.redraws import sample_redraws
from wfsl_ext.reference.stability import stability as twin

pytestmark = pytest.mark.slow

both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
no_spread_allowed = pytest.mark.filterwarnings("ignore::wfsl_ext.NoSpreadWarning")

MOVES = {
    "as it is": lambda values: values,
    "offset by 1000": lambda values: values + 1000,
    "scaled by 1e-12": lambda values: values * 1e-12,
    "scaled by 1e12": lambda values: values * 1e12,
}


def by_twin(embeds, protos, radii, shots, targets=None, draws=16384, risk=1e-9, seed=0):
    counts = torch.as_tensor(shots).expand(radii.counts.shape).to(embeds.device)
    pairs = zip(radii.counts.flatten().tolist(), counts.flatten().tolist(), strict=True)
    exact = most_redraws(list(pairs)) is not None
    found = twin(embeds, protos, *radii._points(), counts, targets, exact, draws, risk, seed)
    return wfsl_ext.Stability(*found, exact)


def measured(classes, dtype=torch.float64, device="cpu"):
    support = torch.from_numpy(np.concatenate(classes)).to(device, dtype)
    return wfsl_ext.radii(support, np.repeat(np.arange(len(classes)), list(map(len, classes))))


@functools.cache
def moved_problems(kind, move):
    """Rounded to float32 after the move, so the truth is that of the values as they are passed."""
    if move == "as it is":
        return problems(kind)
    made = []
    for classes, queries, shots, _ in problems(kind)[:10]:
        *classes, queries = (MOVES[move](part).astype(np.float32) for part in (*classes, queries))
        ways = range(len(classes))
        truth = [[exact_probability(x, classes, shots, j) for x in queries] for j in ways]
        made.append((classes, queries, shots, truth))
    return made


def widths_of_enclosures(kind, move, dtype, device, enclose):
    widths = []
    for classes, queries, shots, truth in moved_problems(kind, move):
        radii = measured(classes, dtype, device)
        embeds = torch.from_numpy(queries).to(device, dtype).repeat(len(classes), 1)
        targets = torch.arange(len(classes), device=device).repeat_interleave(len(queries))
        found = enclose(embeds, radii.centers, radii, shots=shots, targets=targets)
        assert found.exact
        ends = zip(*(end.tolist() for end in found[:3]), np.concatenate(truth), strict=True)
        for lower, estimate, upper, chance in ends:
            assert 0 <= Fraction(lower) <= chance <= Fraction(upper) <= 1
            assert lower <= estimate <= upper
            widths.append(upper - lower)
    return np.array(widths)


@no_spread_allowed
@both_types
@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_exact_ends_enclose_the_truth(kind, move, dtype, device):
    widths = widths_of_enclosures(kind, move, dtype, device, wfsl_ext.stability)
    # The query at the midpoint of two means is a near tie, and the other kinds have true ones.
    if dtype == torch.float64 and kind in ("gaussian", "skewed"):
        assert np.mean(widths < 1e-6) > 0.9


@no_spread_allowed
@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_twin_encloses_the_truth(kind, move):
    assert len(widths_of_enclosures(kind, move, torch.float32, "cpu", by_twin)) > 100


@pytest.mark.parametrize(
    ("sizes", "shots"),
    [
        ([5, 5, 5], [5, 5, 5]),
        ([10, 7, 2], [5, 3, 9]),
        ([300, 5, 140], [1, 5, 1]),
        ([2, 3], [2047, 62]),
        ([63, 4], [2, 20]),
    ],
    ids=str,
)
def test_away_from_ties_the_exact_ends_are_the_truth(sizes, shots, device):
    rng = np.random.default_rng(0)
    classes = [rng.normal(size=(size, 7)) for size in sizes]
    classes = [points - points.mean(0) + rng.normal(size=7) / 10 for points in classes]
    queries, targets = rng.normal(size=(19, 7)), np.arange(19) % len(sizes)
    radii = measured(classes, device=device)
    embeds = torch.from_numpy(queries).to(device)
    found = wfsl_ext.stability(embeds, radii.centers, radii, shots=shots, targets=targets)
    truth = listed_probability(queries, classes, shots, targets)
    assert found.exact
    assert 0.05 < np.median(truth) < 0.95
    for end in found[:3]:
        np.testing.assert_allclose(end.cpu(), truth, rtol=0, atol=1e-6)


def test_the_worked_example(device):
    radii = wfsl_ext.radii(torch.tensor(CLASSES, dtype=torch.float64, device=device))
    tight = wfsl_ext.bound(QUERIES, radii.centers, radii, tight=True).tolist()
    assert tight == six_digits(1, 0.998628, 1)
    assert tight[0] == tight[2] == 1
    found = wfsl_ext.stability([(5, 1), (3, 6)], radii.centers, radii, targets=[0, 0])
    assert found.lower.tolist() == pytest.approx([0.5816, 0.6571], abs=5e-5)


@both_types
@pytest.mark.parametrize(("size", "shots"), [(2, 1), (70, 2)], ids=["exact", "sampled"])
def test_a_tie_is_a_loss_below_and_a_win_above(size, shots, dtype, device):
    # Each class lies along an axis of its own, and all that a redraw decides is its length.
    axes = torch.eye(2, dtype=dtype, device=device)[:, None]
    radii = wfsl_ext.radii(axes * torch.tensor([1, -1]).to(axes).repeat(size // 2)[:, None])
    found = wfsl_ext.stability([[0, 0]], radii.centers, radii, shots=shots)
    wins, ties = (0, 1) if shots == 1 else (1 / 4, 1 / 2)
    assert found.exact == (shots == 1)
    assert wins - 0.03 < found.lower.item() <= wins
    assert wins + ties <= found.upper.item() < wins + ties + 0.03


@both_types
def test_a_rival_whose_chance_underflows_still_leaves_less_than_certainty(dtype, device):
    support = torch.tensor([[[-1.0], [-0.999]], [[0.9995], [9.0]]], dtype=dtype, device=device)
    radii = wfsl_ext.radii(support)
    found = wfsl_ext.stability([[0.0]], radii.centers, radii, shots=2047, targets=[0])
    assert found.exact
    assert 1 - 1e-6 < found.lower.item() < 1


@pytest.mark.parametrize(
    ("sizes", "shots", "exact"),
    [
        ([10, 10], 5, True),
        ([10, 11], 5, False),
        ([5000, 3], 1, True),
        ([5000, 10], [1, 5], True),
        ([5000, 11], [1, 5], False),
        ([2, 2], 2047, True),
        ([2, 2], 2048, False),
        ([7, 7], None, True),
        ([7, 8], None, False),
        ([10, 11], [[5, 4], [4, 4]], True),
        ([10, 11], [[5, 4], [4, 5]], False),
    ],
    ids=str,
)
def test_when_it_is_exact(sizes, shots, exact):
    radii = measured([np.random.default_rng(size).normal(size=(size, 2)) for size in sizes])
    found = wfsl_ext.stability([[0, 0]], radii.centers, radii, shots=shots, draws=10)
    assert found.exact is exact


SAMPLED_KINDS = {
    **{name: KINDS[name] for name in ("gaussian", "skewed", "tied")},
    "heavy tails": lambda rng, shape: rng.standard_t(1.5, size=shape),
    "repeated rows": lambda rng, shape: rng.normal(size=(4, shape[1]))[np.arange(shape[0]) % 4],
}


@both_types
@pytest.mark.parametrize("kind", SAMPLED_KINDS)
def test_each_sampled_end_is_wrong_no_more_often_than_the_risk(kind, dtype):
    from scipy.stats import binom

    rng, seeds = np.random.default_rng(1), 400
    # Sixty-fourths, so that the truth's sums are exact and a tie is a tie.
    classes = [np.round(64 * SAMPLED_KINDS[kind](rng, (size, 3))) / 64 for size in (14, 9, 4)]
    queries, targets = np.round(rng.normal(size=(24, 3)) * 4) / 4, np.arange(24) % 3
    truth = listed_probability(queries, classes, [4, 4, 4], targets)
    radii, embeds = measured(classes, dtype), torch.from_numpy(queries).to(dtype)
    options = {"shots": 4, "targets": targets, "draws": 500, "risk": 0.05}
    runs = [
        wfsl_ext.stability(embeds, radii.centers, radii, **options, seed=seed)
        for seed in range(seeds)
    ]
    assert not runs[0].exact
    too_high = sum(run.lower.numpy() > truth for run in runs)
    too_low = sum(run.upper.numpy() < truth for run in runs)
    print(kind, dtype, too_high.mean() / seeds, too_low.mean() / seeds)
    for wrong in (too_high, too_low):
        assert wrong.max() <= binom.isf(1e-4, seeds, 0.05)
        assert wrong.mean() / seeds <= 0.05
    assert too_high.max() / seeds > 0.02  # So the simulation could see a wrong end.


@pytest.mark.parametrize(("draws", "risk"), [(1, 0.5), (70, 0.05), (1000, 1e-9), (3000, 1e-60)])
def test_the_sampled_ends_are_clopper_pearson_limits_of_the_wins(draws, risk, device):
    from scipy.stats import beta

    rng, sizes, shots = np.random.default_rng(0), [40, 150, 3], [5, 70, 2]
    classes = [rng.normal(size=(size, 4)) + rng.normal(size=4) for size in sizes]
    queries, targets = 2 * rng.normal(size=(45, 4)), np.arange(45) % 3
    protos = [
        points[sample_redraws(-7, position, len(points), count, draws)].mean(1)
        for position, (points, count) in enumerate(zip(classes, shots, strict=True))
    ]
    nearest = np.square(queries[:, None, None] - np.stack(protos)).sum(-1).argmin(1)
    wins = (nearest == targets[:, None]).sum(1)

    radii, embeds = measured(classes, device=device), torch.from_numpy(queries).to(device)
    arguments, options = (embeds, radii.centers, radii), {"shots": shots, "targets": targets}
    found = wfsl_ext.stability(*arguments, **options, draws=draws, risk=risk, seed=-7)
    floor = wfsl_ext.bound(*arguments, **options).cpu().numpy()
    lower, estimate, upper = (end.cpu().numpy() for end in found[:3])
    np.testing.assert_allclose(estimate, np.maximum(wins / draws, floor), rtol=0, atol=1e-12)
    # The chance of so many wins at the lower end, and of so few at the upper end, is the risk.
    sampled, losing = lower > floor, wins < draws
    above = beta.cdf(lower[sampled], wins[sampled], draws - wins[sampled] + 1)
    below = beta.sf(upper[losing], wins[losing] + 1, draws - wins[losing])
    assert np.all(lower >= floor)
    assert np.all((above <= risk) & (above > risk * (1 - 1e-6)))
    assert np.all((below <= risk) & ((below > risk * (1 - 1e-6)) | (upper[losing] > 1 - 1e-6)))
    assert np.all(upper[~losing] == 1)


@pytest.mark.parametrize("risk", [0.5, 0.05, 1e-9, 1e-60])
@pytest.mark.parametrize("draws", [1, 2, 50, 700, 16384])
def test_the_twins_limit_is_scipys(draws, risk):
    from scipy.special import betaincinv

    wins = np.r_[1, 2, 3, draws - 1, np.linspace(0, draws, 20, dtype=int)].clip(0, draws)
    expected = np.where(wins > 0, betaincinv(wins.clip(1), draws - wins + 1, risk), 0)
    np.testing.assert_allclose(lower_limit(wins, draws, risk), expected, rtol=1e-10)


def test_no_loss_at_the_defaults():
    # A far rival that Cantelli's inequality cannot rule out.
    radii = measured([np.linspace(-1, 1, 11)[:, None], np.linspace(1.01, 3, 11)[:, None]])
    assert wfsl_ext.bound([[0.0]], radii.centers, radii, shots=5) < 0.99
    tight = wfsl_ext.bound([[0.0]], radii.centers, radii, shots=5, tight=True)
    assert tight.item() == pytest.approx(0.99874, abs=5e-6)


def test_sampled_shots_are_even_and_independent():
    for points, shots in [(3, 45), (30, 7), (70_000, 2)]:
        picks = np.stack([sample_redraws(0, place, points, shots, 60_000) for place in (0, 1)])
        thirds = picks * 3 // points
        pairs = [(thirds[0, :, p], thirds[0, :, p - 1]) for p in range(shots)]
        pairs += [
            (thirds[0, :, 0], thirds[1, :, 0]),
            (thirds[0, :, 0], np.roll(thirds[0, :, 0], 1)),
        ]
        for first, second in pairs:
            assert np.bincount(3 * first + second) / 60_000 == pytest.approx(1 / 9, abs=0.006)


# episodes, ways, points, shots, queries, width
SHAPES = [
    (3, 5, 5, 5, 75, 67), (2, 1, 4, 2, 3, 2), (1, 30, 3, 7, 41, 9), (2, 3, 150, 1, 33, 20),
    (3, 4, 30, 5, 70, 33), (1, 27, 12, 6, 20, 16), (1, 2, 140, 130, 5, 70), (1, 3, 9, 9, 1, 300),
    (1, 3, 1400, 4, 70, 5),
]  # fmt: skip


@both_types
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_kernels_agree_with_the_twin(shape, dtype, device):
    episodes, ways, points, shots, queries, width = shape
    embeds, support = episode((episodes,), ways, points, queries, width, dtype)
    embeds = embeds / 4 + support.mean((1, 2))[:, None]  # Where no class is sure to win.
    on_host, radii = wfsl_ext.radii(support), wfsl_ext.radii(support.to(device))
    expected = by_twin(embeds, on_host.centers, on_host, shots, draws=700, seed=3)
    arguments = embeds.to(device), radii.centers, radii
    found = wfsl_ext.stability(*arguments, shots=shots, draws=700, seed=3)
    assert found.exact == expected.exact
    assert (found.lower >= wfsl_ext.bound(*arguments, shots=shots)).all()
    # In float32 a redraw at the edge of the allowance can fall on either side.
    tolerance = 1e-9 if dtype == torch.float64 else 5e-3
    torch.testing.assert_close(found[:3], expected[:3], rtol=0, atol=tolerance, check_device=False)


@pytest.mark.parametrize("points", [5, 30], ids=["exact", "sampled"])
def test_a_result_depends_on_no_other_query_episode_or_thread(points, set_threads):
    embeds, support = episode((5,), 6, points, 150, 24)
    embeds = embeds + torch.randn_like(embeds)

    def enclose(embeds, support):
        radii = wfsl_ext.radii(support)
        return torch.stack(
            wfsl_ext.stability(embeds, radii.centers, radii, shots=5, draws=3000)[:3]
        )

    set_threads(1)
    together, order = enclose(embeds, support), torch.randperm(150)[:37]
    assert together.std() > 0.05
    assert torch.equal(enclose(embeds[3, order], support[3]), together[:, 3, order])
    assert torch.equal(enclose(embeds[2, 9:10], support[2]), together[:, 2, 9:10])
    assert torch.equal(enclose(embeds, support[4])[:, 4], together[:, 4])
    for threads in (2, 3, 5):
        set_threads(threads)
        assert torch.equal(enclose(embeds, support), together)


@pytest.mark.parametrize("shots", [1, 5], ids=["exact", "sampled"])
def test_queries_that_take_several_batches(shots):
    embeds, support = episode((), 2, 40_000, 250, 2)
    radii = wfsl_ext.radii(support)
    together, *parts = (
        wfsl_ext.stability(part, radii.centers, radii, shots=shots, draws=100).estimate
        for part in (embeds, embeds[:9], embeds[-9:])
    )
    assert torch.equal(torch.cat(parts), torch.cat([together[:9], together[-9:]]))


@pytest.mark.parametrize("most_shots", [3, 9], ids=["exact", "sampled"])
def test_unequal_classes_with_their_own_shots_in_each_episode(most_shots, device):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(4), [2, 13, 6, 9]))
    support, embeds = torch.randn(3, 30, 5).double(), torch.randn(20, 5).double()
    shots, targets = torch.randint(1, most_shots + 1, (3, 4)), torch.randint(4, (2, 1, 20))
    shots[0, 1] = most_shots
    on_host, radii = wfsl_ext.radii(support, labels), wfsl_ext.radii(support.to(device), labels)
    expected = by_twin(embeds, on_host.centers, on_host, shots, targets, draws=300)
    options = {"shots": shots.to(device), "targets": targets.to(device), "draws": 300}
    found = wfsl_ext.stability(embeds.to(device), radii.centers, radii, **options)
    assert (found.lower.shape, found.exact) == ((2, 3, 20), most_shots == 3)
    torch.testing.assert_close(found[:3], expected[:3], rtol=0, atol=1e-9, check_device=False)
