"""The confidence above which a classifier's answers can be promised to be seldom wrong."""

from dataclasses import dataclass, field

import numpy as np
import torch

from wfsl_ext.guarantees.cutoffs import CutoffSearch
from wfsl_ext.guarantees.held_out import HeldOut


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
        least_error: if it answers nothing, an error that these points could promise, or None.
        samples_needed: if it answers nothing, about how many points would promise `error`, or
            None if no number would.

    Example:
        >>> import numpy as np
        >>> from wfsl_ext import PrototypeClassifier
        >>> labels = np.arange(1010) % 2
        >>> points = np.random.default_rng(0).normal(labels[:, None], size=(1010, 8))
        >>> classifier = PrototypeClassifier().fit(points[:10], labels[:10])
        >>> print(classifier.fit_threshold(points[10:], labels[10:]).threshold_)
        It answers 74% of inputs, and at most 5% of those answers are wrong, at 95% confidence.
    """

    __module__ = "wfsl_ext"

    cutoff: float
    error: float
    confidence: float
    samples: int
    answered: int
    wrong: int
    least_error: float | None = field(default=None, compare=False)
    samples_needed: int | None = field(default=None, compare=False)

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
        remedy = "That needs a better classifier, with more shots or another encoder."
        if self.samples_needed:
            more = self.samples_needed - self.samples
            remedy = (
                f"That needs about {more:,} more like these, or {self.samples_needed:,} in all."
            )
        if self.least_error:
            remedy += f" The present ones could promise an error of {self.least_error:.0%}."
        return (
            f"It answers nothing: {self.samples:,} held-out points cannot show, {confidence}, that "
            f"{promise} its answers are wrong. {remedy}"
        )


def find_threshold(
    search: CutoffSearch, kept: HeldOut, error: float, confidence: float
) -> Threshold:
    """The confidence rises with the certainty, so it only gives the cutoff another name."""
    samples = int(search.counted.sum())
    if (cutoff := search.lowest(error)) is None:
        remedies = search.least_error(error), search.rows_needed(error)
        return Threshold(1.0, error, confidence, samples, 0, 0, *remedies)
    wrong, answered = (int(count[0]) for count in search.tally(np.array([cutoff]), search.counted))
    level = kept.confidence(torch.tensor(cutoff, dtype=torch.float64)) if cutoff > 0 else 0
    return Threshold(float(level), error, confidence, samples, answered, wrong)
