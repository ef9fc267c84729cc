"""`FewShotClassifier`, against its formulas in plain NumPy and against other classifiers."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import hmean
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import wfsl_ext
from few_shot import REAL, Tasks, at_most
from wfsl_ext import EvidenceWarning, FewShotClassifier, InputError, PrototypeClassifier
from wfsl_ext.classifiers import kernel_scores, neighbour_map

STORED = Path(__file__).parents[1] / "stored" / "few-shot-v4.safetensors"


def blobs(count, seed, classes=3):
    labels = np.arange(count) % classes
    return np.random.default_rng(seed).normal(size=(count, 6)) + 3 * np.eye(6)[labels], labels


(SHOTS, LABELS), UNLABELLED, (QUERIES, TRUTH) = blobs(15, 0), blobs(90, 1)[0], blobs(300, 2)
NAMES = dict(enumerate(3 * np.eye(6)[:3]))


def plain_scores(points, labels, queries, spread=None, sizes=None):
    spread = spread or cdist(points, points, "sqeuclidean").mean()
    means = [points[labels == label].mean(0) for label in np.unique(labels)]
    own, across = (np.exp(-2 * cdist(x, points, "sqeuclidean") / spread) for x in (points, queries))
    weights = np.linalg.solve(own + 0.1 * np.eye(len(own)), np.eye(len(means))[labels])
    sizes = np.bincount(labels) if sizes is None else sizes
    return (
        across @ weights * (hmean(sizes) / sizes) ** 0.4
        - cdist(queries, means, "sqeuclidean") / spread
    )


def plain_map(rows, links):
    graph = np.zeros((len(rows),) * 2)
    np.put_along_axis(graph, cdist(rows, rows).argsort(1)[:, 1 : links + 1], 1, 1)
    graph = graph + graph.T
    walked = np.linalg.matrix_power(graph / graph.sum(1, keepdims=True), 4) @ rows
    return lambda points: points + walked[cdist(points, rows).argsort(1)[:, :links]].mean(1)


def test_the_scores_are_those_of_the_formula():
    found = FewShotClassifier().fit(SHOTS[:13], LABELS[:13]).decision_function(QUERIES)
    np.testing.assert_allclose(found, plain_scores(SHOTS[:13], LABELS[:13], QUERIES), atol=1e-10)


def test_names_are_shots_and_everything_is_mapped(monkeypatch):
    monkeypatch.setattr(neighbour_map, "_FADE", 1e-12)
    repeated = np.r_[UNLABELLED, UNLABELLED[:9], SHOTS]
    model = FewShotClassifier().fit(SHOTS, LABELS, names=NAMES, unlabelled=repeated)
    moved, points = plain_map(UNLABELLED, 5), np.r_[SHOTS, [*NAMES.values()]]
    expected = plain_scores(moved(points), np.r_[LABELS, :3], moved(QUERIES))
    np.testing.assert_allclose(model.decision_function(QUERIES), expected, atol=1e-5)
    assert (model.unlabelled_count_, model.named_.all(), model.counts_.sum()) == (90, True, 15)


def test_the_estimate_is_that_of_fitting_again_without_each_fold():
    """A shot's copy leaves with it, and a class's only shot stays."""
    points, labels = blobs(12, 3)
    points, labels = np.r_[points / [1, 2, 2, 1, 1, 1], [[9.0] * 6]], np.r_[labels, 3]
    rows, right = np.r_[:13, 0, 0], []
    spread = cdist(points[rows], points[rows], "sqeuclidean").mean()
    for fold in np.arange(12).reshape(4, 3):
        kept = rows[~np.isin(rows, fold)]
        right.extend(
            plain_scores(
                points[kept], labels[kept], points[fold], spread, np.bincount(labels)
            ).argmax(1)
            == labels[fold]
        )
    assert (
        0
        < FewShotClassifier().fit(points[rows], labels[rows]).estimate_.accuracy
        == np.mean(right)
        < 1
    )
    assert FewShotClassifier().fit(points[[0, 1, 0]], labels[[0, 1, 0]]).estimate_ is None


def test_classes_that_cannot_be_tested_may_have_any_accuracy():
    points = np.r_[blobs(20, 0, classes=1)[0], 50 * np.random.default_rng(0).normal(size=(20, 6))]
    estimate = FewShotClassifier().fit(points, np.r_[[0] * 20, 1:21]).estimate_
    assert estimate.accuracy == 1
    assert estimate.interval[0] < 0.5


def test_fewer_centres_give_nearly_the_same_rule(monkeypatch):
    points, labels = blobs(600, 0)
    points[300:] = points[:300]
    exact = FewShotClassifier().fit(points, labels)
    monkeypatch.setattr(kernel_scores, "_MOST_EXACT", 500)
    monkeypatch.setattr(kernel_scores, "_CENTERS", 250)
    model = FewShotClassifier().fit(points, labels)
    assert len(model._learned["centers"]) == 250
    assert np.mean(model.predict(QUERIES) == exact.predict(QUERIES)) > 0.98
    assert model.estimate_.interval[0] < model.score(QUERIES, TRUTH) < model.estimate_.interval[1]


@parametrize_with_checks([FewShotClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize(("unit", "offset"), [(3.7, 0), (1e-150, 0), (1e150, 0), (1, 1e6)])
def test_an_answer_depends_on_neither_the_unit_nor_the_batch(unit, offset, whole_numbers):
    """Whole numbers have many ties among the neighbours."""

    def fitted(moved):
        return FewShotClassifier(reject=0.1).fit(moved(SHOTS), LABELS, unlabelled=moved(UNLABELLED))

    plain = np.round if whole_numbers else np.asarray
    model, expected = (
        fitted(lambda x: plain(x) * unit + offset),
        fitted(plain).decide(plain(QUERIES)),
    )
    queries = plain(QUERIES) * unit + offset
    found = model.decide(queries)
    assert found.label.tolist() == expected.label.tolist()
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-3)
    alone = [model.confidence(query[None])[0] for query in queries[:20]]
    np.testing.assert_allclose(alone, found.confidence[:20], atol=1e-9)


@pytest.mark.filterwarnings("ignore:.* is not used")
def test_sparse_rows_with_nothing_in_common_are_no_neighbours():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    words = np.zeros((400, 600))
    for row, label in zip(words, labels, strict=True):
        row[300 * label + random.choice(300, 3, replace=False)] = random.random(3)
    words /= np.linalg.norm(words, axis=1, keepdims=True)
    models = {
        u: FewShotClassifier().fit(u * words[:40], labels[:40], unlabelled=u * words[40:300])
        for u in (1, 3)
    }
    assert models[1].unlabelled_count_ > 200
    np.testing.assert_allclose(
        *(m.predict_proba(u * words[300:]) for u, m in models.items()), atol=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_large_classes_do_not_swamp_small_ones(name, pool_named):
    tasks, leads = Tasks(name, pool_named), []
    for _ in range(20):
        shots, queries = tasks.draw(10, [15, 15, 15, 15, 2, 2, 2, 2, 2, 2], 5)
        leads.append(
            np.subtract(
                *(
                    rule().fit(*tasks[shots]).score(*tasks[queries])
                    for rule in (FewShotClassifier, PrototypeClassifier)
                )
            )
        )
    assert np.mean(leads) > -0.005


def test_a_wild_shot_costs_only_its_own_class():
    points, labels = blobs(31, 0)
    points[0] *= 1e9
    others = TRUTH > 0
    assert FewShotClassifier().fit(points, labels).score(QUERIES[others], TRUTH[others]) > 0.93


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shots", [1, 5, 10])
@pytest.mark.parametrize("name", REAL)
def test_it_keeps_up_with_the_mean_and_logistic_regression(name, shots, pool_named, draws):
    tasks, accuracies, missed = Tasks(name, pool_named), [], []
    for _ in range(draws // 3):
        fitted, queries = tasks.draw(10, shots, 60)
        models = FewShotClassifier(), PrototypeClassifier(), LogisticRegression(C=100)
        accuracies.append([m.fit(*tasks[fitted]).score(*tasks[queries]) for m in models])
        if estimate := models[0].estimate_:
            missed.append(not estimate.interval[0] <= accuracies[-1][0] <= estimate.interval[1])
    ours, mean, logistic = np.mean(accuracies, 0)
    print(f"{ours:.3f}, mean {mean:.3f}, logistic {logistic:.3f}; missed {sum(missed)}")
    assert ours >= max(mean - 0.005, logistic - 0.01)
    assert sum(missed) <= 0.1 * len(missed)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* is not used")
@pytest.mark.parametrize("name", REAL)
def test_unlabelled_rows_help_and_those_of_other_classes_cost_little(name, pool_named):
    tasks, gains = Tasks(name, pool_named), []
    for _ in range(20):
        shots, rest = tasks.draw(5, 1)
        queries, own = np.split(tasks.random.permutation(rest), [len(rest) // 3])
        others = tasks.random.permutation(tasks.strangers(shots))[:400]
        base, *found = (
            FewShotClassifier().fit(*tasks[shots], unlabelled=rows).score(*tasks[queries])
            for rows in (None, tasks.points[own], tasks.points[others])
        )
        gains.append(np.subtract(found, base))
    assert (np.mean(gains, 0) >= [0, -0.01]).all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (UNLABELLED[:29].repeat(3, 0), "need 30 .* 29 of its 87"),
        (UNLABELLED + 9, "another subject"),
        ([], "0 of its 0"),
    ],
)
def test_unlabelled_rows_that_would_hurt_are_not_used(rows, message):
    with pytest.warns(EvidenceWarning, match=message):
        model = FewShotClassifier().fit(SHOTS, LABELS, unlabelled=rows)
    assert (
        model.confidence(QUERIES) == FewShotClassifier().fit(SHOTS, LABELS).confidence(QUERIES)
    ).all()


def test_a_sample_of_sorted_or_alternating_rows_is_even():
    rows = neighbour_map.even_sample(1_000_000, 50)
    assert np.ptp([np.bincount(rows % 50), np.bincount(rows // 20_000)]) < 150


def test_descriptions_with_the_wrong_labels_are_not_used():
    with pytest.warns(EvidenceWarning, match="names is not used"):
        model = FewShotClassifier().fit(SHOTS, LABELS, names={c: NAMES[(c + 1) % 3] for c in NAMES})
    assert not model.named_.any()
    assert FewShotClassifier().fit(SHOTS[:3], LABELS[:3], names={1: NAMES[1]}).named_.tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("names", [None, False])
@pytest.mark.parametrize("words", [["lost_card", "late_parcel"], ["class_1", "class_2"]])
def test_labels_are_names_only_if_they_mean_something(words, names, word_counts):
    texts = [f"{topic} {row} {row}x" for row in range(6) for topic in ("lost card", "late parcel")]
    model = FewShotClassifier(encoder="m").fit(texts, words * 6, names=names)
    assert model.named_.all() == (names is None and "lost_card" in words)
    assert (words[0].replace("_", " ") in word_counts) == (names is None)


def test_a_held_out_row_that_was_unlabelled_earns_no_credit():
    rows = np.r_[UNLABELLED, QUERIES[:200] + 1e-4]
    model = FewShotClassifier().fit(SHOTS, LABELS, unlabelled=rows)
    with pytest.warns(EvidenceWarning, match="200 of the 300 .* unlabelled rows .* as held_out"):
        found = model.certify(QUERIES, TRUTH)
    assert found.samples == 100 + np.sum(model.predict(QUERIES[:200]) != TRUTH[:200])
    model.fit(SHOTS, LABELS, unlabelled=rows, held_out=QUERIES)
    assert (model.unlabelled_count_, model.certify(QUERIES, TRUTH).samples) == (90, 300)


@pytest.mark.parametrize("unknown", [-1, "other"])
def test_rows_with_the_unknown_label_teach_what_to_leave_unanswered(unknown):
    (points, labels), (queries, truth) = blobs(40, 0, classes=4), blobs(800, 1, classes=4)
    labels, truth = ([unknown if c == 3 else c for c in part.tolist()] for part in (labels, truth))
    model = FewShotClassifier(unknown_label=unknown).fit(points, labels)
    found = model.fit_threshold(queries, truth, error=0.1).decide(queries)
    is_unknown = found.label == unknown
    assert (model.classes_.tolist(), found.set.shape) == ([0, 1, 2], (800, 3))
    assert is_unknown[3::4].mean() > 0.85
    assert not found.answered[is_unknown].any()
    assert (found.nearest[is_unknown] % 4 == 3).all()
    assert model.certify(queries, truth).observed == model.score(queries, truth) > 0.9
    np.testing.assert_allclose(model.predict_proba(queries).sum(1), 1)
    assert FewShotClassifier().fit(points, np.arange(40) % 4 - 1).classes_[0] == -1
    with pytest.warns(EvidenceWarning, match="No row has the unknown label"):
        FewShotClassifier(unknown_label="2").fit(SHOTS, LABELS)


@pytest.mark.slow
def test_rejection_keeps_its_promise_with_names_and_a_map():
    lost = []
    for seed in range(100):
        unlabelled = blobs(90, 1000 + seed)[0]
        model = FewShotClassifier(reject=0.1).fit(
            *blobs(21, seed), names=NAMES, unlabelled=unlabelled
        )
        lost.append(model.rejects(blobs(90, 2000 + seed)[0]).mean())
    assert at_most(lost, 0.1)
    assert model.rejects([[0, 0, 0, 0, 30, 0]]).all()


def with_everything(rows=slice(None)):
    points, labels = blobs(24, 0, classes=4)
    model = FewShotClassifier(reject=0.1, unknown_label=2)
    names = {0: NAMES[0], 3: 3 * np.eye(6)[3]}
    model.fit(points[rows], labels[rows], names=names, unlabelled=blobs(120, 1, classes=4)[0])
    return model, points, labels


def test_more_labels_give_what_one_fit_would():
    model, points, labels = with_everything(np.arange(24) % 4 != 1)
    model.partial_fit(points[1::4], labels[1::4])
    whole = with_everything(np.argsort(labels == 1, kind="stable"))[0]
    np.testing.assert_allclose(
        model.predict_proba(QUERIES), whole.predict_proba(QUERIES), atol=1e-5
    )
    assert model.named_.tolist() == [True, False, True]


@pytest.mark.parametrize("rule", [FewShotClassifier, PrototypeClassifier])
def test_classes_that_are_yet_to_come_get_columns(rule, tmp_path):
    rule().partial_fit(SHOTS, 2 * LABELS, classes=range(6)).save(tmp_path / "model")
    model, plain = wfsl_ext.load(tmp_path / "model"), rule().fit(SHOTS, 2 * LABELS)
    chances = model.predict_proba(QUERIES)
    assert (model.classes_.tolist(), model.counts_.tolist()) == ([*range(6)], [5, 0] * 3)
    assert (chances[:, ::2] == plain.predict_proba(QUERIES)).all()
    assert (chances.argmax(1) == model.predict(QUERIES)).all()
    model.partial_fit(QUERIES[:1], [1]).fit_threshold(QUERIES[1:], 2 * TRUTH[1:], error=None)
    assert model.decide(QUERIES).set.any(0)[[0, 2, 3, 4, 5]].tolist() == [
        True,
        True,
        False,
        True,
        False,
    ]
    assert len(model.fit_threshold(QUERIES[1:], 2 * TRUTH[1:], error=None).classes_) == 6


@pytest.mark.parametrize("how", ["stored", "saved", "pickled"])
def test_it_opens_without_fitting_again(how, tmp_path, monkeypatch):
    model = with_everything()[0].fit_threshold(*blobs(400, 5, classes=4), error=0.1)
    model.save(tmp_path / "model")
    monkeypatch.setattr(kernel_scores, "_exactly", None)
    monkeypatch.setattr(neighbour_map, "smoothed", None)
    path = STORED if how == "stored" else tmp_path / "model"
    loaded = pickle.loads(pickle.dumps(model)) if how == "pickled" else wfsl_ext.load(path)
    found, expected = loaded.decide(QUERIES), model.decide(QUERIES)
    for name, values in vars(expected).items():
        np.testing.assert_allclose(getattr(found, name), values, atol=1e-4)
    assert (loaded.estimate_.accuracy, loaded.audit(QUERIES)) == (
        model.estimate_.accuracy,
        model.audit(QUERIES),
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": {7: NAMES[0]}}, "no class: 7"),
        ({"names": {0: [1.0]}}, "features"),
        ({"names": {0: "words"}}, "need an encoder"),
        ({"names": ["a", "b", "c"]}, "must map labels"),
        ({"unlabelled": UNLABELLED[:, :2]}, "features"),
        ({"unlabelled": UNLABELLED * np.nan}, "unlabelled .*NaN"),
        ({"unlabelled": "inbox.csv"}, "unlabelled must be a list"),
    ],
)
def test_bad_input_leaves_the_classifier_as_it_was(options, message):
    model = FewShotClassifier().fit(SHOTS[:9], LABELS[:9])
    before = model.predict_proba(QUERIES)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(SHOTS, LABELS, **options)
    assert (model.predict_proba(QUERIES) == before).all()


def test_what_it_cannot_promise_is_refused():
    model = FewShotClassifier().fit(SHOTS, LABELS)
    assert model.decide(QUERIES).set is None
    assert not any(hasattr(model, name) for name in ("bound", "forecast", "radii_"))
    with pytest.raises(InputError, match="need held-out points"):
        model.predict_set(QUERIES)
    with pytest.raises(InputError, match="only the nearest mean"):
        model.certify(QUERIES, TRUTH, shift=0.1)
