"""The part of every classifier that takes inputs and labels, and keeps its shots."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wfsl_ext._core.arguments import as_floats, as_mask, as_share
from wfsl_ext._core.labels import label_array
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.migrations import upgraded_classifier
from wfsl_ext._core.spelling import argument, data_name
from wfsl_ext._core.storage import PathLike
from wfsl_ext.classifiers.inputs import (
    apart_from,
    as_class_labels,
    as_points,
    joined,
    raw_inputs,
)
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.classifiers.suggestion import arrivals
from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.errors import InputError, warn_of
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.held_out import HeldOut
from wfsl_ext.guarantees.shots import Shots
from wfsl_ext.guarantees.swap.promises import ShotPromises
from wfsl_ext.guarantees.threshold import Threshold
from wfsl_ext.ops.prototypes import prototypes

Self = TypeVar("Self", bound="Learner")
Learned = dict[str, NDArray[Any]]

_ONE_ENCODER = threading.Lock()


def as_encoder(encoder: PathLike | Encoder) -> Encoder:
    return encoder if isinstance(encoder, Encoder) else Encoder(encoder)


class Learner(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    threshold_: Threshold | None
    encoder_: dict[str, str] | None
    _encoder: Encoder | None
    _awaited: NDArray[Any] | None  # Sketches of the rows that `suggest` chose, until they come.
    _held_out: HeldOut | None
    _learns_strangers = False  # Whether rows with the unknown label form a class after the last.

    def __init__(
        self,
        *,
        encoder: PathLike | Encoder | None = None,
        reject: float | None = None,
        unknown_label: Any = None,
    ) -> None:
        self.encoder = encoder
        self.reject = reject
        self.unknown_label = unknown_label

    def _learn(self, points: Tensor, classes: Tensor) -> Learned:
        """A rule's first method: NumPy arrays from `[M, D]` points and their classes, 0 to N - 1.

        The points are in float64. It must not change `self`, since folds of them are learned too.
        """
        raise NotImplementedError

    def fit(self: Self, X: Any, y: Any, *, suggested: Any = None) -> Self:
        """Learns from `M` inputs and their labels. Returns the classifier.

        `suggested` is True for the rows that `suggest` chose. Those are hard on purpose, so it
        learns from them, but they are no evidence for confidences, sets, rejection or estimates.
        """
        with self._all_or_nothing():
            self._adopt(*self._first_shots(X, y, suggested))
            self._refit(self._classes)
        return self

    def partial_fit(
        self: Self, X: Any, y: Any, classes: Any = None, *, suggested: Any = None
    ) -> Self:
        """Adds labelled inputs, which may be of new classes. Returns the classifier.

        The result is that of `fit` on all the inputs so far. It knows the rows that this
        classifier suggested, and `suggested` marks any others. `classes` is never needed. If it is
        given, it must hold every label in `y`, and its others get columns, with no chance.
        """
        expected = getattr(self, "classes_", None)
        if classes is not None:
            classes, _ = self._class_labels(classes, len(classes), self.unknown_label)
            allowed = {*classes.tolist(), self.unknown_label}
            given = dict.fromkeys(label_array(y, "y").ravel().tolist())
            if others := [label for label in given if label not in allowed]:
                raise InputError(f"y has labels that are not in classes: {name_some(others)}")
            expected = classes if expected is None else joined(expected, classes)
        with self._all_or_nothing():
            add = self._add if self.__sklearn_is_fitted__() else self.fit
            add(X, y, suggested=suggested)
            if expected is not None:
                self._expect(expected)
        return self

    def _add(self, X: Any, y: Any, *, suggested: Any) -> None:
        added, points, shots = self._labelled(X), self._points(), self._shots
        labels, strangers = self._class_labels(y, len(added), self._options["unknown_label"])
        labels, former = joined(self._labels(), labels), self._classes
        strangers = np.concatenate([shots.positions == len(former), strangers])
        chosen = as_mask("suggested", suggested, len(added))
        if self._awaited is not None:
            come = arrivals(self._awaited, added.vectors, points)
            chosen[come[come < len(added)]] = True
            self._awaited = self._awaited[come == len(added)]
        chosen = np.concatenate([as_mask("suggested", shots.suggested, len(points)), chosen])
        rows = Rows.joined([Rows(points, shots.digests, shots.origins), added])
        self._adopt(rows, labels, strangers, chosen)
        self._refit(former)

    @property
    def duplicates_(self) -> NDArray[np.bool_]:
        """`[M]`, True for a fitted row that repeats an earlier one of its class."""
        check_is_fitted(self)
        return ~self._shots.kinds.distinct

    @property
    def origins_(self) -> NDArray[Any]:
        """`[M]`, the file and row from which `wfsl fit` took each shot, or else its position."""
        check_is_fitted(self)
        known, positions = self._shots.origins, np.arange(len(self._shots.points))
        return positions if known is None else np.where(known == "", positions.astype(str), known)

    @property
    def certified_(self) -> bool:
        """Whether its sets and confidences come from held-out points."""
        check_is_fitted(self)
        return self._held_out is not None

    @property
    def can_reject_(self) -> bool:
        """Whether `reject` is set, and there are enough points to keep its promise."""
        check_is_fitted(self)
        return self._promises.can_reject

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "prototypes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_promises", None):
            state["_shots"] = self._shots.arrays()
            state["_held_out"] = self._held_out and vars(self._held_out)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state := upgraded_classifier(state))
        if "_shots" in state:
            self._shots = Shots(**state["_shots"])
            self._held_out = state["_held_out"] and HeldOut(**state["_held_out"])
            self._prepare()

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _class_labels(self, y: Any, rows: int, unknown_label: Any) -> tuple[NDArray[Any], Mask]:
        """The labels that are classes, and a mask of the other rows."""
        unknown_label = unknown_label if self._learns_strangers else None
        return apart_from(as_class_labels(y, rows, unknown_label), unknown_label)

    def _first_shots(self, X: Any, y: Any, suggested: Any) -> tuple[Rows, NDArray[Any], Mask, Mask]:
        """Forgets the earlier fit's inputs, and checks these."""
        is_same = self.encoder == getattr(self, "_options", {}).get("encoder")
        if not (is_same and self.encoder and self._encoder):
            self._encoder = None if self.encoder is None else as_encoder(self.encoder)
        self.encoder_ = self._awaited = None
        rows = self._labelled(X, reset=True)
        self.encoder_ = self._encoder.record() if self._encoder else None
        labels, strangers = self._class_labels(y, len(rows), self.unknown_label)
        if strangers.all():
            raise InputError(f"every row has the unknown label, {self.unknown_label!r}")
        is_idle = self.reject is None and self.unknown_label is not None and not strangers.any()
        if is_idle and self._learns_strangers:
            warn_of(
                f"No row has the unknown label, {self.unknown_label!r}, so without "
                f"{argument('reject')} nothing will get it."
            )
        chosen = as_mask("suggested", suggested, len(rows))
        return replace(rows, vectors=rows.vectors.clone()), labels, strangers, chosen

    def _checked_options(self) -> dict[str, Any]:
        """Those of the fit, which `set_params` does not change afterwards."""
        share = None if self.reject is None else as_share(argument("reject"), self.reject)
        return self.get_params(deep=False) | {"reject": share}

    def _adopt(self, rows: Rows, labels: NDArray[Any], strangers: Mask, suggested: Mask) -> None:
        if getattr(self, "threshold_", None) or getattr(self, "_held_out", None):
            warn_of(
                "The threshold was for the former fit, so it is dropped, with the sets and the "
                "confidences from held-out points. Call fit_threshold again."
            )
        with warnings.catch_warnings():
            # Nearly as many classes as points is normal here, and no sign of a regression.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(labels)
        classes, own = np.unique(labels, return_inverse=True)
        positions = np.full(len(rows), len(classes))
        positions[~strangers] = own
        shots = Shots(
            rows.vectors.numpy(), positions, suggested, rows.digests, origins=rows.origins
        )
        self._set_shots(classes, shots)

    def _refit(self, former_classes: NDArray[Any]) -> None:
        """Learns from the present shots. What was learned before is for the `former_classes`."""
        self._set_learned(self._learn(self._points().double(), torch.tensor(self._shots.positions)))

    def _set_shots(self, classes: NDArray[Any], shots: Shots) -> None:
        self._options, self._shots, self.classes_ = self._checked_options(), shots, classes
        self.threshold_ = self._held_out = self.unknown_label_ = None
        self.counts_ = np.bincount(shots.positions)[: len(classes)]
        means = prototypes(self._points().double(), shots.positions)
        self.prototypes_ = means[: len(classes)].numpy()
        if self.reject is not None or (self._learns_strangers and self.unknown_label is not None):
            self.unknown_label_ = self._unknown_label()

    def _expect(self, labels: NDArray[Any]) -> None:
        """Adds columns for classes that have no shots yet."""
        classes = np.unique(joined(self._classes, labels))
        if len(classes) > len(self._classes):
            counts, means = np.zeros(len(classes), int), self._means
            counts[np.searchsorted(classes, self._classes)] = self.counts_[self.counts_ > 0]
            self.classes_, self.counts_ = classes, counts
            self.prototypes_ = self._widened(means.T, np.nan).T

    @property
    def _classes(self) -> NDArray[Any]:
        """Those that have shots. The rule and the guarantees know no others."""
        return self.classes_ if self.counts_.all() else self.classes_[self.counts_ > 0]

    @property
    def _means(self) -> NDArray[np.float64]:
        return self.prototypes_ if self.counts_.all() else self.prototypes_[self.counts_ > 0]

    def _widened(self, columns: NDArray[Any], fill: Any) -> NDArray[Any]:
        """From a column for each class with shots to one for each of `classes_`."""
        if self.counts_.all():
            return columns
        wide = np.full((*columns.shape[:-1], len(self.counts_)), fill, columns.dtype)
        wide[..., self.counts_ > 0] = columns
        return wide

    def _set_learned(self, learned: Learned) -> None:
        self._learned = learned
        self._prepare()
        self._promises.warn_of_weak_rejection(self._classes)

    def _prepare(self) -> None:
        """Makes what is not stored."""
        self._promises = ShotPromises(self._shots, self._options["reject"])

    def _unknown_label(self) -> Any:
        label = self.unknown_label
        if label is None:
            label = "unknown" if isinstance(self._classes[0], str) else -1
        if label != label:
            raise InputError(f"{argument('unknown_label')} cannot be NaN, which equals no label")
        if label in self._classes.tolist():
            raise InputError(
                f"{label!r} is a class, so set {argument('unknown_label')} to something else"
            )
        return label

    def _points(self) -> Tensor:
        return as_floats(X=self._shots.points)[0]

    def _labels(self) -> NDArray[Any]:
        """The label of each fitted point that has a class."""
        return self._classes[self._shots.positions[self._shots.positions < len(self._classes)]]

    def _fitted_encoder(self) -> Encoder:
        with _ONE_ENCODER:
            if self._encoder is None and "name" in (record := self.encoder_ or {}):
                self._encoder = Encoder(record["name"]).matching(record)
        if self._encoder is None:
            raise InputError(
                "texts and pictures need an encoder, such as encoder='all-MiniLM-L6-v2'; without "
                "one, X must hold real numbers"
            )
        return self._encoder

    def _rows(self, X: Any, reset: bool = False, name: str = "X") -> Rows:
        """Embedded and checked, with the vectors in a tensor."""
        if not reset:
            check_is_fitted(self)
        if not isinstance(X, Rows) and (inputs := raw_inputs(X, name)):
            X = Rows.embedded(inputs, self._fitted_encoder(), data_name(name))
        rows = X if isinstance(X, Rows) else Rows(X)
        return replace(rows, vectors=as_points(self, rows.vectors, reset, name))

    def _labelled(self, X: Any, reset: bool = False) -> Rows:
        rows = self._rows(X, reset)
        if (blank := rows.blank).any():
            raise InputError(f"row {blank.argmax()} of {data_name('X')} is an empty text")
        return rows
