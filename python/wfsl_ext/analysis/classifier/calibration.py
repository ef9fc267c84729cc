"""Finds the length that turns squared distances into chances, from the shots alone."""

import math

from wfsl_ext._core.rows import spaced
from wfsl_ext.analysis.classifier.shots import Shots
from wfsl_ext.ops.distances import distances

_MOST_DISTANCES, _LEAST_POINTS = 2**19, 512
# Where the sharpness is sought, in multiples of 1 / (the median gap between squared distances).
# At the low end the chances are all but equal, yet the nearest class still has the highest.
_LOG_RANGE = math.log(1e-6), math.log(1e15)


def confidence_scale(shots: Shots) -> float:
    """The `s` at which the softmax of `-(distance / s)^2` is as sure as it is right on the shots.

    Each shot is as far from its class as a new point would be. Half a mistake is added, which keeps
    `s` above 0 when no shot is wrong. A likelihood would serve too, but one outlier can flatten it.
    """
    from scipy.optimize import brentq

    classes = len(shots.sizes)
    measured = shots.own.isfinite().nonzero()[:, 0]
    rows = measured[spaced(len(measured), max(_LEAST_POINTS, _MOST_DISTANCES // classes))]
    own = shots.classes[rows, None]
    gaps = distances(shots.points(rows), shots.means).scatter_(1, own, shots.own[rows, None])
    gaps -= gaps.amin(1, keepdim=True)
    if not gaps.any():
        return shots.unit
    typical = float(gaps[gaps > 0].median())
    nearest = (gaps == 0).double()
    right = float((nearest.gather(1, own) / nearest.sum(1, keepdim=True)).sum())
    accuracy = (right + 0.5) / (len(rows) + 1)

    def excess(log_sharpness: float) -> float:
        """The mean confidence less the accuracy, which rises with the sharpness."""
        logits = gaps * (-math.exp(log_sharpness) / typical)
        return float(logits.exp_().sum(1).reciprocal_().mean()) - accuracy

    low, high = _LOG_RANGE
    best = low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high)
    return shots.unit * math.sqrt(typical / math.exp(best))
