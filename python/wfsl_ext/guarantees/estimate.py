"""An accuracy from cross-validation over the shots."""

import math
from dataclasses import dataclass

from wfsl_ext._core.tail_bounds import clopper_pearson
from wfsl_ext.guarantees.copies.evidence import Mask

# Under 2.5% at each end, since the folds share their points, and so their mistakes come together.
_TAIL = 0.01


@dataclass(frozen=True)
class Estimate:
    """A classifier's cross-validated accuracy, as its `estimate_` gives it. It is no guarantee.

    Attributes:
        accuracy: the share of the shots that were right while they were left out. The folds have
            fewer shots than the classifier, so it tends to be a few points too low.
        interval: a 95% interval, (low, high), for the accuracy on new inputs like the shots. Its
            ends are whole percentages.

    Example:
        >>> from sklearn.datasets import load_digits
        >>> from wfsl_ext import FewShotClassifier
        >>> points, labels = load_digits(return_X_y=True)
        >>> estimate = FewShotClassifier().fit(points[:50], labels[:50]).estimate_
        >>> estimate.accuracy, estimate.interval
        (0.94, (0.81, 1.0))
    """

    __module__ = "wfsl_ext"

    accuracy: float
    interval: tuple[float, float]


def cross_validated(right: Mask, kept_share: float, tested_share: float) -> Estimate:
    """From the left-out shots that were `right`, in folds that kept this share of the points.

    The interval starts as Clopper-Pearson's. An error of the form `a + b / points` can at best
    fall in proportion to the points, which gives the upper end. Only `tested_share` of the shots
    are of classes that could be tested, and the others may have any accuracy.
    """
    hits, count = int(right.sum()), len(right)
    least_error = clopper_pearson(count - hits, count, _TAIL) * kept_share
    low = clopper_pearson(hits, count, _TAIL)
    low, high = low * tested_share, 1 - least_error * tested_share
    return Estimate(hits / count, (math.floor(100 * low) / 100, math.ceil(100 * high) / 100))
