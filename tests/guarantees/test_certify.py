"""Certificates, against exact distributions and against an adversary."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy import optimize, stats

import wfsl_ext
from few_shot import floor_of
from wfsl_ext import EvidenceWarning, InputError, certify
from wfsl_ext._core.tail_bounds import clopper_pearson, hoeffding_bentkus
from wfsl_ext.guarantees.shift import decision_margins

pytestmark = pytest.mark.slow

COSTS = ["manhattan", "euclidean"]
LINE = np.array([[-1.0], [1.0]])
POOLS = {"digits": 5, "banking77-minilm": 5, "cifarfs-dinov2": 5, "omniglot-conv4": 20}


def scored(right, samples, **options):
    """The certificate of a sample with so many points right."""
    targets = np.arange(samples) % 2
    sides = np.where(np.arange(samples) < right, targets, 1 - targets)
    across = np.random.default_rng(0).normal(size=(samples, 20))  # So that no row is a copy.
    return certify(np.c_[LINE[sides], across], np.c_[LINE, np.zeros((2, 20))], targets, **options)


def is_right(points, protos, targets):
    squares = ((points[:, None] - protos) ** 2).sum(-1)
    return (squares <= squares[np.arange(len(points)), targets, None]).sum(1) == 1


def cheapest_moves(points, protos, targets, cost):
    """For each point, the shortest step that takes it just past a boundary of its class."""
    moves = np.zeros_like(points)
    for row in np.flatnonzero(is_right(points, protos, targets)):
        own = protos[targets[row]]
        rivals = np.delete(protos, targets[row], 0)
        directions = normals = rivals - own
        if cost == "manhattan":
            directions = normals * (np.arange(len(own)) == np.abs(normals).argmax(1)[:, None])
        needed = (normals * ((rivals + own) / 2 - points[row])).sum(1)
        steps = directions * (needed / (directions * normals).sum(1))[:, None]
        moves[row] = steps[length(steps, cost).argmin()] * (1 + 1e-9)
    return moves


def length(vectors, cost):
    return np.linalg.norm(vectors, 1 if cost == "manhattan" else 2, axis=-1)


def attacked_accuracy(points, protos, targets, cost, shift):
    """Spends the whole budget, on the cheapest points first. The last may move only in part."""
    moves = cheapest_moves(points, protos, targets, cost)
    prices = length(moves, cost)
    order = np.argsort(prices)
    left = shift * len(points) - (np.cumsum(prices[order]) - prices[order])
    moved = np.empty(len(points))
    moved[order] = np.clip(left / np.maximum(prices[order], 1e-300), 0, 1)
    assert moved @ prices == pytest.approx(shift * len(points))
    before, after = (is_right(at, protos, targets) for at in (points, points + moves))
    return np.mean((1 - moved) * before + moved * after)


@pytest.mark.parametrize(("samples", "lower"), [(25, 0.887), (59, 0.950), (299, 0.990)])
def test_with_no_errors(samples, lower):
    result = scored(samples, samples)
    assert (result.observed, result.samples) == (1, samples)
    assert result.lower == pytest.approx(lower, abs=6e-4)
    assert type(result.lower) is type(result.observed) is float


@pytest.mark.parametrize("confidence", [0.75, 0.95, 0.999])
def test_it_is_clopper_pearson(confidence):
    for right in (2, 17, 39, 40):
        exact = stats.binomtest(right, 40, alternative="greater").proportion_ci(confidence).low
        assert scored(right, 40, confidence=confidence).lower == pytest.approx(exact)
    assert scored(1, 40, confidence=confidence).lower == pytest.approx((1 - confidence) / 40)
    assert scored(0, 40, confidence=confidence).lower == 0


@pytest.mark.parametrize("risk", [0.05, 0.25])
def test_fixed_counts_of_unlike_classes_keep_the_confidence(risk):
    chances = np.union1d(np.linspace(0, 1, 21), [risk * 1.001, 1 - risk * 1.001])
    for sizes in [(1, 1), (1, 5), (3, 3), (2, 18)]:
        total = sum(sizes)
        counts = np.arange(total + 1)
        exact = np.array([clopper_pearson(right, total, risk) for right in counts])
        general = hoeffding_bentkus(1 - counts / total, total, risk)
        tables = [stats.binom.pmf(np.arange(size + 1), size, chances[:, None]) for size in sizes]
        for i, j in itertools.product(range(len(chances)), repeat=2):
            truth = np.dot(sizes, chances[[i, j]]) / total
            distribution = np.convolve(tables[0][i], tables[1][j])
            assert distribution[exact > truth + 1e-12].sum() <= risk + 1e-9
        assert (general <= exact + 1e-12).all()


@pytest.mark.parametrize(("loss", "samples"), [(0, 30), (0.013, 500), (0.4, 77), (0.9, 2000)])
def test_hoeffding_bentkus_inverts_its_tail(loss, samples):
    def excess(mean):
        hoeffding = math.exp(-samples * stats.entropy([loss, 1 - loss], [mean, 1 - mean]))
        return (
            min(hoeffding, math.e * stats.binom.cdf(math.ceil(loss * samples), samples, mean))
            - 0.01
        )

    expected = 1 - optimize.brentq(excess, loss + 1e-9, 1 - 1e-9)
    assert hoeffding_bentkus(np.array([loss]), samples, 0.01) == pytest.approx(expected)


@pytest.mark.parametrize("cost", COSTS)
def test_a_margin_is_the_shortest_way_to_a_wrong_decision(cost):
    rng = np.random.default_rng(0)
    protos, targets = rng.normal(size=(4, 6)), rng.integers(4, size=200)
    points = protos[targets] + rng.normal(size=(200, 6))
    margins = decision_margins(*map(torch.tensor, (points, protos, targets)), cost, 1.0)
    moves, right = cheapest_moves(points, protos, targets, cost), is_right(points, protos, targets)
    assert 0.5 < right.mean() < 1
    np.testing.assert_allclose(margins, length(moves, cost), rtol=1e-7)
    assert not is_right(points + moves, protos, targets).any()
    for steps in rng.standard_t(1, size=(50, 200, 6)):
        nearly = points + steps * (0.999 * margins / length(steps, cost))[:, None]
        assert (is_right(nearly, protos, targets) == right).all()


@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("costs", [[None] * 10, COSTS * 5], ids=["unshifted", "shifted"])
@pytest.mark.parametrize("name", POOLS)
def test_it_is_false_in_at_most_one_draw_in_twenty(name, costs, pool_named):
    """What is left of a task's classes is the population, so its accuracy is known exactly."""
    points, labels = pool_named(name)
    rng, ways, slack = np.random.default_rng(0), POOLS[name], []
    members = [points[labels == label].astype(np.float64) for label in np.unique(labels)]
    for cost in costs:
        task = [rng.permutation(members[i])[:105] for i in rng.permutation(len(members))[:ways]]
        protos = np.stack([rows[:5].mean(0) for rows in task])
        population = np.concatenate([rows[5:] for rows in task])
        targets = np.repeat(np.arange(ways), [len(rows) - 5 for rows in task])
        options, truth = {}, is_right(population, protos, targets).mean()
        if cost:
            typical = np.median(length(cheapest_moves(population, protos, targets, cost), cost))
            options = {"shift": typical * rng.choice([0.002, 0.02, 0.1]), "ground_cost": cost}
            truth = attacked_accuracy(population, protos, targets, cost, options["shift"])
        for samples in (25, 100, 200, 500) * 25:
            drawn = np.sort(rng.integers(len(targets), size=samples))  # Class by class.
            sample = map(torch.from_numpy, (population[drawn], protos, targets[drawn]))
            slack.append(truth - floor_of(*sample, **options))
    false = int(np.sum(np.array(slack) < 0))
    print(f"{name}: false in {false} of {len(slack)}; mean slack {np.mean(slack):.3f}")
    assert false <= stats.binom.ppf(0.99, len(slack), 0.05)
    assert np.mean(slack) < (0.2 if any(costs) else 0.08)


@pytest.mark.parametrize("cost", COSTS)
def test_many_points_close_in_on_the_worst_case(cost):
    rng = np.random.default_rng(0)
    protos, targets = 3 * np.eye(3), np.arange(6000) % 3
    points = protos[targets] + rng.normal(size=(6000, 3))
    lowers = [certify(points, protos, targets).lower]
    for shift in (1e-4, 0.02, 0.3):
        lowers.append(certify(points, protos, targets, shift=shift, ground_cost=cost).lower)
        assert 0 < attacked_accuracy(points, protos, targets, cost, shift) - lowers[-1] < 0.04
    assert lowers == sorted(lowers, reverse=True)
    assert certify(points, protos, targets, shift=1e308, ground_cost=cost).lower == 0


def test_ties_are_errors_however_they_round():
    rng = np.random.default_rng(0)
    for _ in range(100):
        offset = rng.normal(size=40)
        protos = np.stack([offset, rng.permutation(offset)])
        assert len({sum(Fraction(value) ** 2 for value in proto) for proto in protos}) == 1
        assert certify(np.zeros((2, 40)), protos, [0, 1]).observed == 0
    copies = np.array([[0.0], [0.0], [9.0]])
    assert certify([[1.0], [-1.0], [11.0]], copies, [0, 1, 2], shift=0.1).observed == 1 / 3
    assert certify(copies[:2], copies[:2], [0, 1], shift=0.1).lower == 0


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e6)])
def test_the_unit_and_the_origin_do_not_matter(scale, offset):
    rng = np.random.default_rng(0)
    protos, targets = 3 * np.eye(3), np.arange(300) % 3
    points = protos[targets] + rng.normal(size=(300, 3))
    moved = certify(points * scale + offset, protos * scale + offset, targets, shift=0.01 * scale)
    assert moved.lower == pytest.approx(certify(points, protos, targets, shift=0.01).lower)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int64])
def test_any_type_is_judged_exactly(dtype):
    points, targets = torch.randint(-9, 9, (200, 12)), torch.arange(200) % 3
    protos = points[:3].to(dtype).requires_grad_(dtype.is_floating_point)
    expected = is_right(points.numpy(), points[:3].numpy(), targets.numpy())[3:].mean()
    assert certify(points[3:].to(dtype), protos, targets[3:]).observed == expected


def test_samples_needed():
    assert [scored(6, 6).samples_needed(goal) for goal in (0.95, 0.99, 1)] == [59, 299, None]
    result = scored(92, 100)
    needed = result.samples_needed(0.9)
    assert scored(92 * needed // 100, needed).lower >= 0.9
    assert scored(92 * (needed - 1) // 100, needed - 1).lower < 0.9
    assert result.samples_needed(result.lower) <= 100
    assert result.samples_needed(0.92) is None
    with pytest.raises(InputError, match="fraction from 0 to 1, got 90"):
        result.samples_needed(90)


def test_samples_needed_under_a_shift():
    result = scored(10, 10, shift=0.05)
    needed = result.samples_needed(0.9)
    assert scored(needed, needed, shift=0.05).lower >= 0.9
    assert scored(needed - 1, needed - 1, shift=0.05).lower < 0.9
    assert result.samples_needed(0.96) is None  # The shift alone costs 0.05.


def test_six_points_give_a_weak_bound_and_a_missing_class_is_named():
    """MAPIE 452, 294."""
    protos, targets = 5 * np.eye(3), [0, 0, 0, 2, 2, 2]
    with pytest.warns(EvidenceWarning, match="no held-out point: class 1") as caught:
        result = certify(protos[targets] + np.r_[np.eye(3), -np.eye(3)], protos, targets)
    assert caught[0].filename == __file__
    assert result.lower == pytest.approx(0.05 ** (1 / 6))
    assert result.missing_classes == (1,)
    assert "6 cannot show more than 61%" in result.notes[0]
    assert scored(29, 29).notes == ()


def test_no_points_certify_nothing():
    with pytest.warns(EvidenceWarning):
        result = certify(np.empty((0, 1)), LINE, [], shift=1)
    assert (result.lower, result.samples, result.samples_needed(0.5)) == (0, 0, None)
    assert math.isnan(result.observed)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"embeds": [[0.0], [math.nan]]}, "embeds has a NaN or an infinity in row 1"),
        ({"protos": [[math.inf], [1.0]]}, "protos has a NaN or an infinity in row 0"),
        ({"embeds": np.ones((2, 3))}, r"embeds must have shape \[points, 1\]"),
        ({"protos": LINE[:1]}, "two classes or more"),
        ({"protos": LINE[None]}, "protos must have shape"),
        ({"targets": [0]}, "each of the 2 rows"),
        ({"targets": [0, -1]}, "from 0 to 1, got -1 in row 1"),
        ({"targets": [2, 0]}, "got 2 in row 0"),
        ({"targets": [0.0, 1.0]}, "targets must hold integers"),
        ({"confidence": 0.5}, "at least 0.75"),
        ({"confidence": 95}, "below 1"),
        ({"confidence": "high"}, "confidence must be one number"),
        ({"shift": -1}, "shift must be finite and not negative"),
        ({"shift": math.nan}, "shift must be finite"),
        ({"ground_cost": "cosine"}, "'manhattan' or 'euclidean'"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((InputError, TypeError), match=message):
        wfsl_ext.certify(**{"embeds": LINE, "protos": LINE, "targets": [0, 1], **changes})
