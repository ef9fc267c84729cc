"""The confidence above which a classifier's answers can be promised to be seldom wrong."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.tail_bounds import clopper_pearson
from wfsl_ext.guarantees.copies.evidence import Mask

_CANDIDATES = 8
_MOST_NAMED = 10**12
# An input that ties with the cutoff may be a common one, such as "hello", so it must stay
# unanswered. Embedded in another batch or on another device, its odds differ slightly.
_ODDS_MARGIN, _ROUNDING = 1e-3, 1e-10


@dataclass(frozen=True)
class Threshold:
    """Where a classifier should answer, as its `fit_threshold` finds it.

    `str()` gives the promise as a sentence.

    Attributes:
        cutoff: it answers where its confidence is above this. At 1 it answers nothing.
        error: at most this share of the answers are wrong.
        confidence: the chance, over the draw of the held-out points, that this is true.
        samples: the number of held-out points that were counted.
        answered: how many of them it answers.
        wrong: how many of those answers are wrong.

    Example:
        >>> import numpy as np
        >>> from wfsl_ext import PrototypeClassifier
        >>> labels = np.arange(1010) % 2
        >>> points = np.random.default_rng(0).normal(labels[:, None], size=(1010, 8))
        >>> classifier = PrototypeClassifier().fit(points[:10], labels[:10])
        >>> print(classifier.fit_threshold(points[10:], labels[10:]).threshold_)
        It answers 62% of inputs, and at most 5% of those answers are wrong, at 95% confidence.
    """

    __module__ = "wfsl_ext"

    cutoff: float
    error: float
    confidence: float
    samples: int
    answered: int
    wrong: int

    @property
    def share(self) -> float:
        """The share of the held-out points that it answers. This is measured, not promised."""
        return self.answered / max(1, self.samples)

    def __str__(self) -> str:
        promise = f"at most {self.error * 100:.10g}% of"
        confidence = f"at {self.confidence * 100:.10g}% confidence"
        if self.answered:
            return (
                f"It answers {self.share:.0%} of inputs, and {promise} those answers are wrong, "
                f"{confidence}."
            )
        risk = (1 - self.confidence) / _CANDIDATES
        needed = math.ceil(min(math.log(risk) / math.log1p(-self.error), _MOST_NAMED))
        remedy = (
            f"That takes at least {needed:,} answers with no mistake among them."
            if self.samples < needed
            else "Label more points, or allow more errors."
        )
        return (
            f"It answers nothing: {self.samples:,} held-out points cannot show, {confidence}, that "
            f"{promise} its answers are wrong. {remedy}"
        )


def find_threshold(
    confidences: NDArray[np.float64],
    accepted: Mask,
    right: Mask,
    doubtful: Mask,
    error: float,
    confidence: float,
) -> Threshold:
    """The lowest of eight cutoffs that passes a Clopper-Pearson test at an eighth of the risk.

    Each cutoff lies just above one of the confidences, and depends on no other. Whichever it is,
    the points above it are independent draws from those that it would answer. A `doubtful` row,
    which may be a copy of a shot, counts only if it is wrong.
    """
    counted = ~(doubtful & right)
    ascending = np.sort(confidences[accepted])
    left_out = np.arange(1, _CANDIDATES) * len(ascending) // _CANDIDATES
    samples, risk = int(counted.sum()), (1 - confidence) / _CANDIDATES
    steps = ascending[left_out[left_out > 0] - 1]
    for cutoff in [0.0, *(steps + _ODDS_MARGIN * steps * (1 - steps) + _ROUNDING).tolist()]:
        answered = counted & accepted & (confidences > cutoff)
        answers, hits = int(answered.sum()), int((answered & right).sum())
        if clopper_pearson(hits, answers, risk) >= 1 - error:
            return Threshold(cutoff, error, confidence, samples, answers, answers - hits)
    return Threshold(1.0, error, confidence, samples, 0, 0)
