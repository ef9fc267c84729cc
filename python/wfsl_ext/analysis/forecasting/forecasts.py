"""The accuracy of a prototype classifier, and what more labels would buy, from its shots alone."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.arguments import (
    TensorLike,
    as_count,
    as_floats,
    as_fraction,
    as_mask,
    finite_magnitude,
)
from wfsl_ext._core.labels import group
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.migrations import upgraded_curve
from wfsl_ext._core.pool import Pool
from wfsl_ext._core.search import least_enough
from wfsl_ext.analysis.evaluation import evaluate_pool
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.analysis.forecasting.curve import LearningCurve
from wfsl_ext.analysis.forecasting.leads import ClassStats, sample_leads
from wfsl_ext.errors import EvidenceWarning, InputError, warn_caller
from wfsl_ext.guarantees.copies import first_repeats, repeats_within
from wfsl_ext.guarantees.copies.evidence import Mask, row_kinds

# So many that the prototypes are, in effect, the true means.
_MOST_SHOTS = 2**16

# Work grows with the square of the classes.
_ENOUGH_CLASSES = 1000

# The Gaussian model is at its worst with few shots, where measuring is at its best.
_MEASURED_SHOTS = (1, 2, 4, 8)
_MEASURED_QUERIES = 20_000
_MOST_MULTIPLY_ADDS = 5e9
_LEAST_EPISODES = 3

_NOTHING_KNOWN = (
    "Accuracy cannot be forecast: no class has two distinct points, so nothing shows how far a "
    "class spreads. Label at least two points of each class, and five if you can."
)
_UNKNOWN_CLASSES = (
    "The accuracy of a class without two distinct points cannot be known, so the interval allows "
    "any accuracy for class {}."
)
_REPEATS = "count once in the forecast, unless they also come under another label"
_FAR_POINTS = (
    "The forecast's intervals cannot be trusted, least of all for other shot counts: the classes "
    "have heavy tails, so accuracy depends on whether a few far points are among the shots. Look "
    "for outliers, or scale the embeddings to unit length."
)


def _measure_few_shots(pool: Pool, ways: int, seed: int) -> dict[int, float]:
    """The accuracy over episodes, at the shot counts that leave half of each class to ask."""
    smallest, accuracies = min(pool.grouping.sizes), {}
    for shots in (count for count in _MEASURED_SHOTS if 2 * count <= smallest):
        queries = min(smallest - shots, 4)
        affordable = _MOST_MULTIPLY_ADDS / (ways * pool.embeddings.shape[1])
        episodes = max(int(min(_MEASURED_QUERIES, affordable) / (ways * queries)), _LEAST_EPISODES)
        accuracies[shots] = evaluate_pool(pool, ways, shots, queries, episodes, seed).accuracy
    return accuracies


@dataclass(frozen=True)
class Forecast:
    """A classifier's likely accuracy, as `forecast` returns it. It is not a guarantee.

    Attributes:
        accuracy: the estimate for new points, with every class counting equally. It is NaN if no
            class has two distinct points.
        interval: a 95% interval for it, (low, high).
        shots: the shots per class that it is for. None means the very classifier that the labelled
            points give.
        notes: sentences on what these points cannot show.

    Example:
        >>> import wfsl_ext
        >>> from sklearn.datasets import load_digits
        >>> points, labels = load_digits(return_X_y=True)
        >>> result = wfsl_ext.forecast(points[:50], labels[:50])
        >>> round(result.at(1).accuracy, 2), round(result.at(20).accuracy, 2)
        (0.8, 0.95)
        >>> round(result.ceiling, 2), [round(end, 2) for end in result.ceiling_interval]
        (0.96, [0.89, 1.0])
        >>> result.shots_needed(0.9)
        3
    """

    __module__ = "wfsl_ext"

    accuracy: float
    interval: Interval
    shots: int | None
    notes: tuple[str, ...]
    _curve: LearningCurve | None = field(repr=False, compare=False)
    # With suggested points, the number of fair shots that the present ones are taken to be worth.
    _worth: int | None = field(default=None, repr=False, compare=False)

    def at(self, shots: int | None) -> "Forecast":
        """A new `Forecast` from the same points, for prototypes of `shots` shots per class.

        It costs little, since nothing is measured again. With None it is for the very classifier
        that the labelled points give.
        """
        shots = None if shots is None else as_count("shots", shots)
        if self._curve is None:
            return replace(self, shots=shots)
        count = shots or self._worth
        accuracy, interval = self._curve.accuracy(count), self._curve.interval(count)
        return replace(self, accuracy=accuracy, interval=interval, shots=shots)

    @property
    def heavy_tails(self) -> bool:
        """Whether a few points lie so far out that the intervals cannot be trusted."""
        return self._curve is not None and self._curve.heavy_tails

    @property
    def ceiling(self) -> float:
        """The estimated accuracy with unlimited shots. Only a better embedding would raise it."""
        return self.at(_MOST_SHOTS).accuracy

    @property
    def ceiling_interval(self) -> Interval:
        """A 95% interval, (low, high), for the accuracy with unlimited shots."""
        return self.at(_MOST_SHOTS).interval

    def shots_needed(self, accuracy: float) -> int | None:
        """How many shots per class it takes for the forecast to reach `accuracy`.

        Args:
            accuracy: the target, from 0 to 1. One that lies inside `ceiling_interval` may or may
                not be within reach.

        Returns:
            The total per class, including the present shots, or None if no count would be enough.
        """
        target, curve = as_fraction("accuracy", accuracy), self._curve
        if curve is None:
            warn_caller(_NOTHING_KNOWN, EvidenceWarning)
        if curve is None or target == 1:
            return None
        return least_enough(lambda shots: curve.accuracy(shots) >= target, 1, _MOST_SHOTS)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_curve": self._curve and self._curve.as_plain()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        curve = state["_curve"] and LearningCurve.from_plain(**upgraded_curve(state["_curve"]))
        vars(self).update(state, _curve=curve)


def forecast_pool(
    pool: Pool,
    ways: int,
    first: NDArray[np.int64] | None = None,
    suggested: Mask | None = None,
    seed: int = 0,
) -> Forecast:
    """The forecast for random tasks of `ways` of the pool's classes. It does not warn.

    `first` is the first row that each row repeats, if that is known already.
    """
    first = first_repeats(pool) if first is None else first
    _, counted, _, fair = row_kinds(pool.positions(), first, suggested)
    sample = pool.subset(counted & fair)
    shuffled = np.random.default_rng(seed % 2**64).permutation(len(pool.grouping.sizes))
    classes = ClassStats(sample, np.sort(shuffled[: max(ways, _ENOUGH_CLASSES)]))
    if not classes.has_spread.any():
        return Forecast(math.nan, (0.0, 1.0), None, (_NOTHING_KNOWN,), None)
    unknown = classes.labels[~classes.has_spread].tolist()
    measured = {} if unknown else _measure_few_shots(sample, ways, seed)
    curve = LearningCurve.through(sample_leads(classes, ways, seed), measured)
    worth = None if fair.all() else round(1 / np.mean(1 / np.bincount(pool.positions(), counted)))
    notes = [_UNKNOWN_CLASSES.format(name_some(unknown))] if unknown else []
    if curve.heavy_tails:
        notes.append(_FAR_POINTS)
    return Forecast(math.nan, (0.0, 1.0), None, tuple(notes), curve, worth).at(None)


def forecast_shots(
    pool: Pool, shots: int | None, first: NDArray[np.int64], suggested: Mask | None
) -> Forecast:
    """For the task of all the pool's classes, with a warning for each note."""
    if len(pool.grouping.sizes) < 2:
        raise InputError(
            "a forecast needs two classes or more, but support has only class "
            f"{pool.grouping.classes.tolist()[0]!r}"
        )
    result = forecast_pool(pool, len(pool.grouping.sizes), first, suggested).at(shots)
    notes = (*result.notes, *repeats_within(pool, first, _REPEATS))
    for note in notes:
        warn_caller(note, EvidenceWarning)
    return replace(result, notes=notes)


def _as_support(support: TensorLike, labels: Any) -> Pool:
    (points,) = as_floats(support=support)
    points = points.detach()
    if points.dim() != (3 if labels is None else 2) or points.numel() == 0:
        raise InputError(
            "support must have shape [classes, shots, width], or [points, width] with labels, "
            f"with none of them 0, got {list(points.shape)}"
        )
    magnitude = finite_magnitude("support", points)
    if labels is None:
        labels, points = np.arange(len(points)).repeat(points.shape[1]), points.flatten(0, 1)
    return Pool(points, group(labels, points), magnitude)


def forecast(
    support: TensorLike, labels: Any = None, *, shots: int | None = None, suggested: Any = None
) -> Forecast:
    """Estimates a prototype classifier's accuracy on new points, with no held-out labels.

    Each point is left out of its own class's mean in turn. Its lead over a rival class is its
    squared distance to the rival's mean, less that to its own, so it is classified correctly when
    all its leads are positive. The forecast smooths these leads, and rescales the part of their
    variance that comes from the prototypes' noise to the number of shots.

    The points must be a fair sample of their classes, apart from the `suggested` ones. A repeated
    row counts once. Such rows, heavy tails and a class without two distinct points each get an
    `EvidenceWarning`.

    Args:
        support: `[N, K, D]`, K points for each of N classes, or `[M, D]` with `labels`.
        labels: `M` labels. Classes may differ in size.
        shots: forecast for new prototypes of this many shots per class. By default the forecast is
            for the very classifier that these points give.
        suggested: True for each point that a classifier's `suggest` chose. Those are hard on
            purpose, so the forecast is made from the others, for as many shots as there are in all.

    Returns:
        A `Forecast`, with the estimate and a 95% interval. It is a best guess, not a guarantee.

    Example:
        >>> import wfsl_ext
        >>> from sklearn.datasets import load_digits
        >>> points, labels = load_digits(return_X_y=True)
        >>> result = wfsl_ext.forecast(points[:50], labels[:50])
        >>> round(result.accuracy, 2), [round(end, 2) for end in result.interval]
        (0.93, [0.84, 0.99])
    """
    shots = None if shots is None else as_count("shots", shots)
    pool = _as_support(support, labels)
    chosen = as_mask("suggested", suggested, len(pool.embeddings))
    return forecast_shots(pool, shots, first_repeats(pool), chosen)
