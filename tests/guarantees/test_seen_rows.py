"""No rule for leaving rows out may raise a certificate."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from few_shot import floor_of
from wfsl_ext import PrototypeClassifier
from wfsl_ext._core.tail_bounds import hoeffding_bentkus

pytestmark = pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")


def with_blanks(size, rng):
    """Four classes far apart, where 30% of the rows are one blank vector with any label."""
    labels = rng.integers(4, size=size)
    points = 10 * np.eye(4, 8)[labels] + rng.normal(size=(size, 8))
    return points * (rng.random((size, 1)) > 0.3), labels


def test_blank_rows_that_fit_saw_still_count_against_it():
    rng, gaps = np.random.default_rng(0), []
    for _ in range(60):
        model = PrototypeClassifier().fit(*with_blanks(80, rng))
        lower = model.certify(*with_blanks(1000, rng)).lower
        gaps.append(model.score(*with_blanks(5000, rng)) - lower)
    print(f"false in {np.sum(np.array(gaps) < 0)} of {len(gaps)}; mean gap {np.mean(gaps):.3f}")
    assert np.mean(np.array(gaps) < 0) <= 0.05
    assert np.mean(gaps) < 0.06


def near_the_boundary(size, rng):
    """Two classes, where 30% of the rows are one of two points that are only just right."""
    labels = np.arange(size) % 2
    points = np.c_[5 + rng.random(size), rng.normal(size=(size, 5))]
    points[np.arange(size) % 20 < 6] = 1e-3 * np.eye(6)[0]
    return points * (2 * labels[:, None] - 1), labels


def test_right_rows_that_a_shift_would_turn_still_count_against_it():
    rng = np.random.default_rng(0)
    half = near_the_boundary(40, rng)[0][::2]
    model = PrototypeClassifier().fit(np.r_[half, -half], np.arange(40) // 20)
    points, labels = near_the_boundary(2000, rng)
    assert model.score(points, labels) == 1
    # A tenth of this budget takes the 30% across.
    assert 0.6 < model.certify(points, labels, shift=0.01, ground_cost="euclidean").lower < 0.7
    assert model.certify(points, labels).lower > 0.99


@pytest.mark.parametrize("shift", [0, 0.01])
@pytest.mark.parametrize("noise", [0, 1e-6])
def test_copies_of_the_shots_buy_nothing(noise, shift):
    rng, labels = np.random.default_rng(0), np.arange(110) % 2
    points = rng.normal(size=(110, 100))
    model, rows = (
        PrototypeClassifier().fit(points[:10], labels[:10]),
        np.r_[10:110, [*range(10)] * 90],
    )
    copied = points[rows] + noise * rng.normal(size=(1000, 100))
    honest = model.certify(points[10:], labels[10:], shift=shift)
    assert model.score(copied, labels[rows]) > 0.9
    assert model.certify(copied, labels[rows], shift=shift).lower <= honest.lower + 1e-6 < 0.5


@pytest.mark.parametrize("shift", [0, 0.003, 0.05])
def test_it_is_no_higher_than_under_any_reading_of_the_doubtful_rows(shift):
    rng, protos = np.random.default_rng(0), torch.tensor([[1.0], [-1.0]], dtype=torch.float64)

    def lower(places, doubtful=None):
        points, targets = torch.from_numpy(places[:, None]), torch.zeros(len(places), dtype=int)
        return floor_of(points, protos, targets, doubtful, shift)

    for size in (0, 1, 2, 5, 25, 100, 300) * 2:
        places = rng.choice([-1, 0.002, 0.1, 0.7, 3], p=[0.1, 0.05, 0.05, 0.1, 0.7], size=size)
        places = np.r_[rng.choice([-1, 0.002, 0.1, 0.7, 3], size=4), places]
        ours = lower(places, np.arange(len(places)) < 4)
        for kept in itertools.product([False, True], repeat=4):
            assert ours <= lower(np.r_[places[:4][list(kept)], places[4:]]) + 1e-9


def test_a_whole_number_of_losses_is_not_rounded_up_to_the_next():
    assert 7 / 100 * 100 > 7
    seven, nearly = hoeffding_bentkus(np.array([7, 6.99]) / 100, 100, 0.002)
    assert seven == nearly


def test_samples_needed_counts_the_doubtful_rows_as_they_fared():
    rng = np.random.default_rng(0)
    model = PrototypeClassifier().fit(*with_blanks(80, rng))
    result = model.certify(*with_blanks(500, rng), shift=0.01)
    assert result.samples_needed(result.lower) <= result.samples
    assert result.samples_needed(result.lower + 0.02) > result.samples


def test_certificates_pickled_by_the_first_release():
    stored = pickle.loads(
        (Path(__file__).parents[1] / "stored" / "evidence-v1.pickle").read_bytes()
    )
    assert [old.samples_needed(0.8) for old in stored["certificates"]] == stored["samples_needed"]
