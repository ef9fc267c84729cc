"""Sets, confidences and audits that rest on held-out rows."""

import numpy as np
import pytest
from scipy.stats import binomtest

from few_shot import AWKWARD, REAL, Tasks, at_most, gaussian_pool
from wfsl_ext import EvidenceWarning, FewShotClassifier, InputError, PrototypeClassifier, Threshold
from wfsl_ext.guarantees.audit import verdict_on

pytestmark = pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
RULES = [FewShotClassifier, PrototypeClassifier]
POINTS, LABELS = gaussian_pool([300, 300, 300, 100], separation=0.7)
SHOTS = np.flatnonzero(LABELS < 3)[:15]


@pytest.mark.parametrize("rule", RULES)
def test_the_p_values_are_those_of_split_conformal_prediction(rule):
    model, rows = rule().fit(POINTS[SHOTS], LABELS[SHOTS]), np.r_[100:200, 100:130]
    scores = model.decision_function(POINTS)
    under = scores.max(1, keepdims=True) - scores
    own, again = (
        np.array([under[r, LABELS[r]] for r in part if LABELS[r] < 3])
        for part in (rows[:100], rows[100:])
    )
    distinct, repeats = ((kept >= under[200:, :, None]).sum(2) for kept in (own, again))
    model.fit_threshold(POINTS[rows], LABELS[rows], error=None)
    expected = (1 + distinct + repeats) / (1 + len(own) + repeats)
    np.testing.assert_allclose(model.p_values(POINTS[200:]), expected)
    assert (model.threshold_, model.decide(POINTS).answered) == (None, None)
    with pytest.warns(EvidenceWarning, match="every class is in every set"):
        assert model.predict_set(POINTS, 0.005).all()


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_the_confidence_rises_strictly_and_the_cutoff_is_one(rule, noise):
    model, labels = rule().fit(POINTS[SHOTS], LABELS[SHOTS]), np.roll(LABELS, int(noise))
    (certainty,) = model._read(model._rows(POINTS).vectors, model._certainty)
    model.fit_threshold(POINTS[100:], labels[100:], error=0.2)
    confidence = model.confidence(POINTS)
    assert (np.diff(confidence[certainty.argsort()]) > 0).all()
    assert (model.answers(POINTS) == (confidence > model.threshold_.cutoff)).all()
    assert model.answers(POINTS[100:]).sum() == model.threshold_.answered
    assert confidence.mean() == pytest.approx(model.score(POINTS, labels), abs=0.03)


def skewed_traffic(tasks, rule):
    """A classifier from equal classes, and rows whose classes are far from equal, or strangers."""
    shots, members = tasks.draw(min(20, len(tasks.members) - 2), 5)
    chances = 1 / (1 + np.unique(tasks.labels[members], return_inverse=True)[1])
    members = tasks.random.choice(
        members, len(members) // 2, replace=False, p=chances / chances.sum()
    )
    strangers = tasks.random.permutation(tasks.strangers(shots))[: len(members) // 10]
    return rule().fit(*tasks[shots]), tasks.random.permutation(np.r_[members, strangers])


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", REAL + AWKWARD)
def test_sets_cover_and_confidences_are_calibrated_on_a_skewed_mix(name, rule, pool_named, draws):
    tasks, missed, excesses = Tasks(name, pool_named), [], np.zeros(10)
    for _ in range(draws // 4):
        model, rows = skewed_traffic(tasks, rule)
        held_out, (points, labels) = rows[::2], tasks[rows[1::2]]
        pasted = np.r_[held_out, held_out[:20]]
        found = model.fit_threshold(*tasks[pasted], error=None).decide(points)
        if not model.certified_:  # Every row repeated a shot.
            continue
        is_known = np.isin(labels, model.classes_)
        missed.append(1 - (found.set & (model.classes_ == labels[:, None])).any(1)[is_known].mean())
        bins = np.minimum(found.confidence * 10, 9).astype(int)
        excesses += np.bincount(bins, found.confidence - (found.label == labels), 10) / len(labels)
    error = abs(excesses).sum() / len(missed)
    print(f"sets miss {np.mean(missed):.3f}, calibration error {error:.3f}")
    assert at_most(missed, 0.1)
    assert error < 0.04 or name == "repeated rows"  # It has 32 distinct rows in all.


@pytest.mark.parametrize("wrong", range(0, 40, 3))
def test_the_verdict_follows_the_exact_interval(wrong):
    right, threshold = np.arange(200) >= wrong, Threshold(0.5, 0.1, 0.95, 1, 1, 0)
    low, high = binomtest(wrong, 200).proportion_ci(0.9)
    expected = "broken" if low > 0.1 else "holds" if high <= 0.1 else "unclear"
    assert verdict_on(threshold, right, right & False) == expected


@pytest.mark.parametrize("wrong", [0, 2])
def test_repeats_support_no_verdict(wrong):
    right, threshold = np.tile(np.arange(10) >= wrong, 50), Threshold(0.5, 0.1, 0.95, 1, 1, 0)
    assert verdict_on(threshold, right, np.arange(500) >= 10) == "unclear"
    assert verdict_on(threshold, right, right & False) != "unclear"


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "cifarfs-dinov2", "heavy tails"])
def test_an_audit_is_quiet_on_unchanged_traffic_and_finds_new_classes(
    name, rule, pool_named, draws
):
    tasks, found = Tasks(name, pool_named), []
    for _ in range(draws // 2):
        shots, members = tasks.draw(len(tasks.members) * 3 // 5, 5)
        held_out, new = np.split(tasks.random.permutation(members)[:1000], 2)
        model = rule().fit(*tasks[shots]).fit_threshold(*tasks[held_out], error=0.1)
        same = model.audit(*tasks[np.r_[new, new[:5].repeat(40)]])
        mixed = np.r_[new[:300], tasks.random.permutation(tasks.strangers(shots))[:200]]
        found.append(
            [same.verdict == "broken", same.shifted, model.audit(tasks.points[mixed]).shifted]
        )
    broken, false_alarms, caught = np.transpose(found)
    print(
        f"broken {broken.mean():.3f}, shifted {false_alarms.mean():.3f}, caught {caught.mean():.3f}"
    )
    assert broken.mean() <= 0.05
    assert at_most(false_alarms, 0.01)
    assert caught.mean() >= 0.9


@pytest.mark.slow
def test_easy_inputs_that_keep_coming_are_no_shift_in_a_larger_batch():
    points, labels = gaussian_pool([3000] * 3, separation=0.7)
    model, random = FewShotClassifier().fit(points[:30], labels[:30]), np.random.default_rng(0)
    easy, shifted = np.argsort(-model.confidence(points))[:100], []
    for _ in range(30):
        rows = np.where(
            random.random(2300) < 0.5, random.choice(easy, 2300), random.integers(30, 9000, 2300)
        )
        model.fit_threshold(points[rows[:300]], labels[rows[:300]], error=None)
        shifted.append(model.audit(points[rows[300:]]).shifted)
    assert sum(shifted) <= 1


def test_an_audit_counts_what_decide_says():
    model = FewShotClassifier().fit(POINTS[SHOTS], LABELS[SHOTS])
    with pytest.raises(InputError, match="call fit_threshold"):
        model.audit(POINTS)
    model.fit_threshold(POINTS[100:500], LABELS[100:500], error=0.2)
    points, labels, decided = POINTS[500:], LABELS[500:], model.decide(POINTS[500:])
    found, blind = model.audit(points, labels), model.audit(points)
    wrong = np.sum(decided.answered & (decided.label != labels))
    assert (found.samples, found.answered, found.wrong) == (500, decided.answered.sum(), wrong)
    assert (blind.answered, blind.wrong, blind.verdict) == (found.answered, None, "unclear")
    assert model.audit(points, labels[::-1]).verdict == "broken"
    with pytest.warns(EvidenceWarning, match="support no verdict"):
        model.audit(POINTS[SHOTS], LABELS[SHOTS])
