"""The nearest-prototype classifier, with scikit-learn's interface."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats, as_real, finite_magnitude
from wfsl_ext._core.duplicates import repeat_warnings
from wfsl_ext._core.labels import as_labels
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.storage import PathLike
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.analysis.certificate import Certificate, certify_classes
from wfsl_ext.analysis.certificate.held_out import (
    Mask,
    count_rows,
    repeats_a_shot,
    repeats_an_earlier_row,
    warn_of_repeats,
)
from wfsl_ext.analysis.classifier.membership import could_belong, points_needed
from wfsl_ext.analysis.forecasting import Forecast, forecast
from wfsl_ext.errors import EvidenceWarning, InputError, warn_caller
from wfsl_ext.ops.bound import bound
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.prototypes import prototypes
from wfsl_ext.ops.radii import Radii, radii


def _on_host(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    values = values.detach().cpu()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy()


def _as_class_labels(y: Any, rows: int) -> NDArray[Any]:
    if y is None:
        raise InputError("this call requires y to be passed, but the target y is None")
    y = _on_host(y)
    if not isinstance(y, (list, tuple)) or np.ndim(y) != 1:
        y = np.asarray(y)
        y = y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)
    labels = as_labels(y)
    if len(labels) != rows:
        raise InputError(f"y has {len(labels)} labels, but X has {rows} rows")
    return labels


class PrototypeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Gives each point the class of the nearest mean, and says how far to trust that.

    Classes may differ in size. A tie goes to the first class. It keeps a copy of its points, which
    `bound`, `forecast` and rejection read. `X` is an array, a tensor, a list or a data frame, with
    one point in each row. The methods take `[Q, D]` queries, and return NumPy arrays.

    Args:
        reject: makes `predict` answer "none of these classes" for a point outside every class's
            radius. It is the largest share of a class's true members that may get that answer.
            Every class needs at least `1 / reject - 1` points, and at least two.
        unknown_label: that answer. By default it is -1, or "unknown" if the labels are text.

    Attributes:
        classes_: `[N]`, the labels in `numpy.unique` order.
        counts_: `[N]`, the number of points in each class.
        prototypes_: `[N, D]`, the class means, in float64.
        unknown_label_: what `predict` gives a rejected point. None without `reject`.

    Example:
        >>> from wfsl_ext import PrototypeClassifier
        >>> X, y = [[0.0], [2.0], [4.0], [5.0], [7.0], [9.0]], ["cat"] * 3 + ["dog"] * 3
        >>> classifier = PrototypeClassifier(reject=0.25).fit(X, y)
        >>> classifier.predict([[1.0], [30.0]]).tolist(), classifier.rejects([[30.0]]).tolist()
        (['cat', 'unknown'], [True])
        >>> classifier.predict_proba([[4.4]]).round(2).tolist()
        [[0.73, 0.27]]
        >>> classifier.predict_log_proba([[4.4]]).round(2).tolist()
        [[-0.31, -1.31]]
        >>> classifier.radii_.winf.tolist()
        [2.0, 2.0]
        >>> classifier.bound([[1.0], [4.0]], tight=True).round(2).tolist()
        [1.0, 0.77]
        >>> round(classifier.forecast(shots=10).accuracy, 2)
        0.87
        >>> round(classifier.certify([[1.0], [3.0], [6.0]], ["cat", "cat", "dog"]).lower, 2)
        0.37
        >>> classifier.save("pets.safetensors")
        >>> PrototypeClassifier.load("pets.safetensors").predict([[8.0]]).tolist()
        ['dog']
    """

    def __init__(self, *, reject: float | None = None, unknown_label: Any = None) -> None:
        self.reject = reject
        self.unknown_label = unknown_label

    def fit(self, X: TensorLike, y: Any) -> "PrototypeClassifier":
        """Averages `[M, D]` points by their `M` labels into prototypes. Returns the classifier."""
        share = self._share_to_reject()
        points = self._validated(X, reset=True).clone()
        labels = _as_class_labels(y, len(points))
        with warnings.catch_warnings():
            # Nearly as many classes as points is normal here, and no sign of a regression.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(labels)
        classes, positions, counts = np.unique(labels, return_inverse=True, return_counts=True)

        self.unknown_label_ = None if share is None else self._unknown_among(classes)
        self.classes_, self.counts_, self._reject = classes, counts, share
        self._points, self._positions = points.numpy(), positions
        self.prototypes_ = prototypes(points.double(), positions).numpy()
        if share is not None and (small := classes[counts < points_needed(share)].tolist()):
            warn_caller(
                f"too few points to promise reject={share:g}, so nothing will be rejected: that "
                f"takes {points_needed(share)} points in every class, and these have fewer: "
                f"{name_some(small)}. Label more points, or raise reject.",
                EvidenceWarning,
            )
        if share is not None:
            self._warn_of_fitted_repeats(
                f"break the promise of reject={share:g} if they are copies: far more true members "
                "may be rejected. Fit on each row once"
            )
        return self

    def predict(self, X: TensorLike) -> NDArray[Any]:
        """`[Q]`, the label of each query's nearest prototype, or `unknown_label_` if rejected."""
        queries = self._queries(X)
        nearest = np.empty(len(queries), dtype=np.intp)
        for block, squares, _ in self._squared_distances(queries):
            nearest[block] = squares.argmin(1).numpy()
        if self._reject is None:
            return self.classes_[nearest]
        return self._output_labels()[np.where(self._rejected(queries), -1, nearest)]

    def predict_log_proba(self, X: TensorLike) -> NDArray[np.float64]:
        """`[Q, N]`, the log-softmax of the negative squared distances to the prototypes."""
        queries = self._queries(X)
        scores = np.empty((len(queries), len(self.classes_)))
        for block, squares, unit in self._squared_distances(queries):
            logits = (squares.amin(1, keepdim=True) - squares) * unit * unit
            scores[block] = logits.log_softmax(1).numpy()
        return scores

    def predict_proba(self, X: TensorLike) -> NDArray[np.float64]:
        """`[Q, N]`, the softmax of the negative squared distances to the prototypes.

        The values depend on the embedding's scale, so they are scores and not calibrated chances.
        """
        return np.exp(self.predict_log_proba(X))

    def rejects(self, X: TensorLike) -> NDArray[np.bool_]:
        """`[Q]`, True for a query that belongs to none of the classes. It needs `reject`."""
        return self._rejected(self._queries(X))

    @property
    def radii_(self) -> Radii:
        """A `Radii`, which says how far each class's fitted points lie from their prototype."""
        check_is_fitted(self)
        return radii(self._points, self.classes_[self._positions])

    def bound(
        self, X: TensorLike, y: Any = None, *, shots: Any = None, tight: bool = False
    ) -> NDArray[Any]:
        """`[Q]`, a floor on the chance that each query gets its class from redrawn shots.

        The shots are drawn from the fitted points, with replacement. Rejection plays no part.
        With `y`, rows that were given to `fit` get a warning, since they are not held out.

        Args:
            X: `[Q, D]`, the queries.
            y: their `Q` true labels. By default a query's class is the nearest one, so the result
                says how stable the prediction is, and not whether it is right.
            shots: how many to draw, as one count or `[N]` of them. By default each class's size.
            tight: gives the lower end of `wfsl_ext.stability`, which is higher but takes longer.
        """
        queries = self._queries(X)
        targets = None if y is None else self._targets(y, len(queries))
        arrays = queries, self.prototypes_, self.radii_
        bounds = bound(*arrays, shots=shots, targets=targets, tight=tight)
        if targets is not None:
            self._warn_of_seen(queries, targets, "their bounds overstate the accuracy on new data")
        if shots is None:
            self._warn_of_fitted_repeats(
                "were given to fit, and each counts as one more shot, which flatters the bound if "
                "they are copies. Fit on each row once"
            )
        return bounds.numpy()

    def certify(
        self,
        X: TensorLike,
        y: Any,
        *,
        confidence: float = 0.95,
        shift: float = 0.0,
        ground_cost: str = "manhattan",
    ) -> Certificate:
        """A `Certificate`: a floor on the nearest class's accuracy on unseen data.

        Rejection plays no part. A row that was given to `fit` is not held out, and earns no credit:
        it is left out if it is right and counted if it is wrong, with a warning.

        Args:
            X: `[Q, D]`, held-out points that are independent of each other.
            y: their `Q` true labels.
            confidence: the chance that the floor is true. At least 0.75.
            shift: the floor also holds if the data moves by up to this Wasserstein-1 distance.
            ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.
        """
        queries = self._queries(X)
        targets = self._targets(y, len(queries))
        effect = "the certificate leaves out those that are right, and counts those that are wrong"
        seen = self._warn_of_seen(queries, targets, effect)
        warn_of_repeats(repeats_an_earlier_row(queries, targets) & ~seen, "X")
        protos, labels = torch.tensor(self.prototypes_), self.classes_.tolist()
        return certify_classes(
            queries, protos, targets, labels, confidence, shift, ground_cost, doubtful=seen
        )

    def forecast(self, *, shots: int | None = None) -> Forecast:
        """A `Forecast` of the nearest class's accuracy on new points, from the fitted points.

        With `shots` it is for new prototypes of that many shots per class.
        """
        check_is_fitted(self)
        return forecast(self._points, self.classes_[self._positions], shots=shots)

    def save(self, path: PathLike) -> None:
        """Writes one safetensors file, whole or not at all. It contains the fitted points."""
        from wfsl_ext.analysis.classifier.saved_file import Saved, write_classifier

        check_is_fitted(self)
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        unknown = None if self.unknown_label is None else self.unknown_label_
        labels = self.classes_[self._positions]
        write_classifier(path, Saved(self._points, labels, self._reject, unknown, names))

    @classmethod
    def load(cls, path: PathLike) -> "PrototypeClassifier":
        """The classifier that `save` wrote, in this release or an earlier one."""
        from wfsl_ext.analysis.classifier.saved_file import read_classifier

        saved = read_classifier(path)
        loaded = cls(reject=saved.reject, unknown_label=saved.unknown_label)
        try:
            loaded.fit(saved.points, saved.labels)
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: the file is damaged ({error})") from None
        if saved.feature_names is not None:
            loaded.feature_names_in_ = np.array(saved.feature_names, dtype=object)
        return loaded

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "prototypes_")

    def _share_to_reject(self) -> float | None:
        share = None if self.reject is None else as_real("reject", self.reject)
        if share is not None and not 0 < share < 1:
            raise InputError(f"reject must be above 0 and below 1, or None, got {self.reject!r}")
        return share

    def _unknown_among(self, classes: NDArray[Any]) -> Any:
        label = self.unknown_label
        if label is None:
            label = "unknown" if isinstance(classes[0], str) else -1
        if label in classes.tolist():
            raise InputError(f"{label!r} is a class, so set unknown_label to something else")
        return label

    def _output_labels(self) -> NDArray[Any]:
        """The classes, and last the unknown label, in a type that changes none of them."""
        labels = [*self.classes_.tolist(), self.unknown_label_]
        common = np.array(labels)
        return common if common.tolist() == labels else np.array(labels, dtype=object)

    def _validated(self, X: Any, reset: bool) -> Tensor:
        array = validate_data(self, _on_host(X), reset=reset, ensure_all_finite=False)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
        (points,) = as_floats(X=array)
        finite_magnitude("X", points)
        return points

    def _queries(self, X: Any) -> Tensor:
        check_is_fitted(self)
        return self._validated(X, reset=False)

    def _targets(self, y: Any, rows: int) -> Tensor:
        position_of = {label: position for position, label in enumerate(self.classes_.tolist())}
        labels = _as_class_labels(y, rows).tolist()
        new_labels = [label for label in dict.fromkeys(labels) if label not in position_of]
        if new_labels:
            raise InputError(f"y has labels that fit did not see: {name_some(new_labels)}")
        return torch.tensor([position_of[label] for label in labels])

    def _squared_distances(self, queries: Tensor) -> Iterator[tuple[slice, Tensor, float]]:
        """Blocks of rows, their squared distances, and the length that these are measured in."""
        protos = torch.tensor(self.prototypes_)
        unit = unit_of(finite_magnitude("prototypes_", protos))
        centers = in_units(protos, unit)
        for block in row_blocks(len(queries), sum(protos.shape)):
            squares = distances(in_units(queries[block], unit), centers)
            yield block, squares.clamp_(max=torch.finfo(squares.dtype).max), unit

    def _warn_of_seen(self, queries: Tensor, targets: Tensor, effect: str) -> Mask:
        """Warns of the rows that repeat a fitted row, and returns which they are."""
        (points,) = as_floats(X=self._points)
        seen = repeats_a_shot(points, self._positions, queries, targets)
        if seen.any():
            warn_caller(
                f"{count_rows(seen, 'X')} were given to fit, or are near copies of rows that "
                f"were. They are not held out, so {effect}.",
                EvidenceWarning,
            )
        return seen

    def _warn_of_fitted_repeats(self, harm: str) -> None:
        pool = as_pool(self._points, self.classes_[self._positions])
        for sentence in repeat_warnings(pool, harm):
            warn_caller(sentence, EvidenceWarning)

    def _rejected(self, queries: Tensor) -> NDArray[np.bool_]:
        if self._reject is None:
            raise InputError("rejects needs a classifier that was fitted with reject set")
        (points,) = as_floats(X=self._points)
        unit = unit_of(finite_magnitude("X", points))
        by_class = torch.from_numpy(np.argsort(self._positions, kind="stable"))
        rejected = torch.ones(len(queries), dtype=torch.bool)
        for rows in by_class.split(self.counts_.tolist()):
            members, open_rows = in_units(points[rows], unit), rejected.nonzero()[:, 0]
            for block in row_blocks(len(open_rows), queries.shape[1]):
                asked = in_units(queries[open_rows[block]], unit)
                rejected[open_rows[block]] = ~could_belong(asked, members, self._reject)
        return rejected.numpy()
