"""`confidence`, the calibrated `predict_proba`, and `decision_function`."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

from few_shot import AWKWARD, REAL, Tasks
from wfsl_ext import PrototypeClassifier

pytestmark = pytest.mark.slow

LABELS = np.array([0, 1, 2] * 4 + [2, 2, 3])
POINTS = np.random.default_rng(0).normal(size=(15, 4)) + 2 * np.eye(4)[LABELS]
QUERIES = np.random.default_rng(1).normal(size=(40, 4)) * 2


@pytest.mark.parametrize(
    ("name", "ways"), [*((name, 20) for name in REAL + AWKWARD), *((name, 5) for name in REAL)]
)
def test_the_calibration_error(name, ways, pool_named):
    tasks, confidences, right = Tasks(name, pool_named), [], []
    for _ in range(100):
        shots, queries = tasks.draw(ways, 5, 10)
        model = PrototypeClassifier().fit(*tasks[shots])
        confidences.append(model.predict_proba(tasks.points[queries]).max(1))
        right.append(model.predict(tasks.points[queries]) == tasks.labels[queries])
    confidences, right = np.concatenate(confidences), np.concatenate(right)
    bins = np.minimum(confidences * 10, 9).astype(int)
    error = np.abs(np.bincount(bins, confidences - right)).sum() / len(right)
    print(f"accuracy {right.mean():.3f}, calibration error {error:.3f}")
    assert error <= 0.05


def test_it_is_as_sure_as_it_is_right_on_its_shots():
    model = PrototypeClassifier().fit(POINTS, LABELS)
    squares, rows = cdist(POINTS[:-1], model.prototypes_, "sqeuclidean"), np.arange(14)
    size = model.counts_[LABELS[:-1]]  # The class of one point is left out.
    squares[rows, LABELS[:-1]] *= (size + 1) / (size - 1)
    sure = softmax(-squares / model.confidence_scale_**2, axis=1).max(1).mean()
    assert sure == pytest.approx(((squares.argmin(1) == LABELS[:-1]).sum() + 0.5) / 15)


def test_calibrate_changes_only_predict_proba():
    plain = PrototypeClassifier(calibrate=False).fit(POINTS, LABELS)
    model = PrototypeClassifier().fit(POINTS, LABELS)
    squares = cdist(QUERIES, model.prototypes_, "sqeuclidean")
    chances = softmax(-squares / model.confidence_scale_**2, axis=1)
    np.testing.assert_allclose(model.predict_proba(QUERIES), chances)
    np.testing.assert_allclose(plain.predict_proba(QUERIES), softmax(-squares, axis=1))
    np.testing.assert_allclose(plain.confidence(QUERIES), chances.max(1))
    np.testing.assert_allclose(model.decision_function(QUERIES), -squares)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (3, 1e6)])
@pytest.mark.parametrize("rows", [slice(None), [0, 1, 2, 14]], ids=["several shots", "one shot"])
def test_the_unit_and_the_origin_do_not_matter(rows, scale, offset):
    expected = PrototypeClassifier().fit(POINTS[rows], LABELS[rows]).predict_proba(QUERIES)
    model = PrototypeClassifier().fit(POINTS[rows] * scale + offset, LABELS[rows])
    np.testing.assert_allclose(model.predict_proba(QUERIES * scale + offset), expected, rtol=1e-6)
    assert 0.5 < expected.max(1).mean() < 0.99


def test_copies_and_suggested_rows_are_no_evidence():
    expected, rows = PrototypeClassifier().fit(POINTS, LABELS), np.arange(60) % 15
    copied = PrototypeClassifier().fit(POINTS[rows], LABELS[rows])
    np.testing.assert_allclose(copied.predict_proba(QUERIES), expected.predict_proba(QUERIES))
    # Pairs of rows that are both wrong, and that leave the means where they were.
    hard = expected.prototypes_[[0, 0, 1, 1]] + np.c_[[1, -1, 1, -1]] * [9, -9, 0, 0]
    given = np.r_[POINTS, hard], np.r_[LABELS, 0, 0, 1, 1]
    told = PrototypeClassifier().fit(*given, suggested=np.arange(19) >= 15)
    assert told.confidence_scale_ <= expected.confidence_scale_
    assert PrototypeClassifier().fit(*given).confidence_scale_ > 1.5 * expected.confidence_scale_


@pytest.mark.parametrize(
    ("points", "labels", "expected"),
    [
        ([0, 0, 0, 0], [0, 0, 1, 1], 0.5),
        ([0, 0, 1, 1], [0, 0, 1, 1], 1),
        ([0], [0], 1),
        ([0, 1, 2], [0, 0, 0], 1),
        ([0, 9, 1, 8.5], [0, 0, 1, 1], 0.5),
    ],
    ids=["equal points", "no spread", "one point", "one class", "every shot wrong"],
)
def test_the_extremes(points, labels, expected):
    model = PrototypeClassifier().fit(np.c_[points], labels)
    assert model.confidence([[0]]) == pytest.approx([expected], abs=1e-3)
    assert np.isfinite(model.predict_proba([[1e300], [-1e300]])).all()
    assert model.predict_proba([[0.9]]).argmax() == model.predict([[0.9]])


def test_distances_rank_where_the_softmax_saturates():
    points, labels = load_breast_cancer(return_X_y=True)
    model = PrototypeClassifier(calibrate=False).fit(points[::2], labels[::2])
    assert roc_auc_score(labels[1::2], model.predict_proba(points[1::2])[:, 1]) < 0.86
    assert roc_auc_score(labels[1::2], model.decision_function(points[1::2])) > 0.94


def test_a_one_shot_classifier_can_still_be_displayed():
    model = PrototypeClassifier().fit([[0.0], [1.0]], [0, 1])
    assert "PrototypeClassifier" in model._repr_html_()
