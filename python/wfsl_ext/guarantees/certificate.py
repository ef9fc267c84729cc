"""A lower bound on a fixed classifier's accuracy on unseen data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.arguments import as_fraction, as_real
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.search import least_enough
from wfsl_ext._core.spelling import argument
from wfsl_ext._core.tail_bounds import clopper_pearson, hoeffding_bentkus
from wfsl_ext.errors import InputError, warn_of
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import Repeats
from wfsl_ext.guarantees.shift import NO_SHIFT, Shift

# Below this, Clopper-Pearson can be false when the count of each class was fixed.
_LEAST_CONFIDENCE = 0.75
_MOST_SAMPLES = 10**12
# A sample that could not certify this much, even with no error, is called too small.
_USEFUL_ACCURACY = 0.9

# For each ramp: the mean loss, the cost of the shift, and the doubtful rows that are right where
# they lie but have a loss. Those are in the mean, though not among the certificate's samples.
_Ramps = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]


def _floor(right: int, seen: int, risk: float, ramps: _Ramps | None, samples: int) -> float:
    """The bound from so many `samples`, if they fared as those that were `seen` did."""
    if right == 0:
        return 0.0
    if ramps is None:
        return clopper_pearson(right * samples // seen, samples, risk)
    losses, costs, extra_samples = (*ramps, np.zeros(1))[:3]  # Those pickled by 0.1 have two.
    counts = samples + np.floor(extra_samples * (samples / seen))
    return max(0.0, float(np.max(hoeffding_bentkus(losses, counts, risk / len(losses)) - costs)))


@dataclass(frozen=True)
class Certificate:
    """A floor on a classifier's accuracy on unseen data, as `certify` returns it.

    Attributes:
        lower: the accuracy on unseen data is at least this, at the stated confidence.
        observed: the share of the counted points that were right, before any shift.
        samples: the number of held-out points that were counted. A repeat counts only if wrong.
        confidence: the chance, over the draw of those points, that `lower` is true.
        shift: how far the data may move, on average, with `lower` still true.
        ground_cost: how that move is measured, `"manhattan"` or `"euclidean"`.
        missing_classes: the classes with no held-out point. It says nothing about them.
        notes: sentences on what these points cannot show.
        unknown_rows: how many of the points have a label that is no class.
        seen_rows: how many repeat a point that the classifier was made from.
        repeated_rows: how many of the others repeat an earlier held-out point.

    Example:
        >>> import wfsl_ext
        >>> held_out = [[-3.0], [-2.0], [-1.0], [1.0], [2.0], [3.0]]
        >>> certificate = wfsl_ext.certify(held_out, [[-2.5], [2.5]], [0, 0, 0, 1, 1, 1])
        >>> certificate.observed, certificate.samples, round(certificate.lower, 2)
        (1.0, 6, 0.61)
        >>> certificate.samples_needed(0.9)
        29
    """

    __module__ = "wfsl_ext"

    lower: float
    observed: float
    samples: int
    confidence: float
    shift: float
    ground_cost: str
    missing_classes: tuple[Any, ...]
    notes: tuple[str, ...] = field(compare=False)
    _evidence: tuple[int, int, float, _Ramps | None] = field(repr=False, compare=False)
    unknown_rows: int = field(default=0, compare=False)
    seen_rows: int = field(default=0, compare=False)
    repeated_rows: int = field(default=0, compare=False)

    def samples_needed(self, accuracy: float) -> int | None:
        """How many held-out points would certify `accuracy`, if they fared as these did.

        It is a plan, not a promise: certify once, when all the points are labelled.

        Args:
            accuracy: the floor that you want, from 0 to 1.

        Returns:
            The total count, including the present points, or None if no count would be enough.
        """
        target = as_fraction("accuracy", accuracy)
        if self.samples == 0 or target >= self.observed:
            return None
        return least_enough(
            lambda samples: _floor(*self._evidence, samples) >= target, self.samples, _MOST_SAMPLES
        )


def _kept_losses(losses: NDArray[np.float64], doubtful: Mask) -> NDArray[np.float64]:
    """The losses that count. A doubtful row is left out if it has none, and otherwise loses all.

    Either step can only lower a bound, whether the row is a new point or a copy.
    """
    return np.where(doubtful, 1.0, losses)[~doubtful | (losses > 0)]


def _ramps(shift: Shift, right: Mask, doubtful: Mask) -> _Ramps:
    """A ramp's loss is `max(0, 1 - lambda m(x))`."""
    margins = np.where(right, shift.margins, 0)
    losses = [_kept_losses(np.maximum(0, 1 - margins / w), doubtful).mean() for w in shift.widths]
    extra = [np.count_nonzero(margins[doubtful & right] / width < 1) for width in shift.widths]
    return np.array(losses), shift.costs, np.array(extra)


def as_confidence(value: Any) -> float:
    confidence = as_real("confidence", value)
    if not _LEAST_CONFIDENCE <= confidence < 1:
        raise InputError(
            f"{argument('confidence')} must be at least {_LEAST_CONFIDENCE} and below 1, got "
            f"{value!r}"
        )
    return confidence


def _small_sample_notes(samples: int, risk: float) -> list[str]:
    best = clopper_pearson(samples, samples, risk)
    if best >= _USEFUL_ACCURACY:
        return []
    needed = math.ceil(math.log(risk) / math.log(_USEFUL_ACCURACY))
    return [
        f"Too few held-out points to certify much: {samples} cannot show more than "
        f"{math.ceil(best * 100)}% even with no error, and {_USEFUL_ACCURACY:.0%} takes at least "
        f"{needed} points."
    ]


def _doubts(repeats: Repeats, missing: tuple[Any, ...]) -> list[str]:
    untested = "The certificate says nothing of a class with no held-out point"
    return repeats.notes + [f"{untested}: class {name_some(missing)}."] * bool(missing)


def warn_of_doubts(certificate: Certificate, repeats: Repeats) -> None:
    warn_of(*_doubts(repeats, certificate.missing_classes))


def certify_flags(
    right: Mask,
    targets: NDArray[np.intp],
    classes: Sequence[Any],
    repeats: Repeats,
    confidence: float = 0.95,
    shift: Shift = NO_SHIFT,
) -> Certificate:
    """A floor on the accuracy of any classifier, from which held-out rows it got `right`.

    A target past the last of the `classes` is of none of them. The floor is no higher than it
    would be with any of the `repeats` kept and the others left out.
    """
    counted = ~(repeats.doubtful & right)
    hits, samples = int(np.count_nonzero(right & counted)), int(np.count_nonzero(counted))
    ramps = _ramps(shift, right, repeats.doubtful) if shift.distance and samples else None
    evidence = hits, samples, 1 - confidence, ramps

    is_present = np.isin(np.arange(len(classes)), targets[counted])
    missing = tuple(classes[position] for position in np.flatnonzero(~is_present).tolist())
    return Certificate(
        lower=_floor(*evidence, samples),
        observed=hits / samples if samples else math.nan,
        samples=samples,
        confidence=confidence,
        shift=shift.distance,
        ground_cost=shift.ground_cost,
        missing_classes=missing,
        notes=(*_small_sample_notes(samples, 1 - confidence), *_doubts(repeats, missing)),
        _evidence=evidence,
        unknown_rows=int(np.count_nonzero(targets >= len(classes))),
        seen_rows=int(repeats.of_a_shot.sum()),
        repeated_rows=int(repeats.of_an_earlier_row.sum()),
    )
