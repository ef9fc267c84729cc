"""The nearest-prototype classifier, with scikit-learn's interface."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_count, as_floats, as_share
from wfsl_ext._core.duplicates import repeat_warnings
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.spelling import argument, data_name
from wfsl_ext._core.storage import PathLike
from wfsl_ext.analysis.certificate import Certificate, as_confidence, certify_classes
from wfsl_ext.analysis.certificate.held_out import (
    Mask,
    count_rows,
    repeats_a_shot,
    repeats_an_earlier_row,
    warn_of_repeats,
)
from wfsl_ext.analysis.classifier.inputs import as_class_labels, class_positions
from wfsl_ext.analysis.classifier.prototype_rule import PrototypeRule
from wfsl_ext.analysis.classifier.shots import nearest_other
from wfsl_ext.analysis.classifier.suggestion import most_useful_first
from wfsl_ext.analysis.forecasting import Forecast, forecast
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
        reject_scope: with `"class"` the promise holds for each class, and every class needs
            `1 / reject - 1` points. With `"overall"` it holds for members that come in the fitted
            proportions, and needs `1 / reject` points in all.
        calibrate: makes `predict_proba` estimate each class's chance, whatever the embedding's
            unit. Some class needs two points.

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
        [[0.73, 0.27]]
        >>> classifier.predict_log_proba([[4.4]]).round(2).tolist()
        [[-0.31, -1.31]]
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
        try:
            return self._fitted.scale()
        except InputError as error:  # A notebook reads every attribute to display the classifier.
            raise AttributeError(str(error)) from None

    @property
    def radii_(self) -> Radii:
        """A `Radii`, which says how far each class's fitted points lie from their prototype."""
        check_is_fitted(self)
        return radii(self._points, self._labels())

    def confidence(self, X: TensorLike) -> NDArray[np.float64]:
        """`[Q]`, the calibrated chance that each query's nearest class is right.

        It is an estimate, for queries that belong to one of the classes. It does not need
        `calibrate`. `fit_threshold` turns it into a promise.
        """
        confidences = self._confidence(self._queries(X))
        self._fitted.warn_of_copies(self.classes_)
        return confidences

    def p_values(self, X: TensorLike) -> NDArray[np.float64]:
        """`[Q, N]`, a conformal p-value for each class. `predict_set` has the promise."""
        queries = self._queries(X)
        self._fitted.warn_of_weak_sets(self.classes_, None)
        return self._fitted.p_values(queries)

    def predict_set(self, X: TensorLike, error: float = 0.1) -> NDArray[np.bool_]:
        """`[Q, N]`, True for the classes whose p-value is above `error`.

        The set misses the true class with probability at most `error`. That is over the draw of
        the fitted points and of the query, whose class comes in the fitted proportions. One class,
        or one fit, may fare much worse. A set may be empty, and rejection plays no part.
        """
        error, queries = as_share(argument("error"), error), self._queries(X)
        self._fitted.warn_of_weak_sets(self.classes_, error)
        return self._fitted.sets(queries, error)

    def fit_threshold(
        self, X: TensorLike, y: Any, *, error: float = 0.05, confidence: float = 0.95
    ) -> "PrototypeClassifier":
        """Finds where to answer so that few answers are wrong, and keeps that in `threshold_`.

        If these points cannot show it for any cutoff, it answers nothing, and warns. Fit it once:
        trying several settings on the same points, and keeping the best, spends the confidence.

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
        seen = self._warn_of_copies(queries, targets, "threshold")
        right = given == targets.numpy()
        threshold = find_threshold(confidences, given >= 0, right, seen, error, confidence)
        if not threshold.answered:
            warn_caller(str(threshold), EvidenceWarning)
        self.threshold_ = threshold
        return self

    def answers(self, X: TensorLike) -> NDArray[np.bool_]:
        """`[Q]`, True where the confidence is above the threshold and the query is not rejected."""
        queries = self._queries(X)
        if self.threshold_ is None:
            raise InputError("answers needs a threshold; call fit_threshold on held-out points")
        return (self._confidence(queries) > self.threshold_.cutoff) & ~self._fitted.rejects(queries)

    def suggest(self, X: TensorLike, count: int) -> NDArray[np.intp]:
        """`[count]`, the positions of the rows of `X` to label next, the most useful first.

        They lie nearest to a tie between two classes, and are spread over the classes. Points that
        are chosen so are no fair sample: once they are fitted, the forecast, the confidences, the
        sets and rejection lose their footing. The certificate and the threshold keep theirs.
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
        return most_useful_first(points, queries, nearest, leads)[:count]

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
            harm = (
                "were given to fit, and each counts as one more shot, which flatters the bound if "
                "they are copies. Fit on each row once"
            )
            for sentence in repeat_warnings(as_pool(self._points, self._labels()), harm):
                warn_caller(sentence, EvidenceWarning)
        return bounds.numpy()

    def certify(
        self,
        X: TensorLike,
        y: Any,
        *,
        confidence: float = 0.95,
        shift: float = 0.0,
        ground_cost: str = "manhattan",
        with_rejection: bool = False,
    ) -> Certificate:
        """A `Certificate`: a floor on the nearest class's accuracy on unseen data.

        A row that was given to `fit` is not held out, and earns no credit: it is left out if it is
        right and counted if it is wrong, with a warning.

        Args:
            X: `[Q, D]`, held-out points that are independent of each other.
            y: their `Q` true labels.
            confidence: the chance that the floor is true. At least 0.75.
            shift: the floor also holds if the data moves by up to this Wasserstein-1 distance.
            ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.
            with_rejection: certifies what `predict` really says. A rejected member is then wrong,
                and a label that `fit` never saw is right only if it is rejected. By default
                rejection plays no part, and every label must be a class.
        """
        queries = self._queries(X)
        targets = self._targets(y, len(queries), strangers=with_rejection)
        rejected = None if self._reject is None else self._fitted.rejects(queries)
        certificate = certify_classes(
            queries,
            torch.tensor(self.prototypes_),
            targets,
            self.classes_.tolist(),
            confidence,
            shift,
            ground_cost,
            doubtful=self._warn_of_copies(queries, targets, "certificate"),
            strangers=with_rejection,
            rejected=rejected if with_rejection else None,
        )
        if rejected is None or with_rejection:
            return certificate
        note = (
            "The certificate is for the nearest class, without rejection, though predict rejects "
            f"{rejected.sum():,} of these {len(rejected):,} points. Pass with_rejection=True to "
            "certify what predict says."
        )
        return replace(certificate, notes=(*certificate.notes, note))

    def forecast(self, *, shots: int | None = None) -> Forecast:
        """A `Forecast` of the nearest class's accuracy on new points, from the fitted points.

        With `shots` it is for new prototypes of that many shots per class.
        """
        check_is_fitted(self)
        return forecast(self._points, self._labels(), shots=shots)

    def save(self, path: PathLike) -> None:
        """Writes one safetensors file, whole or not at all. It contains the fitted points."""
        from wfsl_ext.analysis.classifier.saved_file import Saved, write_classifier

        check_is_fitted(self)
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        has_scale = self._calibrate or self.threshold_ is not None
        saved = Saved(
            self._points,
            self._labels(),
            reject=self._reject,
            unknown_label=None if self.unknown_label is None else self.unknown_label_,
            feature_names=names,
            reject_scope=self._reject_scope,
            calibrate=self._calibrate,
            confidence_scale=self._fitted.scale() if has_scale else None,
            threshold=self.threshold_,
            encoder=self.encoder_,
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
            loaded.fit(saved.points, saved.labels)
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: the file is damaged ({error})") from None
        if saved.feature_names is not None:
            loaded.feature_names_in_ = np.array(saved.feature_names, dtype=object)
        # The threshold is for this very scale, however a later release would fit it.
        loaded._fitted.known_scale = saved.confidence_scale
        loaded.threshold_, loaded.encoder_ = saved.threshold, saved.encoder
        return loaded

    def _targets(self, y: Any, rows: int, strangers: bool = False) -> Tensor:
        labels = as_class_labels(y, rows, self.unknown_label_)
        return class_positions(labels, self.classes_, strangers, self.unknown_label_)

    def _confidence(self, queries: Tensor) -> NDArray[np.float64]:
        confidences = np.empty(len(queries))
        for block, logits in self._logits(queries, calibrated=True):
            confidences[block] = logits.exp_().sum(1).reciprocal_().numpy()
        return confidences

    def _warn_of_seen(self, queries: Tensor, targets: Tensor, effect: str) -> Mask:
        """Warns of the rows that repeat a fitted row, and returns which they are."""
        (points,) = as_floats(X=self._points)
        seen = repeats_a_shot(points, self._positions, queries, targets)
        if seen.any():
            warn_caller(
                f"{count_rows(seen, data_name('X'))} were given to fit, or are near copies of rows "
                f"that were. They are not held out, so {effect}.",
                EvidenceWarning,
            )
        return seen

    def _warn_of_copies(self, queries: Tensor, targets: Tensor, promise: str) -> Mask:
        """As `_warn_of_seen`, and also warns of held-out rows that repeat each other."""
        effect = f"the {promise} leaves out those that are right, and counts those that are wrong"
        seen = self._warn_of_seen(queries, targets, effect)
        warn_of_repeats(repeats_an_earlier_row(queries, targets) & ~seen, data_name("X"), promise)
        return seen
