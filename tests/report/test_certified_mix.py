"""The report's certificate is a floor for the class mix that it claims."""

import collections

import numpy as np
import pytest
from scipy import stats

from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.tail_bounds import clopper_pearson
from wfsl_ext.analysis import forecasting
from wfsl_ext.guarantees.copies import first_repeats
from wfsl_ext.report import certified
from wfsl_ext.report.plan import make_plan
from wfsl_ext.report.quotas import most_in_proportion, proportional_counts


def certify_file(points, labels, seed=0, ways=None, shots=None):
    pool = as_pool(points, labels)
    plan, none = make_plan(pool, ways, shots), np.zeros(len(pool.embeddings), dtype=bool)
    return certified.certify_split(pool, plan, seed, first_repeats(pool), none)


def drawn(sizes, spreads, rng):
    """Classes whose means lie around a circle."""
    labels = np.arange(len(sizes)).repeat(sizes)
    angles = 2 * np.pi * labels / len(sizes)
    noise = rng.normal(size=(len(labels), 6)) * np.asarray(spreads)[labels, None]
    return noise + np.pad(np.c_[np.cos(angles), np.sin(angles)], [(0, 0), (0, 4)]), labels


def true_accuracy(result, points, labels, spreads, rng):
    """Of the certified classifier on new points, with its classes in the file's proportions."""
    rows = result.support_rows
    classes, sizes = np.unique(labels[rows]), np.bincount(labels)
    protos = np.stack([points[rows][labels[rows] == label].mean(0) for label in classes])
    new, new_labels = drawn(sizes * -(-5_000 // len(labels)), spreads, rng)
    given = classes[((protos**2).sum(1) - 2 * new @ protos.T).argmin(1)]
    return (given == new_labels)[np.isin(new_labels, classes)].mean()


def test_one_large_wide_class_among_small_tight_ones():
    rng, spreads = np.random.default_rng(0), [3] + [0.03] * 9
    points, labels = drawn([50_000] + [600] * 9, spreads, rng)
    result = certify_file(points, labels)
    truth = true_accuracy(result, points, labels, spreads, rng)
    assert truth - 0.02 < result.certificate.lower < truth + 0.005 < 0.5
    assert 19_980 < result.certificate.samples <= 20_000  # A few rows are close by chance.


@pytest.mark.parametrize(
    ("sizes", "spreads", "cap", "classes"),
    [
        ([6] * 12 + [40] * 3, [2] * 12 + [0.01] * 3, 20_000, 1_000),
        ([6, 7, 11] * 5, [0.01, 0.01, 2] * 5, 20_000, 1_000),
        ([400] + [8] * 30, [0.001] + [2] * 30, 50, 1_000),
        ([400] + [8] * 30, [2] + [0.001] * 30, 50, 1_000),
        ([8, 60] * 10, [0.01, 2] * 10, 20_000, 6),
    ],
    ids=["exhausted", "rounded", "capped, small are hard", "capped, small are easy", "subset"],
)
def test_it_is_false_in_at_most_one_file_in_twenty(sizes, spreads, cap, classes, monkeypatch):
    monkeypatch.setattr(certified, "_LEAST_POINTS", cap)
    monkeypatch.setattr(certified, "_MOST_POINTS", cap)
    monkeypatch.setattr(forecasting, "_ENOUGH_CLASSES", classes)
    rng, gaps = np.random.default_rng(0), []
    for seed in range(60):
        points, labels = drawn(sizes, spreads, rng)
        result = certify_file(points, labels, seed, ways=2)
        gaps.append(true_accuracy(result, points, labels, spreads, rng) - result.certificate.lower)
    false = np.count_nonzero(np.array(gaps) < 0)
    print(f"false in {false} of {len(gaps)}; mean gap {np.mean(gaps):.3f}")
    assert false <= stats.binom.ppf(0.99, len(gaps), 0.05)
    assert np.mean(gaps) < 0.25


class Scripted:
    """Takes the branches that it is told to, in place of a random generator."""

    def __init__(self, choices):
        self.choices, self.open_range = list(choices), None

    def integers(self, high):
        if not self.choices:
            self.open_range = self.open_range or high
            return 0
        return self.choices.pop(0)


def law_of_counts(sizes, total, choices=(), chance=1.0):
    random = Scripted(choices)
    counts = proportional_counts(sizes, total, random)
    if random.open_range is None:
        return collections.Counter({tuple(counts): chance})
    law = collections.Counter()
    for choice in range(random.open_range):
        law.update(law_of_counts(sizes, total, (*choices, choice), chance / random.open_range))
    return law


@pytest.mark.parametrize(
    ("sizes", "total"), [([2, 3, 4], 4), ([1, 1, 3, 2], 3), ([3, 1, 1, 2], 12)]
)
def test_the_rounding_keeps_the_mix_and_the_confidence_exactly(sizes, total):
    sizes = np.array(sizes)
    law, shares = law_of_counts(sizes, total), sizes / sizes.sum()
    assert all(sum(n) == total and (np.abs(n - total * shares) < 1).all() for n in law)
    assert sum(np.multiply(n, chance) for n, chance in law.items()) == pytest.approx(total * shares)

    lowers = np.array([clopper_pearson(right, total, 0.05) for right in range(total + 1)])
    for accuracies in np.random.default_rng(0).beta(0.3, 0.3, size=(200, len(sizes))):
        rights = np.zeros(total + 1)
        for counts, chance in law.items():
            trials = np.array([chance])
            for accuracy in accuracies.repeat(counts):
                trials = np.convolve(trials, [1 - accuracy, accuracy])
            rights += trials
        assert rights[lowers > shares @ accuracies].sum() <= 0.05
        assert rights[-1] <= stats.binom.pmf(total, total, shares @ accuracies) + 1e-12


def test_no_class_is_asked_for_more_than_its_shots_leave():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shots = rng.integers(1, 9)
        sizes = shots + rng.integers(1, 30, size=rng.integers(2, 9))
        total = most_in_proportion(sizes, shots)
        assert (proportional_counts(sizes, total, rng) <= sizes - shots).all()
        assert ((total + 1) * sizes > (sizes - shots) * sizes.sum()).any()


@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "cifarfs-dinov2", "omniglot-conv4"])
def test_ordinary_files_keep_their_rows_and_get_no_note(name, pool_named):
    points, labels = pool_named(name)
    result = certify_file(points, labels)
    assert result.certificate.samples >= len(labels) - len(result.support_rows) - 3
    assert len(result.notes) == (name == "banking77-minilm")  # One of its rows is a true repeat.


def test_the_notes_name_the_mix(monkeypatch):
    rng = np.random.default_rng(0)
    (note,) = certify_file(*drawn([300, 6, 294], [1] * 3, rng)).notes
    assert "only 100 of 585 rows" in note
    assert "class 1 has only 1 left" in note

    points, labels = drawn([10, 100], [0.01] * 2, rng)
    copies = np.where(labels == 0, 90, 1)
    result = certify_file(points.repeat(copies, 0), labels.repeat(copies))
    assert "the distinct held-out rows" in result.notes[0]
    assert result.certificate.samples <= 105

    monkeypatch.setattr(forecasting, "_ENOUGH_CLASSES", 4)
    (note,) = certify_file(*drawn([20] * 10, [1] * 10, rng), ways=2).notes
    assert "a random 4 of the 10 classes, which hold 40.0%" in note


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_copies_of_right_rows_buy_nothing_when_only_a_sample_is_held_out(noise, monkeypatch):
    monkeypatch.setattr(certified, "_LEAST_POINTS", 300)
    monkeypatch.setattr(certified, "_MOST_POINTS", 300)
    rng = np.random.default_rng(0)
    points, labels = drawn([3000, 3000], [0.1, 0.1], rng)
    mislabelled = np.arange(6000) % 5 == 0
    copies = np.where(mislabelled, 1, 4)
    points, labels = points.repeat(copies, 0), (labels ^ mislabelled).repeat(copies)
    result = certify_file(points + noise * rng.normal(size=points.shape), labels)
    assert 0.6 < result.certificate.lower < 0.8
