"""`PrototypeClassifier`: scikit-learn's contract, its methods, and rejection."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import wfsl_ext
from wfsl_ext import EvidenceWarning, InputError, NoSpreadWarning, PrototypeClassifier
from wfsl_ext.guarantees.swap.class_rejection import could_belong, points_needed


def blobs(labels, seed=0, separation=8):
    positions = np.unique(labels, return_inverse=True)[1]
    noise = np.random.default_rng(seed).normal(size=(len(labels), 5))
    return noise + separation * np.eye(5)[positions]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:invalid value")
@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("scope", [None, "class", "overall"])
def test_check_estimator(scope, calibrate):
    rejection = {"reject": 0.1, "reject_scope": scope} if scope else {}
    results = check_estimator(PrototypeClassifier(calibrate=calibrate, **rejection), on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert len(results) > 50
    assert failed == ({"check_classifiers_classes", "check_classifiers_train"} if scope else set())


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
def test_in_a_pipeline_it_scores_as_nearest_centroid(pool_named):
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), last), *pool_named("digits"))
        for last in (PrototypeClassifier(), NearestCentroid())
    )
    assert ours.tolist() == theirs.tolist()
    assert ours.mean() > 0.8


@pytest.mark.parametrize(
    "labels",
    [[7, 42, -1, 7, 7], ["b", "a", "é", "a"], [1, 1, 2, 2], [True, False], [2.0, 5.0], [2**62, 1]],
)
def test_labels_come_back_as_given(labels):
    """easyfsl 126, 75."""
    model = PrototypeClassifier().fit(blobs(labels), labels)
    given = model.predict(blobs(labels, seed=1))
    assert isinstance(given, np.ndarray)
    assert [(label, type(label)) for label in given.tolist()] == [(x, type(x)) for x in labels]
    assert np.isfinite(model.prototypes_).all()
    assert model.counts_.tolist() == [labels.count(label) for label in sorted(set(labels))]


def test_scores_are_eq_2_at_any_scale_and_offset():
    labels = [0, 0, 0, 1, 2, 2]
    points, queries = blobs(labels, separation=1), blobs(labels * 9, seed=1, separation=1)
    model = PrototypeClassifier(calibrate=False).fit(points, labels)
    means = np.stack([points[:3].mean(0), points[3], points[4:].mean(0)])
    expected = softmax(-((queries[:, None] - means) ** 2).sum(-1), axis=1)
    np.testing.assert_allclose(model.predict_proba(queries), expected)
    for scale, offset in [(1e-200, 0), (1e200, 0), (1, 1e8)]:
        model.fit(points * scale + offset, labels)
        assert (model.predict(queries * scale + offset) == expected.argmax(1)).all()
        np.testing.assert_allclose(model.predict_proba(queries * scale + offset).sum(1), 1)


def test_it_takes_tensors_and_keeps_its_own_copy():
    labels = torch.arange(12) % 3
    points = torch.tensor(blobs(labels), dtype=torch.float32, requires_grad=True)
    queries, model = points.bfloat16(), PrototypeClassifier().fit(points, labels)
    before = model.bound(queries)
    points.detach().zero_()
    assert model.predict(queries).tolist() == labels.tolist()
    assert (model.bound(queries) == before).all()


def test_the_methods_are_the_functions():
    labels, held = ["c", "a", "b", "a"] * 4, ["a", "b", "c"] * 30
    points, queries = blobs(labels, separation=3), blobs(held, seed=1, separation=3)
    model, targets = PrototypeClassifier().fit(points, labels), np.arange(90) % 3
    radii = wfsl_ext.radii(points, labels)
    assert model.radii_.classes.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(model.bound(queries), wfsl_ext.bound(queries, radii.centers, radii))
    expected = wfsl_ext.bound(queries, radii.centers, radii, shots=2, targets=targets)
    np.testing.assert_allclose(model.bound(queries, held, shots=2), expected)
    tight = wfsl_ext.stability(queries, radii.centers, radii, shots=2, targets=targets).lower
    np.testing.assert_allclose(model.bound(queries, held, shots=2, tight=True), tight)
    assert (tight > expected).any()
    options = {"confidence": 0.9, "shift": 0.01, "ground_cost": "euclidean"}
    certificate = model.certify(queries, held, **options)
    assert certificate == wfsl_ext.certify(queries, radii.centers, targets, **options)
    assert certificate.observed == model.score(queries, held)
    assert model.forecast(shots=9) == wfsl_ext.forecast(points, labels, shots=9)


def test_fitted_rows_earn_no_certificate():
    labels = np.arange(60) % 2
    points = blobs(labels)
    model = PrototypeClassifier().fit(points[:20], labels[:20])
    with pytest.warns(EvidenceWarning, match="20 of the 60 rows"):
        mixed = model.certify(points.astype(np.float32), labels)
    assert mixed == model.certify(points[20:], labels[20:])
    with pytest.warns(EvidenceWarning):
        assert model.certify(points[:20], labels[:20]).lower == 0


def test_with_one_label_a_class_each_call_says_what_it_cannot_know():
    labels, held = ["cat", "dog", "fox"], ["cat", "dog"] * 3
    with pytest.warns(EvidenceWarning, match="takes 20 points in all"):
        model = PrototypeClassifier(reject=0.05).fit(blobs(labels), labels)
    assert not model.rejects(blobs(held) + 1e6).any()
    with pytest.warns(NoSpreadWarning):
        assert not model.bound(blobs(held)).any()
    with pytest.warns(EvidenceWarning, match="cannot be forecast"):
        assert model.forecast().interval == (0, 1)
    with pytest.warns(EvidenceWarning, match="class 'fox'"):
        certificate = model.certify(blobs(held, seed=1), held)
    assert (certificate.observed, certificate.missing_classes) == (1, ("fox",))
    assert certificate.lower < 0.61


@pytest.mark.parametrize(("size", "share"), [(2, 0.4), (4, 0.2), (9, 0.35), (19, 0.05), (30, 0.1)])
@pytest.mark.parametrize("width", [1, 300])
def test_of_any_set_exactly_the_farthest_share_is_refused_by_the_rest(size, share, width):
    """Exchangeable points are equally likely to be the query, so this is the whole guarantee."""
    for points in torch.randn(5, size + 1, width, dtype=torch.float64) ** 3:
        refused = [
            row
            for row in range(size + 1)
            if not could_belong(points[[row]], points[torch.arange(size + 1) != row], share)
        ]
        farthest = (points - points.mean(0)).norm(dim=1).topk(int(share * (size + 1) + 1e-9))
        assert refused == sorted(farthest.indices.tolist())


def test_equal_distances_are_not_refused():
    corners = torch.eye(20, dtype=torch.float64) * 0.1 + 0.3
    assert could_belong(corners[:1], corners[1:], 0.5)
    assert could_belong(corners[:1], corners[[0] * 5], 0.5)
    assert [points_needed(share) for share in (0.01, 0.05, 0.1, 0.3, 0.9)] == [99, 19, 9, 3, 2]


def test_rejection_on_digits(pool_named):
    points, labels = pool_named("digits")
    rng, shares = np.random.default_rng(0), []
    for _ in range(40):
        known = rng.permutation(10)[:5]
        shots = np.concatenate([rng.permutation(np.flatnonzero(labels == c))[:19] for c in known])
        model = PrototypeClassifier(reject=0.1, reject_scope="class").fit(
            points[shots], labels[shots]
        )
        rejected = np.delete(model.rejects(points), shots)
        member = np.isin(np.delete(labels, shots), known)
        shares.append([rejected[member].mean(), rejected[~member].mean()])
    members, strangers = np.mean(shares, axis=0)
    print(f"rejects {members:.3f} of members and {strangers:.3f} of other digits")
    assert members <= 0.1
    assert strangers > 5 * members


@pytest.mark.parametrize(
    ("labels", "unknown_label", "expected"),
    [
        ([3, 4], None, -1),
        (np.array([3, 4], np.uint8), None, -1),
        (["a", "b"], None, "unknown"),
        ([3, 4], "other", "other"),
        (["a", "b"], 0, 0),
    ],
)
def test_the_unknown_label(labels, unknown_label, expected):
    labels = np.tile(labels, 9)
    model = PrototypeClassifier(reject=0.1, unknown_label=unknown_label).fit(blobs(labels), labels)
    queries = [*model.prototypes_, np.full(5, 1e300)]
    assert model.predict(queries).tolist() == [*labels[:2].tolist(), expected]


def test_score_with_a_text_unknown_label_beside_integer_classes():
    labels = [3, 4] * 9
    model = PrototypeClassifier(reject=0.1, unknown_label="other").fit(blobs(labels), labels)
    queries = [*model.prototypes_, np.full(5, 99), np.full(5, -99)]
    assert model.score(queries, [3, 4, 3, 7]) == 0.5
    assert model.score(queries, [3, 3, "other", "other"], sample_weight=[1, 1, 1, 2]) == 0.8
    assert model.score(queries, model.predict(queries)) == 1
    assert model.certify(queries, [3, 4, "other", 7]).observed == 1


@pytest.mark.filterwarnings("error::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("size", range(2, 100, 3))
def test_a_share_of_one_in_n_needs_one_point_fewer(size):
    labels = [0, 1] * size
    model = PrototypeClassifier(reject=1 / (size + 1), reject_scope="class").fit(
        blobs(labels), labels
    )
    assert model.rejects([[99] * 5]).all()


def test_bad_input():
    points, labels = blobs([0, 1] * 2), [-1, 1] * 2
    with pytest.raises(NotFittedError):
        PrototypeClassifier().forecast()
    model = PrototypeClassifier().fit(points, labels)
    for call, message in [
        (lambda: model.predict(np.diag([1, 1, 1, np.nan, 1])), "NaN or an infinity in row 3"),
        (lambda: model.certify(points, [1, 1, 5, 1], with_rejection=False), "did not see: 5"),
        (lambda: model.fit(points, labels, suggested=[0, 3]), "True or False for each of the 4"),
        (lambda: model.bound(points, [1]), "y has 1 labels, but X has 4 rows"),
        (lambda: model.rejects(points), "fitted with reject set"),
        (lambda: PrototypeClassifier().fit(points, [1, "1", 2, 2]), "mixes text with 1"),
        (lambda: PrototypeClassifier(reject=5).fit(points, labels), "above 0 and below 1"),
        (lambda: PrototypeClassifier(reject_scope="all").fit(points, labels), "or 'overall'"),
        (lambda: PrototypeClassifier(reject=0.5).fit(points, labels), "-1 is a class"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
