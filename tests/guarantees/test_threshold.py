"""`fit_threshold` and `answers`, and the certificate for what `predict` really says."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from few_shot import AWKWARD, REAL, Tasks, repeats_among
from wfsl_ext import EvidenceWarning, FewShotClassifier, InputError, PrototypeClassifier
from wfsl_ext.guarantees.cutoffs import CutoffSearch


def blobs(count, seed, classes=3):
    labels = np.arange(count) % classes
    return np.random.default_rng(seed).normal(size=(count, 4)) + 3 * np.eye(4)[labels], labels


def fitted(**options):
    return PrototypeClassifier(**options).fit(*blobs(30, 0))


def search_on(certainty, right, rows=None, accepted=None, risk=0.05):
    repeats = repeats_among(np.arange(len(right)) if rows is None else rows)
    return CutoffSearch(
        certainty, right | True if accepted is None else accepted, right, repeats, risk
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:too few points")
@pytest.mark.parametrize("rule", [PrototypeClassifier, FewShotClassifier])
@pytest.mark.parametrize("traffic", ["members", "strangers", "rejected", "skewed", "pasted"])
@pytest.mark.parametrize("name", REAL + AWKWARD)
def test_the_promise_seldom_fails(name, traffic, rule, pool_named, draws):
    """The traffic is a finite set of rows, so the true error of any cutoff can be counted."""
    tasks, failures, shares = Tasks(name, pool_named), [], []
    strangers = 0.1 * (traffic in ("strangers", "rejected"))
    for _ in range(draws // 20):
        shots, members = tasks.draw(min(20, len(tasks.members) - 2 * (strangers > 0)), 5)
        others = tasks.random.permutation(tasks.strangers(shots))[: int(strangers * len(members))]
        points, labels = tasks[np.r_[members, others]]
        model = rule(reject=0.05 if traffic == "rejected" else None).fit(*tasks[shots])
        (certainty,), given = (
            model._read(model._rows(points).vectors, model._certainty),
            model.predict(points),
        )
        mix = 1 / (1 + labels % 20) ** (2.0 * (traffic == "skewed"))
        for rows in tasks.random.choice(len(points), size=(20, 500), p=mix / mix.sum()):
            kept = np.arange(500) % (250 if traffic == "pasted" else 500)
            rows = rows[kept]
            search = search_on(certainty[rows], given[rows] == labels[rows], kept, given[rows] >= 0)
            answered = (certainty > (search.lowest(0.05) or np.inf)) & (given >= 0)
            failures.append(mix @ (answered & (given != labels)) > 0.05 * (mix @ answered))
            shares.append(answered.mean())
    print(f"fails in {np.mean(failures):.3f} of draws, and answers {np.mean(shares):.3f}")
    assert np.mean(failures) <= 0.05
    if traffic == "members":
        assert np.mean(shares) >= {"banking77-minilm": 0.55, "cifarfs-dinov2": 0.30}.get(name, 0)


@pytest.mark.parametrize("rows", [60, 400])
@pytest.mark.parametrize("levels", [3, 1000])
def test_when_every_cutoff_is_just_too_wrong(levels, rows):
    """The hardest case: any answer at all breaks the promise."""
    random = np.random.default_rng(0)
    found = [
        search_on(certainty, random.random(rows) > 0.2001, risk=0.2).lowest(0.2)
        for certainty in random.integers(1, levels, size=(1000, rows)) / levels
    ]
    assert 0 < np.mean([cutoff is not None for cutoff in found]) <= 0.2


@pytest.mark.slow
@pytest.mark.parametrize("slope", [0, 0.1, 0.5])
def test_the_error_that_it_offers_can_be_taken(slope):
    """Though that error was chosen by looking at the same rows."""
    random, failures = np.random.default_rng(0), []
    for certainty in random.random((400, 300)):
        search = search_on(certainty, random.random(300) > 0.1 + slope * (1 - certainty))
        error = search.least_error(0.05)
        failures.append(0.1 + slope * (1 - max(0, search.lowest(error))) / 2 > error)
    assert np.mean(failures) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "error"), [(150, 0.1), (300, 0.1), (300, 0.05)])
@pytest.mark.parametrize(
    ("worst", "power"), [(0.6, 3), (0.6, 20), (0.02, 0), (0.06, 0), (0.9, 1.5)]
)
def test_many_cutoffs_answer_about_as_much_as_few_or_more(rows, error, worst, power):
    random, gains = np.random.default_rng(0), []
    for certainty in random.random((400, rows)):
        search = search_on(certainty, random.random(rows) > worst * (1 - certainty) ** power)
        few, many = (
            found.min(initial=1).clip(0)
            for found in (search._among_few(error), search._among_many(error))
        )
        gains.append(few - many)
    assert np.mean(gains) > -0.03


@pytest.mark.parametrize("reject", [None, 0.1])
def test_with_few_rows_it_is_the_lowest_eighth_that_passes(reject):
    points, labels = blobs(360, 1)
    points[:9], labels[:9] = np.random.default_rng(2).normal(size=(9, 4)), 7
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
    assert f"{len(rows) / 360:.0%} of inputs, and at most 4% of" in str(model.threshold_)
    assert model.answers([[1e3, 0, 0, 0]]).tolist() == [reject is None]


def test_the_rows_that_choose_the_cutoffs_test_none_not_even_through_a_copy():
    """All the rows are right, but those that were not set aside are copies of those that were."""
    aside = np.random.default_rng(0).permutation(1000)[:100]
    rows = np.resize(aside, 1000)
    rows[aside] = aside
    assert not len(search_on(rows / 1000, rows >= 0, rows)._among_many(0.03))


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
    with pytest.warns(
        EvidenceWarning, match="about 1 more like these, or 99 in all. .* error of 6%"
    ):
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
