"""What every classifier has beside its rule: decisions, promises, suggestions and a file."""

from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from wfsl_ext._core.arguments import as_count, as_share
from wfsl_ext._core.spelling import argument, data_name
from wfsl_ext._core.storage import PathLike
from wfsl_ext.classifiers.decisions import Decisions, nearest_of_class
from wfsl_ext.classifiers.estimator import Estimator, as_encoder
from wfsl_ext.classifiers.inputs import as_class_labels, class_positions
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.classifiers.suggestion import most_useful_first, sketches
from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.errors import InputError, warn_of
from wfsl_ext.guarantees.certificate import (
    Certificate,
    as_confidence,
    certify_flags,
    warn_of_doubts,
)
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import Repeats, find_repeats
from wfsl_ext.guarantees.copies.texts import joined_digests
from wfsl_ext.guarantees.ranking import Ranking
from wfsl_ext.guarantees.shift import as_shift
from wfsl_ext.guarantees.threshold import find_threshold

Self = TypeVar("Self", bound="Classifier")


class Classifier(Estimator):
    """A rule is a subclass with `_learn` and `_scores`. All else comes from here."""

    # Only the nearest mean has sets from its shots alone, and certificates under a shift.
    _is_nearest_mean = False

    def decide(self, X: Any, *, set_error: float = 0.1) -> Decisions:
        """The `Decisions` for these inputs, from one pass. `set_error` is as in `predict_set`."""
        set_error, rows = as_share(argument("set_error"), set_error), self._rows(X)
        best, confidence = self._read(rows.vectors, attrgetter("best"), self._confidence)
        given = self._given(rows.vectors, best)
        return Decisions(
            label=self._label_of(given),
            confidence=confidence,
            nearest=nearest_of_class(rows.vectors, given, self._points(), self._shots.positions),
            answered=self._answered(rows, given, confidence) if self.threshold_ else None,
            set=self.predict_set(rows, set_error) if self._has_sets() else None,
        )

    def confidence(self, X: Any) -> NDArray[np.float64]:
        """`[Q]`, the calibrated chance that each query's best class is right.

        It is an estimate, for queries that belong to one of the classes. It does not need
        `calibrate`. `fit_threshold` turns it into a promise.
        """
        return self._read(self._rows(X).vectors, self._confidence)[0]

    def rejects(self, X: Any) -> Mask:
        """`[Q]`, True for a query that belongs to none of the classes. It needs `reject`."""
        queries = self._rows(X).vectors
        if self.unknown_label_ is None:
            raise InputError("rejects needs a classifier that was fitted with reject set")
        return self._promises.rejects(queries)

    def p_values(self, X: Any) -> NDArray[np.float64]:
        """`[Q, N]`, a conformal p-value for each class. `predict_set` has the promise."""
        queries = self._rows(X).vectors
        self._promises.warn_of_weak_sets(self.classes_, None)
        return self._promises.p_values(queries)

    def predict_set(self, X: Any, error: float = 0.1) -> NDArray[np.bool_]:
        """`[Q, N]`, True for the classes whose p-value is above `error`.

        The set misses the true class with probability at most `error`. That is over the draw of
        the fitted points and of the query, whose class comes in the fitted proportions. One class,
        or one fit, may fare much worse. A set may be empty, and rejection plays no part.
        """
        error, queries = as_share(argument("error"), error), self._rows(X).vectors
        self._promises.warn_of_weak_sets(self.classes_, error)
        return self._promises.sets(queries, error)

    def certify(
        self,
        X: Any,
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
            X: `Q` held-out inputs that are independent of each other.
            y: their `Q` true labels.
            confidence: the chance that the floor is true. At least 0.75.
            shift: the floor also holds if the data moves by up to this Wasserstein-1 distance.
            ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.
            with_rejection: a rejected member is wrong, and a label that `fit` never saw is right
                only if it is rejected. Without it the floor is for the best class, which is all
                that a `shift` can certify, and every label must be a class.
        """
        confidence, moved = as_confidence(confidence), as_shift(shift, ground_cost)
        if moved.distance and not self._is_nearest_mean:
            raise InputError("a shift can certify only the nearest mean: use PrototypeClassifier")
        if moved.distance and with_rejection and self.unknown_label_ is not None:
            raise InputError(
                "a shift can certify only the nearest class, and this classifier also rejects; "
                "pass with_rejection=False to certify the nearest class"
            )
        rows, classes = self._labelled(X), self.classes_.tolist()
        if len(classes) < 2:
            raise InputError("a certificate needs two classes or more")
        targets = self._targets(y, len(rows), strangers=with_rejection)
        best, tied = self._read(rows.vectors, attrgetter("best"), attrgetter("tied"))
        given = self._given(rows.vectors, best) if with_rejection else best
        right = np.where(targets < len(classes), (given == targets) & ~tied, given < 0)
        known = torch.from_numpy(targets.clip(max=len(classes) - 1))
        moved = moved.measured(rows.vectors, torch.tensor(self.prototypes_), known)
        repeats = self._repeats(rows, targets)
        certificate = certify_flags(right, targets, classes, repeats, confidence, moved)
        warn_of_doubts(certificate, repeats)
        return certificate

    def fit_threshold(
        self: Self, X: Any, y: Any, *, error: float = 0.05, confidence: float = 0.95
    ) -> Self:
        """Finds where to answer so that few answers are wrong, and keeps that in `threshold_`.

        If these points cannot show it for any cutoff, it answers nothing, and warns. Fit it once:
        trying several settings on the same points, and keeping the best, spends the confidence.
        A row that repeats a fitted row or an earlier one earns no credit, as in `certify`.

        Args:
            X: `Q` held-out inputs that are a random sample of the real queries.
            y: their `Q` true labels. One that `fit` never saw is wrong if it is answered.
            error: the largest share of the answers that may be wrong.
            confidence: the chance that the promise is true. At least 0.75.

        Returns:
            The classifier.
        """
        error, confidence = as_share(argument("error"), error), as_confidence(confidence)
        rows = self._labelled(X)
        targets = self._targets(y, len(rows))
        best, confidences = self._read(rows.vectors, attrgetter("best"), self._confidence)
        given, repeats = self._given(rows.vectors, best), self._repeats(rows, targets)
        warn_of(*repeats.notes)
        flags = given >= 0, given == targets, repeats.doubtful
        threshold = find_threshold(confidences, *flags, error, confidence)
        if not threshold.answered:
            warn_of(str(threshold))
        self.threshold_ = threshold
        return self

    def answers(self, X: Any) -> Mask:
        """`[Q]`, True where the confidence is above the threshold and the query is not rejected."""
        rows = self._rows(X)
        best, confidence = self._read(rows.vectors, attrgetter("best"), self._confidence)
        return self._answered(rows, self._given(rows.vectors, best), confidence)

    def suggest(self, X: Any, count: int) -> NDArray[np.intp]:
        """`[count]`, the positions of the rows of `X` to label next, the most useful first.

        They lie nearest to a tie between two classes, and are spread over the classes. So they are
        no fair sample, and the classifier keeps a sketch of each, to know it in `partial_fit`.
        """
        rows, count = self._rows(X), as_count(argument("count"), count, least=0)
        if count > len(rows):
            raise InputError(f"{argument('count')} is {count}, but there are {len(rows)} rows")
        best, gaps = self._read(rows.vectors, attrgetter("best"), attrgetter("gap"))
        order = most_useful_first(self._points(), rows.vectors, best, gaps)
        chosen = order[np.argsort(rows.blank[order], kind="stable")][:count]
        earlier = [] if self._awaited is None else [self._awaited]
        awaited = np.concatenate([*earlier, sketches(rows.vectors[chosen])])
        self._awaited = np.unique(awaited, axis=0)
        return chosen

    def set_encoder(self: Self, encoder: PathLike | Encoder) -> Self:
        """Says where the fitted encoder is now, or how to run it. Another model is refused."""
        check_is_fitted(self)
        record = self.encoder_ or {}
        moved = as_encoder(encoder).matching(record)
        self._encoder, self.encoder_ = moved, record | moved.record()
        if self.encoder is not None:
            self.encoder = self._options["encoder"] = encoder
        return self

    def save(self, path: PathLike) -> None:
        """Writes one safetensors file, whole or not at all. It contains the fitted points."""
        from wfsl_ext.classifiers.saved_file import save

        save(self, path)

    @staticmethod
    def load(path: PathLike, *, encoder: PathLike | Encoder | None = None) -> Any:
        """The same as `wfsl_ext.load`."""
        from wfsl_ext.classifiers.saved_file import load

        return load(path, encoder=encoder)

    def _confidence(self, ranking: Ranking) -> NDArray[np.float64]:
        return self._logits(ranking, self.confidence_scale_).exp_().sum(1).reciprocal_().numpy()

    def _answered(
        self, rows: Rows, given: NDArray[np.intp], confidence: NDArray[np.float64]
    ) -> Mask:
        if self.threshold_ is None:
            raise InputError("answers needs a threshold; call fit_threshold on held-out points")
        return (confidence > self.threshold_.cutoff) & (given >= 0) & ~rows.blank

    def _has_sets(self) -> bool:
        return self._is_nearest_mean and self.counts_.max() > 1

    def _targets(self, y: Any, rows: int, strangers: bool = True) -> NDArray[np.intp]:
        labels = as_class_labels(y, rows, self.unknown_label_)
        return class_positions(labels, self.classes_, strangers, self.unknown_label_)

    def _repeats(self, rows: Rows, targets: NDArray[np.intp]) -> Repeats:
        shots = self._shots
        digests = joined_digests((shots.digests, len(shots.points)), (rows.digests, len(rows)))
        fitted = self._points(), shots.positions
        return find_repeats(*fitted, rows.vectors, targets, digests, data_name("X"))
