"""Finds the scale that turns a rule's scores into chances, from the shots alone."""

import math

from torch import Tensor

# Where the sharpness is sought, in multiples of 1 / (the median gap between scores). At the low
# end the chances are all but equal, yet the best class still has the highest.
_LOG_RANGE = math.log(1e-6), math.log(1e15)
# With no spread to measure, the square of the scale is this share of the gap between two classes.
_ONE_SHOT_SHARE = 0.07


def one_shot_scale(scores: Tensor) -> float:
    """From the `[M, N]` scores of points that the rule has learned."""
    gaps = scores.amax(1, keepdim=True) - scores
    return math.sqrt(_ONE_SHOT_SHARE * gaps[gaps > 0].median()) if gaps.any() else 1


def confidence_scale(scores: Tensor, own: Tensor) -> float:
    """The `s` at which the softmax of `scores / s^2` is as sure as it is right.

    The `[M, N]` scores are those that points of the classes `own` would get if they were new. Half
    a mistake is added, which keeps `s` above 0 when none is wrong. A likelihood would serve too,
    but one outlier can flatten it.
    """
    from scipy.optimize import brentq

    gaps = scores.amax(1, keepdim=True) - scores
    if not gaps.any():
        return 1
    typical = float(gaps[gaps > 0].median())
    best = (gaps == 0).double()
    right = float((best.gather(1, own[:, None]) / best.sum(1, keepdim=True)).sum())
    accuracy = (right + 0.5) / (len(own) + 1)

    def excess(log_sharpness: float) -> float:
        """The mean confidence less the accuracy, which rises with the sharpness."""
        logits = gaps * (-math.exp(log_sharpness) / typical)
        return float(logits.exp_().sum(1).reciprocal_().mean()) - accuracy

    low, high = _LOG_RANGE
    found = low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high)
    return math.sqrt(typical / math.exp(found))
