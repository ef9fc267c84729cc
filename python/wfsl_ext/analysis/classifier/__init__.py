"""The nearest-prototype classifier, with scikit-learn's interface."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wfsl_ext._core.arguments import as_count, as_floats, as_share
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.spelling import argument, data_name
from wfsl_ext._core.storage import PathLike
from wfsl_ext.analysis.certificate import Certificate, as_confidence, certify_classes
from wfsl_ext.analysis.certificate.held_out import Repeats, count_rows, find_repeats
from wfsl_ext.analysis.classifier.inputs import (
    Points,
    as_class_labels,
    as_points,
    class_positions,
    digests_of,
    joined_digests,
)
from wfsl_ext.analysis.classifier.prototype_rule import PrototypeRule
from wfsl_ext.analysis.classifier.shots import nearest_other
from wfsl_ext.analysis.classifier.suggestion import most_useful_first, sketches
from wfsl_ext.analysis.forecasting import Forecast, forecast_shots
from wfsl_ext.analysis.threshold import find_threshold
from wfsl_ext.errors import EvidenceWarning, InputError, warn_caller
from wfsl_ext.ops.bound import bound
from wfsl_ext.ops.radii import Radii, radii


class PrototypeClassifier(PrototypeRule):
    """Gives each point the class of the nearest mean, and says how far to trust that.

    Classes may differ in size. A tie goes to the first class. It keeps a copy of its points, from
    which it works out confidences, sets and rejection. `X` is an array, a tensor, a list or a data
    frame, with one point in each row. The methods take `[Q, D]` queries, and return NumPy arrays.

    Args:
        reject: makes `predict` answer "none of these classes" for a point that is too far from
            them all. It is the largest share of true members that may get that answer.
        unknown_label: that answer. By default it is -1, or "unknown" if the labels are text.
        reject_scope: with `"overall"` the promise holds for members that come in the fitted
            proportions, and needs `1 / reject` points in all. With `"class"` it holds for each
            class, and every class needs `1 / reject - 1` points.
        calibrate: makes `predict_proba` estimate each class's chance, whatever the embedding's
            unit. Without it, that is the plain softmax of the negative squared distances.

    Attributes:
        classes_: `[N]`, the labels in `numpy.unique` order.
        counts_: `[N]`, the number of points in each class.
        prototypes_: `[N, D]`, the class means, in float64.
        unknown_label_: what `predict` gives a rejected point. None without `reject`.
        threshold_: the `Threshold` that `fit_threshold` found, or None.
        encoder_: None, or a dict of strings that says what made the embeddings. It is saved with
            the classifier, and `fit` clears it.

    Example:
        >>> from wfsl_ext import PrototypeClassifier
        >>> X, y = [[0.0], [2.0], [4.0], [5.0], [7.0], [9.0]], ["cat"] * 3 + ["dog"] * 3
        >>> classifier = PrototypeClassifier(reject=0.25).fit(X, y)
        >>> classifier.predict([[1.0], [30.0]]).tolist(), classifier.rejects([[30.0]]).tolist()
        (['cat', 'unknown'], [True])
        >>> classifier.predict_proba([[4.4]]).round(2).tolist()
        [[0.79, 0.21]]
        >>> classifier.predict_log_proba([[4.4]]).round(2).tolist()
        [[-0.24, -1.54]]
        >>> classifier.confidence([[1.0], [4.4]]).round(2).tolist()
        [1.0, 0.79]
        >>> classifier.predict_set([[1.0], [4.4]], error=0.2).tolist()
        [[True, False], [True, False]]
        >>> classifier.suggest([[0.5], [4.3], [8.0], [4.9]], 2).tolist()
        [1, 3]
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

    @property
    def confidence_scale_(self) -> float:
        """The length `s` for which the softmax of `-(distance / s)^2` is calibrated."""
        check_is_fitted(self)
        return self._fitted.scale()

    @property
    def radii_(self) -> Radii:
        """A `Radii`, which says how far each class's fitted points lie from their prototype."""
        check_is_fitted(self)
        return radii(self._points, self._labels())

    def confidence(self, X: Points) -> NDArray[np.float64]:
        """`[Q]`, the calibrated chance that each query's nearest class is right.

        It is an estimate, for queries that belong to one of the classes. It does not need
        `calibrate`. `fit_threshold` turns it into a promise.
        """
        return self._confidence(self._queries(X))

    def p_values(self, X: Points) -> NDArray[np.float64]:
        """`[Q, N]`, a conformal p-value for each class. `predict_set` has the promise."""
        queries = self._queries(X)
        self._fitted.warn_of_weak_sets(self.classes_, None)
        return self._fitted.p_values(queries)

    def predict_set(self, X: Points, error: float = 0.1) -> NDArray[np.bool_]:
        """`[Q, N]`, True for the classes whose p-value is above `error`.

        The set misses the true class with probability at most `error`. That is over the draw of
        the fitted points and of the query, whose class comes in the fitted proportions. One class,
        or one fit, may fare much worse. A set may be empty, and rejection plays no part.
        """
        error, queries = as_share(argument("error"), error), self._queries(X)
        self._fitted.warn_of_weak_sets(self.classes_, error)
        return self._fitted.sets(queries, error)

    def fit_threshold(
        self, X: Points, y: Any, *, error: float = 0.05, confidence: float = 0.95
    ) -> "PrototypeClassifier":
        """Finds where to answer so that few answers are wrong, and keeps that in `threshold_`.

        If these points cannot show it for any cutoff, it answers nothing, and warns. Fit it once:
        trying several settings on the same points, and keeping the best, spends the confidence.
        A row that repeats a fitted row or an earlier one earns no credit, as in `certify`.

        Args:
            X: `[Q, D]`, held-out points that are a random sample of the real queries.
            y: their `Q` true labels. One that `fit` never saw is wrong if it is answered.
            error: the largest share of the answers that may be wrong.
            confidence: the chance that the promise is true. At least 0.75.

        Returns:
            The classifier.
        """
        error, confidence = as_share(argument("error"), error), as_confidence(confidence)
        queries = self._queries(X)
        targets = self._targets(y, len(queries), strangers=True)
        confidences, given = self._confidence(queries), self._given(queries)
        repeats = self._repeats(X, queries, targets)
        for note in repeats.notes(data_name("X")):
            warn_caller(note, EvidenceWarning)
        right = given == targets.numpy()
        threshold = find_threshold(
            confidences, given >= 0, right, repeats.doubtful, error, confidence
        )
        if not threshold.answered:
            warn_caller(str(threshold), EvidenceWarning)
        self.threshold_ = threshold
        return self

    def answers(self, X: Points) -> NDArray[np.bool_]:
        """`[Q]`, True where the confidence is above the threshold and the query is not rejected."""
        queries = self._queries(X)
        if self.threshold_ is None:
            raise InputError("answers needs a threshold; call fit_threshold on held-out points")
        return (self._confidence(queries) > self.threshold_.cutoff) & ~self._fitted.rejects(queries)

    def suggest(self, X: Points, count: int) -> NDArray[np.intp]:
        """`[count]`, the positions of the rows of `X` to label next, the most useful first.

        They lie nearest to a tie between two classes, and are spread over the classes. So they are
        no fair sample, and the classifier keeps a sketch of each, to know it in `partial_fit`.
        """
        queries, count = self._queries(X), as_count(argument("count"), count, least=0)
        if count > len(queries):
            raise InputError(f"{argument('count')} is {count}, but there are {len(queries)} rows")
        nearest, leads = np.empty(len(queries), dtype=np.intp), np.empty(len(queries))
        for block, squares, _ in self._squared_distances(queries):
            least, own = squares.min(1)
            nearest[block], leads[block] = (
                own.numpy(),
                (nearest_other(squares, own) - least).numpy(),
            )
        (points,) = as_floats(X=self._points)
        chosen = most_useful_first(points, queries, nearest, leads)[:count]
        earlier = [] if self._awaited is None else [self._awaited]
        self._awaited = np.unique(np.concatenate([*earlier, sketches(queries[chosen])]), axis=0)
        return chosen

    def bound(
        self, X: Points, y: Any = None, *, shots: Any = None, tight: bool = False
    ) -> NDArray[Any]:
        """`[Q]`, a floor on the chance that each query gets its class from redrawn shots.

        The shots are drawn from the fitted points, with replacement. Rejection plays no part.
        With `y`, rows that were given to `fit` get a warning, since they are not held out.

        Args:
            X: `[Q, D]`, the queries.
            y: their `Q` true labels. By default a query's class is the nearest one, so the result
                says how stable the prediction is, and not whether it is right.
            shots: how many to draw, as one count or `[N]` of them. By default each class's number
                of distinct points.
            tight: gives the lower end of `wfsl_ext.stability`, which is higher but takes longer.
        """
        queries = self._queries(X)
        targets = None if y is None else self._targets(y, len(queries))
        if shots is None and not self._fitted.kinds.distinct.all():
            shots = np.bincount(self._positions[self._fitted.kinds.distinct])
        arrays = queries, self.prototypes_, self.radii_
        bounds = bound(*arrays, shots=shots, targets=targets, tight=tight)
        if targets is not None and (seen := self._repeats(X, queries, targets).of_a_shot).any():
            warn_caller(
                f"{count_rows(seen, data_name('X'))} were given to fit, or are near copies of rows "
                "that were, so their bounds say nothing of new data.",
                EvidenceWarning,
            )
        return bounds.numpy()

    def certify(
        self,
        X: Points,
        y: Any,
        *,
        confidence: float = 0.95,
        shift: float = 0.0,
        ground_cost: str = "manhattan",
        with_rejection: bool = True,
    ) -> Certificate:
        """A `Certificate`: a floor on the accuracy of `predict` on unseen data.

        A row that repeats a fitted row or an earlier one may be a copy, and earns no credit: it is
        left out if it is right and counted if it is wrong, with a note and a warning.

        Args:
            X: `[Q, D]`, held-out points that are independent of each other.
            y: their `Q` true labels.
            confidence: the chance that the floor is true. At least 0.75.
            shift: the floor also holds if the data moves by up to this Wasserstein-1 distance.
            ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.
            with_rejection: a rejected member is wrong, and a label that `fit` never saw is right
                only if it is rejected. Without it the floor is for the nearest class, which is all
                that a `shift` can certify, and every label must be a class.
        """
        queries = self._queries(X)
        targets = self._targets(y, len(queries), strangers=with_rejection)
        rejects = with_rejection and self._reject is not None
        repeats = self._repeats(X, queries, targets)
        return certify_classes(
            queries,
            torch.tensor(self.prototypes_),
            targets,
            self.classes_.tolist(),
            confidence,
            shift,
            ground_cost,
            doubtful=repeats.doubtful,
            doubts=repeats.notes(data_name("X")),
            strangers=with_rejection,
            rejected=self._fitted.rejects(queries) if rejects else None,
        )

    def forecast(self, *, shots: int | None = None) -> Forecast:
        """A `Forecast` of the nearest class's accuracy on new points, from the fitted points.

        With `shots` it is for new prototypes of that many shots per class.
        """
        check_is_fitted(self)
        pool, fitted = as_pool(self._points, self._labels()), self._fitted
        return forecast_shots(pool, shots, fitted.originals(), fitted.known.suggested)

    def save(self, path: PathLike) -> None:
        """Writes one safetensors file, whole or not at all. It contains the fitted points."""
        from wfsl_ext.analysis.classifier.saved_file import Saved, write_classifier

        check_is_fitted(self)
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        self._fitted.scale()  # So that it is known, as the copies then are.
        saved = Saved(
            self._points,
            self._labels(),
            reject=self._reject,
            unknown_label=None if self.unknown_label is None else self.unknown_label_,
            feature_names=names,
            reject_scope=self._reject_scope,
            calibrate=self._calibrate,
            threshold=self.threshold_,
            encoder=self.encoder_,
            known=self._fitted.known,
            awaited=self._awaited,
        )
        write_classifier(path, saved)

    @classmethod
    def load(cls, path: PathLike) -> "PrototypeClassifier":
        """The classifier that `save` wrote, in this release or an earlier one."""
        from wfsl_ext.analysis.classifier.saved_file import read_classifier

        saved = read_classifier(path)
        loaded = cls(
            reject=saved.reject,
            unknown_label=saved.unknown_label,
            reject_scope=saved.reject_scope,
            calibrate=saved.calibrate,
        )
        try:
            points = as_points(loaded, saved.points, reset=True)
            loaded._learn(points, as_class_labels(saved.labels, len(points)), saved.known)
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: the file is damaged ({error})") from None
        if saved.feature_names is not None:
            loaded.feature_names_in_ = np.array(saved.feature_names, dtype=object)
        loaded.threshold_, loaded.encoder_ = saved.threshold, saved.encoder
        loaded._awaited = saved.awaited
        return loaded

    def _targets(self, y: Any, rows: int, strangers: bool = False) -> Tensor:
        labels = as_class_labels(y, rows, self.unknown_label_)
        return class_positions(labels, self.classes_, strangers, self.unknown_label_)

    def _confidence(self, queries: Tensor) -> NDArray[np.float64]:
        confidences = np.empty(len(queries))
        for block, logits in self._logits(queries, calibrated=True):
            confidences[block] = logits.exp_().sum(1).reciprocal_().numpy()
        return confidences

    def _repeats(self, X: Any, queries: Tensor, targets: Tensor) -> Repeats:
        (points,) = as_floats(X=self._points)
        digests = (self._fitted.known.digests, len(points)), (digests_of(X), len(queries))
        return find_repeats(points, self._positions, queries, targets, joined_digests(*digests))
