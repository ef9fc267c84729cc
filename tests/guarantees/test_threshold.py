"""`fit_threshold` and `answers`, and the certificate for what `predict` really says."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from few_shot import AWKWARD, REAL, Tasks
from wfsl_ext import EvidenceWarning, InputError, PrototypeClassifier
from wfsl_ext.guarantees.threshold import find_threshold


def blobs(count, seed, classes=3):
    labels = np.arange(count) % classes
    return np.random.default_rng(seed).normal(size=(count, 4)) + 3 * np.eye(4)[labels], labels


def fitted(**options):
    return PrototypeClassifier(**options).fit(*blobs(30, 0))


@pytest.mark.filterwarnings("ignore:too few points")
@pytest.mark.parametrize("reject", [None, 0.05])
@pytest.mark.parametrize("strangers", [0, 0.1])
@pytest.mark.parametrize("name", REAL + AWKWARD)
def test_the_promise_seldom_fails(name, strangers, reject, pool_named, draws):
    """The traffic is a finite set of rows, so the true error of any cutoff can be counted."""
    tasks, failures, shares = Tasks(name, pool_named), [], []
    for _ in range(draws // 20):
        shots, members = tasks.draw(min(20, len(tasks.members) - 2 * (strangers > 0)), 5)
        others = tasks.random.permutation(tasks.strangers(shots))[: int(strangers * len(members))]
        points, labels = tasks[np.r_[members, others]]
        model = PrototypeClassifier(reject=reject, reject_scope="overall").fit(*tasks[shots])
        confidences, given = model.confidence(points), model.predict(points)
        for rows in tasks.random.integers(len(points), size=(20, 500)):
            sample = confidences[rows], given[rows] >= 0, given[rows] == labels[rows]
            cutoff = find_threshold(*sample, np.zeros(500, bool), 0.05, 0.95).cutoff
            answered = (confidences > cutoff) & (given >= 0)
            failures.append((given != labels)[answered].sum() > 0.05 * answered.sum())
            shares.append(answered.mean())
    print(f"fails in {np.mean(failures):.3f} of draws, and answers {np.mean(shares):.3f}")
    assert np.mean(failures) <= 0.05
    if not (strangers or reject):
        assert np.mean(shares) >= {"banking77-minilm": 0.55, "cifarfs-dinov2": 0.30}.get(name, 0)


@pytest.mark.parametrize("levels", [3, 1000])
def test_when_every_cutoff_is_just_too_wrong(levels):
    """The hardest case: any answer at all breaks the promise."""
    random, everyone = np.random.default_rng(0), np.ones(400, bool)
    answers = [
        find_threshold(confidences, everyone, random.random(400) > 0.2001, ~everyone, 0.2, 0.8)
        for confidences in random.integers(1, levels, size=(1000, 400)) / levels
    ]
    assert 0 < np.mean([threshold.answered > 0 for threshold in answers]) <= 0.2


@pytest.mark.parametrize("reject", [None, 0.1])
def test_it_is_the_lowest_eighth_that_passes(reject):
    points, labels = blobs(800, 1)
    points[:40], labels[:40] = np.random.default_rng(2).normal(size=(40, 4)), 7
    model = fitted(reject=reject, reject_scope="overall")
    confidences, given = model.confidence(points), model.predict(points)
    ranked = [row for row in np.argsort(confidences) if given[row] >= 0]
    for eighth in range(8):
        rows = ranked[eighth * len(ranked) // 8 :]
        wrong = np.count_nonzero(given[rows] != labels[rows])
        if binom.cdf(wrong, len(rows), 0.04) <= 0.1 / 8:
            break
    assert 0 < eighth < 7
    assert model.fit_threshold(points, labels, error=0.04, confidence=0.9) is model
    assert np.flatnonzero(model.answers(points)).tolist() == sorted(rows)
    assert (model.threshold_.answered, model.threshold_.wrong) == (len(rows), wrong)
    assert f"{len(rows) / 800:.0%} of inputs, and at most 4% of" in str(model.threshold_)
    assert model.answers([[1e3, 0, 0, 0]]).tolist() == [reject is None]


def test_a_common_input_at_the_cutoff_stays_unanswered_when_it_is_embedded_again():
    points, labels = blobs(1000, 1)
    points += 9 * np.eye(4)[labels]
    points[:200], labels[:200] = [1.4, 1.2, 1, 3], 9
    with pytest.warns(EvidenceWarning, match="duplicates"):
        model = fitted().fit_threshold(points, labels)
    again = points * (1 + 1e-6 * np.random.default_rng(0).normal(size=points.shape))
    assert np.flatnonzero(model.answers(again)).tolist() == list(range(200, 1000))


def test_too_few_points_answer_nothing_and_say_how_many_it_takes():
    points, labels = blobs(99, 1)
    points += 9 * np.eye(4)[labels]
    with pytest.warns(EvidenceWarning, match="at least 99 answers"):
        assert not fitted().fit_threshold(points[:98], labels[:98]).answers(points * 1e9).any()
    assert fitted().fit_threshold(points, labels).answers(points).all()
    with pytest.warns(EvidenceWarning, match="It answers nothing"):
        fitted().fit_threshold(points, labels, error=1e-320)


def test_fitted_rows_earn_no_threshold():
    points, labels = blobs(300, 0)
    points += 9 * np.eye(4)[labels]
    with pytest.warns(EvidenceWarning) as caught:
        model = PrototypeClassifier().fit(points, labels).fit_threshold(points, labels)
    assert "given to fit, and earn no credit" in str(caught[0].message)
    assert not model.answers(points).any()


@pytest.mark.parametrize("change", ["fit", "partial_fit"])
def test_new_prototypes_drop_the_threshold(change):
    model = fitted().fit_threshold(*blobs(600, 1))
    with pytest.raises(InputError):
        getattr(model, change)(np.ones((2, 4)), [0])
    assert model.answers(blobs(9, 2)[0]).any()
    with pytest.warns(EvidenceWarning, match="threshold .* is dropped"):
        getattr(model, change)(*blobs(9, 2))
    with pytest.raises(InputError, match="call fit_threshold"):
        model.answers(blobs(9, 2)[0])


@pytest.mark.parametrize("options", [{}, {"reject": 0.2}, {"reject": 0.2, "reject_scope": "class"}])
def test_the_certificate_is_for_what_predict_says(options):
    model, (points, labels) = fitted(**options), blobs(400, 1, classes=4)
    right = np.count_nonzero(model.predict(points) == np.where(labels == 3, -1, labels))
    certificate = model.certify(points, labels)
    assert (certificate.observed, certificate.notes) == (right / 400, ())
    exact = binomtest(right, 400, alternative="greater").proportion_ci(0.95)
    assert certificate.lower == pytest.approx(exact.low)


@pytest.mark.parametrize("shift", [0, 0.01])
def test_without_rejection_it_is_for_the_nearest_class(shift):
    model, held_out = fitted(reject=0.3), blobs(300, 1)
    nearest = model.certify(*held_out, shift=shift, with_rejection=False)
    assert nearest == fitted().certify(*held_out, shift=shift)
    assert nearest.lower > model.score(*held_out) > model.certify(*held_out).lower


def test_bad_input():
    model, (points, labels) = fitted(reject=0.2), blobs(30, 1)
    for call, message in [
        (lambda: model.fit_threshold(points, labels, error=5), "error must be above 0"),
        (lambda: model.fit_threshold(points, labels, confidence=0.5), "at least 0.75"),
        (lambda: model.fit_threshold(points, labels.astype(str)), "classes are numbers, but y"),
        (lambda: model.certify(points, labels, shift=1), "pass with_rejection=False"),
        (lambda: model.predict_set(points, error=0), "error must be above 0"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
