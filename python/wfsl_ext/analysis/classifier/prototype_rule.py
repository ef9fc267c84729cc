"""The part of the classifier that scikit-learn knows: fitting, predicting and scoring."""

import warnings
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wfsl_ext._core.arguments import as_floats, as_mask, as_share, finite_magnitude
from wfsl_ext._core.arrays import as_array, on_host
from wfsl_ext._core.labels import as_labels, label_array
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.spelling import argument
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.analysis.classifier.fitted import Fitted, Known
from wfsl_ext.analysis.classifier.inputs import (
    Points,
    as_class_labels,
    as_points,
    class_positions,
    digests_of,
    joined,
    joined_digests,
)
from wfsl_ext.analysis.classifier.suggestion import arrivals
from wfsl_ext.analysis.threshold import Threshold
from wfsl_ext.errors import EvidenceWarning, InputError, warn_caller
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.prototypes import prototypes

Self = TypeVar("Self", bound="PrototypeRule")

# What a classifier that was pickled without them gets.
_LATER_OPTIONS = {"reject_scope": "class", "calibrate": False}
_LATER_STATE = {
    "_reject_scope": "class",
    "_calibrate": False,
    "_awaited": None,
    "threshold_": None,
    "encoder_": None,
}


class PrototypeRule(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    threshold_: Threshold | None
    encoder_: dict[str, str] | None
    _awaited: NDArray[Any] | None  # Sketches of the rows that `suggest` chose, until they come.

    def __init__(
        self,
        *,
        reject: float | None = None,
        unknown_label: Any = None,
        reject_scope: str = "overall",
        calibrate: bool = True,
    ) -> None:
        self.reject = reject
        self.unknown_label = unknown_label
        self.reject_scope = reject_scope
        self.calibrate = calibrate

    def fit(self: Self, X: Points, y: Any, *, suggested: Any = None) -> Self:
        """Averages `[M, D]` points by their `M` labels into prototypes. Returns the classifier.

        `suggested` is True for the rows that `suggest` chose. Those are hard on purpose, so they
        shape the prototypes, but are no evidence for confidences, sets, rejection or the forecast.
        """
        before = dict(vars(self))
        try:
            points = as_points(self, X, reset=True).clone()
            known = Known(as_mask("suggested", suggested, len(points)), digests_of(X))
            self._learn(points, as_class_labels(y, len(points)), known)
        except BaseException:  # The width and the column names are set before y is checked.
            self.__dict__ = before
            raise
        self.encoder_ = self._awaited = None
        return self

    def partial_fit(
        self: Self, X: Points, y: Any, classes: Any = None, *, suggested: Any = None
    ) -> Self:
        """Adds labelled points, which may be of new classes. Returns the classifier.

        The result is that of `fit` on all the points so far. It knows the rows that this
        classifier suggested, and `suggested` marks any others. `classes` is never needed; if it is
        given, it must hold every label in `y`.
        """
        if classes is not None:
            allowed = set(as_class_labels(classes, len(classes)).tolist())
            given = dict.fromkeys(as_labels(label_array(y, "y").ravel(), "y").tolist())
            if others := [label for label in given if label not in allowed]:
                raise InputError(f"y has labels that are not in classes: {name_some(others)}")
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, suggested=suggested)
        added, known = as_points(self, X, reset=False), self._fitted.known
        labels = joined(self._labels(), as_class_labels(y, len(added)))
        (points,), awaited = as_floats(X=self._points), self._awaited
        chosen = as_mask("suggested", suggested, len(added))
        if awaited is not None:
            rows = arrivals(awaited, added, points)
            chosen[rows[rows < len(added)]], awaited = True, awaited[rows == len(added)]
        known = Known(
            np.concatenate([as_mask("suggested", known.suggested, len(points)), chosen]),
            joined_digests((known.digests, len(points)), (digests_of(X), len(added))),
        )
        self._learn(torch.cat([points, added]), labels, known)
        self._awaited = awaited
        return self

    def predict(self, X: Points) -> NDArray[Any]:
        """`[Q]`, the label of each query's nearest prototype, or `unknown_label_` if rejected."""
        given = self._given(self._queries(X))
        return (self.classes_ if self._reject is None else self._output_labels())[given]

    def decision_function(self, X: Points) -> NDArray[np.float64]:
        """`[Q, N]`, the negative squared distances to the prototypes, which never saturate.

        With two classes it is `[Q]`, the second column less the first, as in scikit-learn.
        """
        queries, classes = self._queries(X), len(self.classes_)
        scores = np.empty(len(queries) if classes == 2 else (len(queries), classes))
        for block, squares, unit in self._squared_distances(queries):
            closeness = squares[:, 0] - squares[:, 1] if classes == 2 else -squares
            scores[block] = (closeness * unit * unit).numpy()
        return scores

    def predict_log_proba(self, X: Points) -> NDArray[np.float64]:
        """`[Q, N]`, the logarithm of `predict_proba`."""
        queries = self._queries(X)
        scores = np.empty((len(queries), len(self.classes_)))
        for block, logits in self._logits(queries, self._calibrate):
            scores[block] = logits.log_softmax(1).numpy()
        return scores

    def predict_proba(self, X: Points) -> NDArray[np.float64]:
        """`[Q, N]`, each class's estimated chance: the softmax of `-(distance / s)^2`.

        `s` is `confidence_scale_`. With `calibrate=False` it is 1, so the values depend on the
        embedding's unit.
        """
        scores = self.predict_log_proba(X)
        return np.exp(scores, out=scores)

    def rejects(self, X: Points) -> NDArray[np.bool_]:
        """`[Q]`, True for a query that belongs to none of the classes. It needs `reject`."""
        queries = self._queries(X)
        if self._reject is None:
            raise InputError("rejects needs a classifier that was fitted with reject set")
        return self._fitted.rejects(queries)

    def score(self, X: Points, y: Any, sample_weight: Any = None) -> float:
        """The share of `predict`'s answers that equal `y`, which may hold `unknown_label_`."""
        queries = self._queries(X)
        labels = as_class_labels(y, len(queries), self.unknown_label_)
        if sample_weight is not None:
            sample_weight = on_host(as_array("sample_weight", sample_weight))
        if self._reject is None:
            given = self.classes_[self._given(queries)]
            return float(accuracy_score(labels, given, sample_weight=sample_weight))
        targets = class_positions(labels, self.classes_, True, self.unknown_label_).numpy()
        targets[labels.astype(object) == self.unknown_label_] = -1
        return float(accuracy_score(targets, self._given(queries), sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "prototypes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if fitted := state.pop("_fitted", None):
            state["_known"] = fitted.known._asdict()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_fitted = "prototypes_" in state
        state = _LATER_OPTIONS | (_LATER_STATE if is_fitted else {}) | state
        earlier = {"scale": state.pop("_known_scale", None), "reject_score": "own"}
        known: Any = state.pop("_known", earlier)
        super().__setstate__(state)
        if is_fitted:
            options = self._reject, self._reject_scope
            self._fitted = Fitted(self._points, self._positions, *options, Known(**known))

    def _checked_options(self) -> tuple[float | None, str, bool]:
        if not (isinstance(self.reject_scope, str) and self.reject_scope in ("class", "overall")):
            raise InputError(
                f"reject_scope must be 'class' or 'overall', got {self.reject_scope!r}"
            )
        if not isinstance(self.calibrate, (bool, np.bool_)):
            raise TypeError(f"calibrate must be True or False, got {self.calibrate!r}")
        share = None if self.reject is None else as_share(argument("reject"), self.reject)
        return share, self.reject_scope, bool(self.calibrate)

    def _learn(self, points: Tensor, labels: NDArray[Any], known: Known) -> None:
        """Changes nothing unless it succeeds."""
        share, scope, calibrate = self._checked_options()
        with warnings.catch_warnings():
            # Nearly as many classes as points is normal here, and no sign of a regression.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(labels)
        classes, positions, counts = np.unique(labels, return_inverse=True, return_counts=True)
        unknown_label = None if share is None else self._unknown_among(classes)
        fitted = Fitted(points.numpy(), positions, share, scope, known)
        fitted.warn_of_weak_rejection(classes)
        if getattr(self, "threshold_", None) is not None:
            warn_caller(
                "The threshold was for the former prototypes, so it is dropped. Fit one again, on "
                "held-out points.",
                EvidenceWarning,
            )
        self.prototypes_ = prototypes(points.double(), positions).numpy()
        self.classes_, self.counts_, self.unknown_label_ = classes, counts, unknown_label
        self._reject, self._reject_scope, self._calibrate = share, scope, calibrate
        self._points, self._positions, self._fitted = points.numpy(), positions, fitted
        self.threshold_ = None

    def _unknown_among(self, classes: NDArray[Any]) -> Any:
        label = self.unknown_label
        if label is None:
            label = "unknown" if isinstance(classes[0], str) else -1
        if label in classes.tolist():
            raise InputError(
                f"{label!r} is a class, so set {argument('unknown_label')} to something else"
            )
        return label

    def _labels(self) -> NDArray[Any]:
        """The label of each fitted point."""
        return self.classes_[self._positions]

    def _output_labels(self) -> NDArray[Any]:
        """The classes, and last the unknown label, in a type that changes none of them."""
        labels = [*self.classes_.tolist(), self.unknown_label_]
        common = np.array(labels)
        return common if common.tolist() == labels else np.array(labels, dtype=object)

    def _queries(self, X: Any) -> Tensor:
        check_is_fitted(self)
        return as_points(self, X, reset=False)

    def _squared_distances(self, queries: Tensor) -> Iterator[tuple[slice, Tensor, float]]:
        """Blocks of rows, their squared distances, and the length that these are measured in."""
        protos = torch.tensor(self.prototypes_)
        unit = unit_of(finite_magnitude("prototypes_", protos))
        centers = in_units(protos, unit)
        for block in row_blocks(len(queries), sum(protos.shape)):
            squares = distances(in_units(queries[block], unit), centers)
            yield block, squares.clamp_(max=torch.finfo(squares.dtype).max), unit

    def _logits(self, queries: Tensor, calibrated: bool) -> Iterator[tuple[slice, Tensor]]:
        scale = self._fitted.scale() if calibrated else 1.0
        for block, squares, unit in self._squared_distances(queries):
            yield block, (squares.amin(1, keepdim=True) - squares) * (unit / scale) * (unit / scale)

    def _given(self, queries: Tensor) -> NDArray[np.intp]:
        """The position of each query's nearest class, or -1 if it is rejected."""
        given = np.empty(len(queries), dtype=np.intp)
        for block, squares, _ in self._squared_distances(queries):
            given[block] = squares.argmin(1).numpy()
        given[self._fitted.rejects(queries)] = -1
        return given
