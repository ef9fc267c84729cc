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

from wfsl_ext._core.arguments import TensorLike, as_floats, as_share, finite_magnitude
from wfsl_ext._core.arrays import as_array, on_host
from wfsl_ext._core.duplicates import repeat_warnings
from wfsl_ext._core.labels import as_labels, label_array
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.analysis.classifier.fitted import Fitted
from wfsl_ext.analysis.classifier.inputs import as_class_labels, as_points, class_positions, joined
from wfsl_ext.analysis.classifier.membership import points_needed
from wfsl_ext.analysis.classifier.overall_rejection import total_needed
from wfsl_ext.analysis.classifier.shots import require_spread
from wfsl_ext.analysis.threshold import Threshold
from wfsl_ext.errors import EvidenceWarning, InputError, warn_caller
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.prototypes import prototypes

Self = TypeVar("Self", bound="PrototypeRule")

# What a classifier that was pickled without them gets.
_LATER_OPTIONS = {"reject_scope": "class", "calibrate": False}
_LATER_STATE = {"_reject_scope": "class", "_calibrate": False, "threshold_": None, "encoder_": None}


class PrototypeRule(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    threshold_: Threshold | None
    encoder_: dict[str, str] | None

    def __init__(
        self,
        *,
        reject: float | None = None,
        unknown_label: Any = None,
        reject_scope: str = "class",
        calibrate: bool = False,
    ) -> None:
        self.reject = reject
        self.unknown_label = unknown_label
        self.reject_scope = reject_scope
        self.calibrate = calibrate

    def fit(self: Self, X: TensorLike, y: Any) -> Self:
        """Averages `[M, D]` points by their `M` labels into prototypes. Returns the classifier."""
        before = dict(vars(self))
        try:
            points = as_points(self, X, reset=True).clone()
            self._learn(points, as_class_labels(y, len(points)))
        except BaseException:  # The width and the column names are set before y is checked.
            self.__dict__ = before
            raise
        self.encoder_ = None
        return self

    def partial_fit(self: Self, X: TensorLike, y: Any, classes: Any = None) -> Self:
        """Adds labelled points, which may be of new classes. Returns the classifier.

        The result is that of `fit` on all the points so far. `classes` is never needed; if it is
        given, it must hold every label in `y`.
        """
        if classes is not None:
            allowed = set(as_class_labels(classes, len(classes)).tolist())
            given = dict.fromkeys(as_labels(label_array(y, "y").ravel(), "y").tolist())
            if others := [label for label in given if label not in allowed]:
                raise InputError(f"y has labels that are not in classes: {name_some(others)}")
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        added = as_points(self, X, reset=False)
        labels = joined(self._labels(), as_class_labels(y, len(added)))
        self._learn(torch.cat([*as_floats(X=self._points), added]), labels)
        return self

    def predict(self, X: TensorLike) -> NDArray[Any]:
        """`[Q]`, the label of each query's nearest prototype, or `unknown_label_` if rejected."""
        given = self._given(self._queries(X))
        return (self.classes_ if self._reject is None else self._output_labels())[given]

    def decision_function(self, X: TensorLike) -> NDArray[np.float64]:
        """`[Q, N]`, the negative squared distances to the prototypes, which never saturate.

        With two classes it is `[Q]`, the second column less the first, as in scikit-learn.
        """
        queries, classes = self._queries(X), len(self.classes_)
        scores = np.empty(len(queries) if classes == 2 else (len(queries), classes))
        for block, squares, unit in self._squared_distances(queries):
            closeness = squares[:, 0] - squares[:, 1] if classes == 2 else -squares
            scores[block] = (closeness * unit * unit).numpy()
        return scores

    def predict_log_proba(self, X: TensorLike) -> NDArray[np.float64]:
        """`[Q, N]`, the logarithm of `predict_proba`."""
        queries = self._queries(X)
        scores = np.empty((len(queries), len(self.classes_)))
        for block, logits in self._logits(queries, self._calibrate):
            scores[block] = logits.log_softmax(1).numpy()
        return scores

    def predict_proba(self, X: TensorLike) -> NDArray[np.float64]:
        """`[Q, N]`, the softmax of the negative squared distances to the prototypes.

        With `calibrate=True` the distances are first divided by `confidence_scale_`, and the
        values estimate each class's chance. Otherwise they depend on the embedding's unit.
        """
        scores = self.predict_log_proba(X)
        return np.exp(scores, out=scores)

    def rejects(self, X: TensorLike) -> NDArray[np.bool_]:
        """`[Q]`, True for a query that belongs to none of the classes. It needs `reject`."""
        queries = self._queries(X)
        if self._reject is None:
            raise InputError("rejects needs a classifier that was fitted with reject set")
        return self._fitted.rejects(queries)

    def score(self, X: TensorLike, y: Any, sample_weight: Any = None) -> float:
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
            state["_known_scale"] = fitted.known_scale
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_fitted = "prototypes_" in state
        state = _LATER_OPTIONS | (_LATER_STATE if is_fitted else {}) | state
        scale: Any = state.pop("_known_scale", None)
        super().__setstate__(state)
        if is_fitted:
            self._fitted = Fitted(self._points, self._positions, self._reject, self._reject_scope)
            self._fitted.known_scale = scale

    def _checked_options(self) -> tuple[float | None, str, bool]:
        if not (isinstance(self.reject_scope, str) and self.reject_scope in ("class", "overall")):
            raise InputError(
                f"reject_scope must be 'class' or 'overall', got {self.reject_scope!r}"
            )
        if not isinstance(self.calibrate, (bool, np.bool_)):
            raise TypeError(f"calibrate must be True or False, got {self.calibrate!r}")
        share = None if self.reject is None else as_share(argument("reject"), self.reject)
        return share, self.reject_scope, bool(self.calibrate)

    def _learn(self, points: Tensor, labels: NDArray[Any]) -> None:
        """Changes nothing unless it succeeds."""
        share, scope, calibrate = self._checked_options()
        with warnings.catch_warnings():
            # Nearly as many classes as points is normal here, and no sign of a regression.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(labels)
        classes, positions, counts = np.unique(labels, return_inverse=True, return_counts=True)
        unknown_label = None if share is None else self._unknown_among(classes)
        fitted = Fitted(points.numpy(), positions, share, scope)
        if calibrate:
            fitted.scale()
            fitted.warn_of_copies(classes)
        if share is not None:
            _warn_if_nothing_can_be_rejected(classes, counts, share, scope)
            harm = (
                f"break the promise of {keyword('reject', share)} if they are copies: far more "
                "true members may be rejected. Fit on each row once"
            )
            for sentence in repeat_warnings(as_pool(points, labels), harm):
                warn_caller(sentence, EvidenceWarning)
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


def _warn_if_nothing_can_be_rejected(
    classes: NDArray[Any], counts: NDArray[np.int64], share: float, scope: str
) -> None:
    if scope == "class":
        needed = points_needed(share)
        if counts.min() >= needed:
            return
        small = name_some(classes[counts < needed].tolist())
        shortfall = (
            f"{needed} points in every class, and these have fewer: {small}. Label more points, "
            "raise reject, or pass reject_scope='overall'."
        )
    else:
        require_spread(counts, "rejection")
        needed, small = total_needed(counts, share), name_some(classes[counts < 3].tolist())
        if counts.sum() >= needed:
            return
        blame = f", since class {small} has under three" if counts.min() < 3 else ""
        shortfall = (
            f"{needed:,} points in all{blame}, and there are {counts.sum():,}. Label more points, "
            f"or raise {argument('reject')}."
        )
    warn_caller(
        f"too few points to promise {keyword('reject', share)}, so nothing will be rejected: that "
        f"takes {shortfall}",
        EvidenceWarning,
    )
