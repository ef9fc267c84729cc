"""What every classifier has beside its rule: decisions, promises, suggestions and a file."""

from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wfsl_ext._core.arguments import as_count, as_share
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.spelling import argument, data_name
from wfsl_ext._core.storage import PathLike
from wfsl_ext.classifiers.decisions import Decisions, nearest_of_class
from wfsl_ext.classifiers.estimator import Estimator
from wfsl_ext.classifiers.inputs import as_class_labels, class_positions
from wfsl_ext.classifiers.learner import as_encoder
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.classifiers.suggestion import most_useful_first, sketches
from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.errors import InputError, warn_of
from wfsl_ext.guarantees.audit import Audit, has_shifted, verdict_on
from wfsl_ext.guarantees.certificate import (
    Certificate,
    as_confidence,
    certify_flags,
    warn_of_doubts,
)
from wfsl_ext.guarantees.copies import first_repeats
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import Compared, Repeats, find_repeats
from wfsl_ext.guarantees.cutoffs import CutoffSearch
from wfsl_ext.guarantees.held_out import HeldOut, Values, confidence_curve, shortfalls
from wfsl_ext.guarantees.ranking import Ranking
from wfsl_ext.guarantees.shift import as_shift
from wfsl_ext.guarantees.threshold import find_threshold

Self = TypeVar("Self", bound="Classifier")

MOST_CERTAIN = 1e30


class Classifier(Estimator):
    """A rule is a subclass with `_learn` and `_scores`. All else comes from here."""

    # Only the nearest mean has sets from its shots alone, and certificates under a shift.
    _is_nearest_mean = False

    def decide(self, X: Any, *, set_error: float | None = 0.1) -> Decisions:
        """The inputs' `Decisions`. `set_error` is as in `predict_set`, or None for no sets."""
        error = None if set_error is None else as_share(argument("set_error"), set_error)
        rows = self._rows(X)
        readers: list[Any] = [attrgetter("given"), self._confidence]
        if error and self._held_out:
            readers.append(lambda ranking: self._widened(self._p_values(ranking) > error, False))
            self._warn_of_weak_sets(error)
        given, confidence, *sets = self._read(rows.vectors, *readers)
        if error and not sets and self._is_nearest_mean and self.counts_.max() > 1:
            sets = [self.predict_set(rows, error)]
        wanted = np.where(given < 0, len(self._classes), given)
        return Decisions(
            label=self._label_of(given),
            confidence=confidence,
            nearest=nearest_of_class(rows.vectors, wanted, self._points(), self._shots.positions),
            answered=self._answered(rows, given, confidence) if self.threshold_ else None,
            set=sets[0] if sets else None,
        )

    def confidence(self, X: Any) -> NDArray[np.float64]:
        """`[Q]`, the calibrated chance that each query's best class is right.

        It is an estimate. After `fit_threshold` it comes from the held-out points, with their
        strangers. Until then it comes from the shots, and is for queries of some class.
        """
        return self._read(self._rows(X).vectors, self._confidence)[0]

    def rejects(self, X: Any) -> Mask:
        """`[Q]`, True for a query of none of the classes, which gets `unknown_label_`."""
        queries = self._rows(X).vectors
        if self.unknown_label_ is None:
            raise InputError("rejects needs a classifier that was fitted with reject set")
        if self._is_nearest_mean:  # Its test needs no scores.
            return self._promises.rejects(queries).numpy()
        return self._read(queries, attrgetter("given"))[0] < 0

    def p_values(self, X: Any) -> NDArray[np.float64]:
        """`[Q, N]`, a conformal p-value for each class. `predict_set` has the promise."""
        queries = self._rows(X).vectors
        self._warn_of_weak_sets(None)
        if self._held_out:
            return self._columns(queries, self._p_values, 0)
        return self._widened(self._promises.p_values(queries), 0)

    def predict_set(self, X: Any, error: float = 0.1) -> NDArray[np.bool_]:
        """`[Q, N]`, True for the classes whose p-value is above `error`.

        For a query of a known class, the set misses it with probability at most `error`. One class
        may fare much worse, and rejection plays no part. After `fit_threshold`, that is over the
        draw of the held-out points and of a query like them. Until then only `PrototypeClassifier`
        has sets, for queries that are drawn as its shots were, and in the same proportions.
        """
        error, queries = as_share(argument("error"), error), self._rows(X).vectors
        self._warn_of_weak_sets(error)
        if self._held_out:
            return self._columns(queries, lambda ranking: self._p_values(ranking) > error, False)
        return self._widened(self._promises.sets(queries, error), False)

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
        rows, classes = self._labelled(X), self._classes.tolist()
        if not self._shots.positions.any():
            raise InputError("a certificate needs two classes or more")
        targets = self._targets(y, len(rows), strangers=with_rejection)
        choice = attrgetter("given" if with_rejection else "best")
        given, tied = self._read(rows.vectors, choice, attrgetter("tied"))
        right = np.where(targets < len(classes), (given == targets) & ~tied, given < 0)
        known = torch.from_numpy(targets.clip(max=len(classes) - 1))
        moved = moved.measured(rows.vectors, torch.tensor(self._means), known)
        repeats = self._repeats(rows, targets, self._unlabelled())
        certificate = certify_flags(right, targets, classes, repeats, confidence, moved)
        warn_of_doubts(certificate, repeats)
        return certificate

    def fit_threshold(
        self: Self, X: Any, y: Any, *, error: float | None = 0.05, confidence: float = 0.95
    ) -> Self:
        """Finds where to answer so that few answers are wrong, and keeps that in `threshold_`.

        From now on the sets, the confidences and `audit` rest on these points too. If they cannot
        show the promise for any cutoff, it answers nothing, and warns. Fit it once: trying several
        settings on the same points, and keeping the best, spends the confidence. A row that repeats
        a fitted row or an earlier one earns no credit, as in `certify`.

        Args:
            X: `Q` held-out inputs that are a random sample of the real queries.
            y: their `Q` true labels. One that `fit` never saw is wrong if it is answered.
            error: the largest share of the answers that may be wrong. None finds no threshold.
            confidence: the chance that the promise is true. At least 0.75.

        Returns:
            The classifier.
        """
        error = None if error is None else as_share(argument("error"), error)
        confidence, rows = as_confidence(confidence), self._labelled(X)
        targets, classes = self._targets(y, len(rows)), len(self._classes)
        own = iter(targets.clip(max=classes - 1).tolist())  # Each block takes its rows' share.

        def own_shortfall(ranking: Ranking) -> Values:
            found = shortfalls(self._known_scores(ranking))
            return found[np.arange(len(found)), np.fromiter(own, np.intp, len(found))]

        readers = attrgetter("best"), attrgetter("given"), self._certainty, own_shortfall
        best, given, certainty, missed = self._read(rows.vectors, *readers)
        repeats = self._repeats(rows, targets, self._unlabelled())
        warn_of(*repeats.notes)
        new, is_known = ~repeats.doubtful, targets < classes
        kept = HeldOut(
            confidence_curve(certainty[new], (best == targets.clip(max=classes))[new]),
            np.sort(missed[is_known & new]),
            np.sort(missed[is_known & ~new]),
            np.where(given < 0, 0, certainty)[new],
            np.array(len(rows)),
        )
        search = CutoffSearch(certainty, given >= 0, given == targets, repeats, 1 - confidence)
        threshold = None if error is None else find_threshold(search, kept, error, confidence)
        if threshold and not threshold.answered:
            warn_of(str(threshold))
        self._held_out, self.threshold_ = kept if new.any() else None, threshold
        return self

    def answers(self, X: Any) -> Mask:
        """`[Q]`, True where the confidence is above the threshold and the query is not rejected."""
        rows = self._rows(X)
        if self.threshold_ is None:
            raise InputError("answers needs a threshold; call fit_threshold on held-out points")
        given, confidence = self._read(rows.vectors, attrgetter("given"), self._confidence)
        return self._answered(rows, given, confidence)

    def audit(self, X: Any, y: Any = None) -> Audit:
        """An `Audit`: whether new inputs have shifted and, with their labels, keep the promise.

        They must be a random sample of the present queries. It needs `fit_threshold`.
        """
        rows = self._rows(X) if y is None else self._labelled(X)
        if not (self._held_out or self.threshold_):
            raise InputError("audit needs a promise; call fit_threshold on held-out points")
        readers = attrgetter("best"), attrgetter("given"), self._certainty, self._confidence
        best, given, certainty, confidence = self._read(rows.vectors, *readers)
        answered, shifted = self._answered(rows, given, confidence), None
        if self._held_out:
            first = first_repeats(as_pool(rows.vectors, best), rows.digests)
            # Where common inputs recur, a larger sample's distinct rows have more of the rare ones.
            has_repeats = (first != np.arange(len(rows))).any()
            some = np.random.default_rng(0).permutation(np.flatnonzero(~rows.blank))
            some = some[: int(self._held_out.rows)] if has_repeats else some
            distinct = some[np.unique(first[some], return_index=True)[1]]
            new = np.where(given < 0, 0, certainty)[distinct]
            shifted = has_shifted(self._held_out.certainties, new)
        if y is None:
            return Audit(len(rows), int(answered.sum()), None, shifted, "unclear")
        targets = self._targets(y, len(rows))
        right = (given == targets)[answered]
        repeats = self._repeats(rows, targets, self._unlabelled())
        if (doubtful := repeats.doubtful[answered]).any():
            warn_of(
                f"{doubtful.sum():,} of the {len(right):,} answers are for repeats of an earlier "
                "row, or of one that was given to fit. They support no verdict."
            )
        verdict = verdict_on(self.threshold_, right, doubtful) if self.threshold_ else "unclear"
        return Audit(len(rows), len(right), int((~right).sum()), shifted, verdict)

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

    def _certainty(self, ranking: Ranking) -> Tensor:
        """What a threshold ranks the inputs by."""
        return self._logits(ranking.gap, self.confidence_scale_).clamp(max=MOST_CERTAIN)

    def _confidence(self, ranking: Ranking) -> Tensor:
        if self._held_out:
            return self._held_out.confidence(self._certainty(ranking))
        leads = ranking.scores - ranking.top[:, None]
        return self._logits(leads, self.confidence_scale_).exp_().sum(1).reciprocal_()

    def _answered(self, rows: Rows, given: NDArray[np.intp], confidence: Values) -> Mask:
        cutoff = self.threshold_.cutoff if self.threshold_ else 0
        return (confidence > cutoff) & (given >= 0) & ~rows.blank

    def _p_values(self, ranking: Ranking) -> Values:
        assert self._held_out
        return self._held_out.p_values(self._known_scores(ranking))

    def _warn_of_weak_sets(self, error: float | None) -> None:
        if self._held_out is None and not self._is_nearest_mean:
            raise InputError("this rule's sets need held-out points; call fit_threshold on some")
        if self._held_out is None:
            self._promises.warn_of_weak_sets(self._classes, error)
        elif error is not None and error < self._held_out.least_p:
            warn_of(
                f"With {len(self._held_out.shortfalls):,} distinct held-out points of its classes, "
                f"every class is in every set at an error of {error:g}. Label more points, or "
                "allow more errors."
            )

    def _targets(self, y: Any, rows: int, strangers: bool = True) -> NDArray[np.intp]:
        labels = as_class_labels(y, rows, self.unknown_label_)
        return class_positions(labels, self._classes, strangers, self.unknown_label_)

    def _unlabelled(self) -> Compared | None:
        """The unlabelled rows that the rule has learned from."""
        return None

    def _repeats(
        self, rows: Rows, targets: NDArray[np.intp], others: Compared | None = None
    ) -> Repeats:
        shots = Compared(self._points(), self._shots.positions, self._shots.digests)
        held_out = Compared(rows.vectors, targets, rows.digests)
        return find_repeats(shots, held_out, data_name("X"), unlabelled=others)
