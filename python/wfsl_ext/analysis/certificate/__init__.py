"""A lower bound on a fixed classifier's accuracy on unseen data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import (
    TensorLike,
    as_floats,
    as_fraction,
    as_ground_cost,
    as_indices,
    as_real,
    finite_magnitude,
)
from wfsl_ext._core.duplicates.evidence import Mask
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.search import least_enough
from wfsl_ext._core.spelling import argument
from wfsl_ext._core.tail_bounds import clopper_pearson, hoeffding_bentkus
from wfsl_ext._core.units import unit_of
from wfsl_ext.analysis.certificate.held_out import find_repeats
from wfsl_ext.analysis.certificate.margins import decision_margins
from wfsl_ext.errors import EvidenceWarning, InputError, warn_caller

# Below this, Clopper-Pearson can be false when the count of each class was fixed.
_LEAST_CONFIDENCE = 0.75
_RAMPS = 24
_MOST_SAMPLES = 10**12
# A sample that could not certify this much, even with no error, is called too small.
_USEFUL_ACCURACY = 0.9


class _Ramps(NamedTuple):
    """For each lambda: the mean of `max(0, 1 - lambda m(x))`, and `lambda` times the shift."""

    losses: NDArray[np.float64]
    shift_costs: NDArray[np.float64]
    # For each lambda, the doubtful rows that are right where they lie but have a loss. They are in
    # its mean, though not among the certificate's samples.
    extra_samples: NDArray[np.int64] | int = 0


class _Evidence(NamedTuple):
    """What the held-out points showed, from which the bound follows for any number of them."""

    right: int
    samples: int
    risk: float
    ramps: _Ramps | None

    def lower(self, samples: int) -> float:
        """The bound from so many points, if they fared as the present ones did."""
        if self.right == 0:
            return 0.0
        if self.ramps is None:
            return clopper_pearson(self.right * samples // self.samples, samples, self.risk)
        counts = samples + np.floor(self.ramps.extra_samples * (samples / self.samples))
        unmoved = hoeffding_bentkus(self.ramps.losses, counts, self.risk / _RAMPS)
        return max(0.0, float(np.max(unmoved - self.ramps.shift_costs)))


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

    Example:
        >>> import wfsl_ext
        >>> held_out = [[-3.0], [-2.0], [-1.0], [1.0], [2.0], [3.0]]
        >>> certificate = wfsl_ext.certify(held_out, [[-2.5], [2.5]], [0, 0, 0, 1, 1, 1])
        >>> certificate.observed, certificate.samples, round(certificate.lower, 2)
        (1.0, 6, 0.61)
        >>> certificate.samples_needed(0.9)
        29
    """

    lower: float
    observed: float
    samples: int
    confidence: float
    shift: float
    ground_cost: str
    missing_classes: tuple[Any, ...]
    notes: tuple[str, ...] = field(compare=False)
    _evidence: _Evidence = field(repr=False, compare=False)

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
            lambda samples: self._evidence.lower(samples) >= target, self.samples, _MOST_SAMPLES
        )


def _kept_losses(losses: NDArray[np.float64], doubtful: Mask) -> NDArray[np.float64]:
    """The losses that count. A doubtful row is left out if it has none, and otherwise loses all.

    Either step can only lower a bound, whether the row is a new point or a copy.
    """
    return np.where(doubtful, 1.0, losses)[~doubtful | (losses > 0)]


def _ramp_losses(
    margins: NDArray[np.float64],
    doubtful: Mask,
    protos: Tensor,
    shift: float,
    ground_cost: str,
    unit: float,
) -> _Ramps:
    """The widths, `1 / lambda`, follow the prototypes' own margins and never the sample's."""
    own = decision_margins(protos, protos, torch.arange(len(protos)), ground_cost, unit)
    own = own[own > 0] if own.any() else np.ones(1)
    widths = np.geomspace(own.min() / 128, own.max() * 2, _RAMPS)
    losses = [_kept_losses(np.maximum(0, 1 - margins / w), doubtful).mean() for w in widths]
    right_but_doubtful = margins[doubtful & (margins > 0)]
    extra = np.array([np.count_nonzero(right_but_doubtful / width < 1) for width in widths])
    with np.errstate(over="ignore"):
        return _Ramps(np.array(losses), shift / unit / widths, extra)


def _check_shapes(embeds: Tensor, protos: Tensor, targets: Tensor) -> None:
    if protos.dim() != 2 or protos.shape[0] < 2 or protos.shape[1] == 0:
        raise InputError(
            "protos must have shape [classes, width], with two classes or more, got "
            f"{list(protos.shape)}"
        )
    if embeds.dim() != 2 or embeds.shape[1] != protos.shape[1]:
        raise InputError(
            f"embeds must have shape [points, {protos.shape[1]}], to match protos, got "
            f"{list(embeds.shape)}"
        )
    if targets.shape != embeds.shape[:1]:
        raise InputError(
            f"targets must have one entry for each of the {len(embeds)} rows of embeds, got shape "
            f"{list(targets.shape)}"
        )
    outside = ((targets < 0) | (targets >= len(protos))).nonzero()
    if len(outside):
        row = int(outside[0])
        raise InputError(
            f"targets must be positions in the class order, from 0 to {len(protos) - 1}, got "
            f"{int(targets[row])} in row {row}"
        )


def as_confidence(value: Any) -> float:
    confidence = as_real("confidence", value)
    if not _LEAST_CONFIDENCE <= confidence < 1:
        raise InputError(
            f"{argument('confidence')} must be at least {_LEAST_CONFIDENCE} and below 1, got "
            f"{value!r}"
        )
    return confidence


def _as_shift(value: Any) -> float:
    shift = as_real("shift", value)
    if not 0 <= shift < math.inf:
        raise InputError(f"shift must be finite and not negative, got {value!r}")
    return shift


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


def certify_classes(
    embeds: Tensor,
    protos: Tensor,
    targets: Tensor,
    labels: Sequence[Any] | None,
    confidence: float = 0.95,
    shift: float = 0.0,
    ground_cost: str = "manhattan",
    *,
    doubtful: Mask | None = None,
    doubts: Sequence[str] = (),
    strangers: bool = False,
    rejected: Mask | None = None,
) -> Certificate:
    """`certify`, for classes that have `labels` of their own.

    `doubtful` marks the rows that may be copies, and `doubts` are the notes on them. The bound is
    no higher than it would be with any of them kept and the others left out. With `strangers`, a
    target past the last class is of no known class. Such a row is right only if it is `rejected`,
    and any other only if not.
    """
    confidence, shift = as_confidence(confidence), _as_shift(shift)
    ground_cost, targets = as_ground_cost(ground_cost), targets.cpu()
    if rejected is not None and shift:
        raise InputError(
            "a shift can certify only the nearest class, and this classifier also rejects; pass "
            "with_rejection=False to certify the nearest class"
        )
    is_stranger = (targets >= len(protos)) & strangers
    known = targets.masked_fill(is_stranger, 0)
    _check_shapes(embeds, protos, known)
    unit = unit_of(max(finite_magnitude("embeds", embeds), finite_magnitude("protos", protos)))

    margins = decision_margins(embeds, protos, known, ground_cost if shift else None, unit)
    margins[is_stranger.numpy()] = 0
    if rejected is not None:
        margins[rejected] = is_stranger.numpy()[rejected]
    doubtful = np.zeros(len(margins), dtype=bool) if doubtful is None else doubtful
    errors = _kept_losses((margins == 0).astype(np.float64), doubtful)
    right, samples = int(np.count_nonzero(errors == 0)), len(errors)
    shifted = shift > 0 and samples > 0
    ramps = _ramp_losses(margins, doubtful, protos, shift, ground_cost, unit) if shifted else None
    evidence = _Evidence(right, samples, 1 - confidence, ramps)

    notes = list(doubts)
    counted = targets.numpy()[~doubtful | (margins == 0)]
    absent = np.flatnonzero(~np.isin(np.arange(len(protos)), counted)).tolist()
    missing = tuple(absent if labels is None else (labels[position] for position in absent))
    if missing:
        notes.append(
            "The certificate says nothing of a class with no held-out point: "
            f"class {name_some(missing)}."
        )
    for note in notes:
        warn_caller(note, EvidenceWarning)
    return Certificate(
        evidence.lower(samples),
        right / samples if samples else math.nan,
        samples,
        confidence,
        shift,
        ground_cost,
        missing,
        (*_small_sample_notes(samples, evidence.risk), *notes),
        evidence,
    )


def certify(
    embeds: TensorLike,
    protos: TensorLike,
    targets: TensorLike,
    *,
    confidence: float = 0.95,
    shift: float = 0.0,
    ground_cost: str = "manhattan",
) -> Certificate:
    """A lower bound on the nearest-prototype rule's accuracy on unseen data, at any sample size.

    Without a shift it is the one-sided Clopper-Pearson limit on the share of the held-out points
    that are nearest to their own class's prototype. A tie is an error. With a shift, a point also
    counts as partly wrong if its margin, the distance to the nearest wrong decision, is small.

    The points must be independent of each other, and must have had no part in making the
    prototypes or training the embedding. The claim is for the class mix that they were drawn from,
    or for their own proportions if the counts were fixed. A row that repeats an earlier one or a
    prototype may be a copy, so it counts only if it is wrong, with an `EvidenceWarning`.

    Args:
        embeds: `[Q, D]`, the held-out points.
        protos: `[N, D]`, the prototypes of two classes or more.
        targets: `[Q]`, each point's true class, as a row number of `protos`.
        confidence: the chance, over the draw of the points, that the bound is true. At least 0.75.
        shift: makes the bound hold for every distribution within this Wasserstein-1 distance of
            the data's, with labels kept. It is in the embedding's units.
        ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.

    Returns:
        A `Certificate`, whose `lower` is the bound.

    Example:
        >>> import numpy as np
        >>> import wfsl_ext
        >>> held_out, protos = np.linspace(-5, 5, 100)[:, None], [[-2.0], [3.0]]
        >>> targets = [0] * 50 + [1] * 50
        >>> certificate = wfsl_ext.certify(held_out, protos, targets)
        >>> certificate.observed, round(certificate.lower, 2)
        (0.95, 0.9)
        >>> round(wfsl_ext.certify(held_out, protos, targets, shift=0.05).lower, 2)
        0.72
    """
    points, centers = as_floats(embeds=embeds, protos=protos)
    device = targets.device if isinstance(targets, Tensor) else torch.device("cpu")
    positions = as_indices("targets", targets, device)
    points, centers = points.detach(), centers.detach()
    _check_shapes(points, centers, positions)
    # With one shot, a prototype is that shot.
    repeats = find_repeats(centers, np.arange(len(centers)), points, positions)
    doubts = repeats.notes("embeds", "prototypes")
    given = points, centers, positions, None, confidence, shift, ground_cost
    return certify_classes(*given, doubtful=repeats.doubtful, doubts=doubts)
