"""`confidence`, the calibrated `predict_proba`, and `decision_function`."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

from few_shot import AWKWARD, REAL, Tasks
from wfsl_ext import InputError, PrototypeClassifier

LABELS = np.array([0, 1, 2] * 4 + [2, 2, 3])
POINTS = np.random.default_rng(0).normal(size=(15, 4)) + 2 * np.eye(4)[LABELS]
QUERIES = np.random.default_rng(1).normal(size=(40, 4)) * 2

pytestmark = pytest.mark.filterwarnings("ignore:Duplicate rows")


@pytest.mark.parametrize("name", REAL + AWKWARD)
def test_the_calibration_error(name, pool_named):
    tasks, confidences, right = Tasks(name, pool_named), [], []
    for _ in range(100):
        shots, queries = tasks.draw(20, 5, 10)
        model = PrototypeClassifier().fit(*tasks[shots])
        confidences.append(model.confidence(tasks.points[queries]))
        right.append(model.predict(tasks.points[queries]) == tasks.labels[queries])
    confidences, right = np.concatenate(confidences), np.concatenate(right)
    bins = np.minimum(confidences * 10, 9).astype(int)
    error = np.abs(np.bincount(bins, confidences - right)).sum() / len(right)
    print(f"accuracy {right.mean():.3f}, calibration error {error:.3f}")
    assert error <= 0.05


def test_it_is_as_sure_as_it_is_right_on_its_shots():
    model = PrototypeClassifier(calibrate=True).fit(POINTS, LABELS)
    squares, rows = cdist(POINTS[:-1], model.prototypes_, "sqeuclidean"), np.arange(14)
    size = model.counts_[LABELS[:-1]]  # The class of one point is left out.
    squares[rows, LABELS[:-1]] *= (size + 1) / (size - 1)
    sure = softmax(-squares / model.confidence_scale_**2, axis=1).max(1).mean()
    assert sure == pytest.approx(((squares.argmin(1) == LABELS[:-1]).sum() + 0.5) / 15)


def test_calibrate_changes_only_predict_proba():
    plain = PrototypeClassifier().fit(POINTS, LABELS)
    model = PrototypeClassifier(calibrate=True).fit(POINTS, LABELS)
    squares = cdist(QUERIES, model.prototypes_, "sqeuclidean")
    chances = softmax(-squares / model.confidence_scale_**2, axis=1)
    np.testing.assert_allclose(model.predict_proba(QUERIES), chances)
    np.testing.assert_allclose(plain.predict_proba(QUERIES), softmax(-squares, axis=1))
    np.testing.assert_allclose(plain.confidence(QUERIES), chances.max(1))
    np.testing.assert_allclose(model.decision_function(QUERIES), -squares)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (3, 1e6)])
def test_the_unit_and_the_origin_do_not_matter(scale, offset):
    expected = PrototypeClassifier().fit(POINTS, LABELS).confidence(QUERIES)
    model = PrototypeClassifier().fit(POINTS * scale + offset, LABELS)
    np.testing.assert_allclose(model.confidence(QUERIES * scale + offset), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("points", "labels", "expected"),
    [
        ([0, 0, 0, 0], [0, 0, 1, 1], 0.5),
        ([0, 0, 1, 1], [0, 0, 1, 1], 0.9),
        ([0, 1, 2], [0, 0, 0], 1),
        ([0, 9, 1, 8.5], [0, 0, 1, 1], 0.5),
    ],
    ids=["equal points", "no spread", "one class", "every shot wrong"],
)
def test_the_extremes(points, labels, expected):
    model = PrototypeClassifier(calibrate=True).fit(np.c_[points], labels)
    assert model.confidence([[0]]) == pytest.approx([expected], abs=1e-3)
    assert np.isfinite(model.predict_proba([[1e300], [-1e300]])).all()
    assert model.predict_proba([[0.9]]).argmax() == model.predict([[0.9]])


def test_one_point_per_class_is_refused():
    with pytest.raises(InputError, match="needs a class with two points"):
        PrototypeClassifier(calibrate=True).fit(np.eye(3), [0, 1, 2])
    with pytest.raises(InputError, match="needs a class with two points"):
        PrototypeClassifier().fit(np.eye(3), [0, 1, 2]).confidence(np.eye(3))


def test_distances_rank_where_the_softmax_saturates():
    points, labels = load_breast_cancer(return_X_y=True)
    model = PrototypeClassifier().fit(points[::2], labels[::2])
    assert roc_auc_score(labels[1::2], model.predict_proba(points[1::2])[:, 1]) < 0.86
    assert roc_auc_score(labels[1::2], model.decision_function(points[1::2])) > 0.94


def test_a_one_shot_classifier_can_still_be_displayed():
    model = PrototypeClassifier().fit([[0.0], [1.0]], [0, 1])
    assert not hasattr(model, "confidence_scale_")
    assert "PrototypeClassifier" in model._repr_html_()
