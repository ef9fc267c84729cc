"""Whether new rows bear out a threshold's promise, and whether they look like the held-out ones."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from wfsl_ext._core.tail_bounds import clopper_pearson
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.held_out import Values
from wfsl_ext.guarantees.threshold import Threshold

Verdict = Literal["holds", "broken", "unclear"]

_FALSE_ALARMS = 0.01
# Equal inputs must tie, though their embeddings vary slightly with the batch.
_SLACK = 1e-3


@dataclass(frozen=True)
class Audit:
    """What new inputs show of a classifier's promise, as its `audit` returns it.

    Attributes:
        samples: the number of inputs.
        answered: how many of them it answers. With no threshold, that is all that get a class.
        wrong: how many of those answers are wrong, or None without labels.
        shifted: whether it is less sure of these inputs than of the held-out ones, by a test at
            1%. False is no proof that the promise holds. None if it kept nothing of those.
        verdict: `"holds"` or `"broken"` if the labels show that, at the threshold's confidence,
            and otherwise `"unclear"`.

    Example:
        >>> import numpy as np
        >>> from wfsl_ext import FewShotClassifier
        >>> labels = np.arange(1510) % 2
        >>> points = np.random.default_rng(0).normal(labels[:, None], 0.8, size=(1510, 8))
        >>> classifier = FewShotClassifier().fit(points[:10], labels[:10])
        >>> _ = classifier.fit_threshold(points[10:510], labels[10:510], error=0.1)
        >>> classifier.audit(points[510:], labels[510:]).verdict
        'holds'
        >>> classifier.audit((points[510:1010] + points[1009:1509]) / 2).shifted
        True
    """

    __module__ = "wfsl_ext"

    samples: int
    answered: int
    wrong: int | None
    shifted: bool | None
    verdict: Verdict


def has_shifted(held_out: Values, new: Values) -> bool:
    """A one-sided Kolmogorov-Smirnov test on the certainties of distinct rows."""
    from scipy.stats import ks_2samp

    if not len(new):
        return False
    test = ks_2samp(new * (1 + _SLACK), held_out, alternative="greater", method="asymp")
    return bool(test.pvalue <= _FALSE_ALARMS)


def verdict_on(threshold: Threshold, right: Mask, doubtful: Mask) -> Verdict:
    """From which of the answers are `right`. One that may be a copy supports neither verdict."""
    risk = 1 - threshold.confidence

    def floor(outcome: Mask) -> float:
        counted = ~(doubtful & outcome)
        return clopper_pearson(int(np.sum(outcome & counted)), int(counted.sum()), risk)

    if floor(~right) > threshold.error:
        return "broken"
    return "holds" if floor(right) >= 1 - threshold.error else "unclear"
