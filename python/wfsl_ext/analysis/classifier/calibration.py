"""Finds the length that turns squared distances into chances, from the shots alone."""

import math

import torch

from wfsl_ext._core.duplicates.evidence import Mask
from wfsl_ext._core.rows import spaced
from wfsl_ext.analysis.classifier.shots import Shots
from wfsl_ext.ops.distances import distances

_MOST_DISTANCES, _LEAST_POINTS = 2**19, 512
# Where the sharpness is sought, in multiples of 1 / (the median gap between squared distances).
# At the low end the chances are all but equal, yet the nearest class still has the highest.
_LOG_RANGE = math.log(1e-6), math.log(1e15)
# With no spread to measure, the square of the scale is this share of that between two prototypes.
_ONE_SHOT_SHARE = 0.07


def _one_shot_scale(shots: Shots) -> float:
    means = shots.means[spaced(len(shots.sizes), _LEAST_POINTS)]
    squares = torch.pdist(means).square()
    return math.sqrt(_ONE_SHOT_SHARE * squares[squares > 0].median()) if squares.any() else 1


def confidence_scale(shots: Shots, fair: Mask) -> float:
    """The `s` at which the softmax of `-(distance / s)^2` is as sure as it is right on the shots.

    Only the `fair` shots are scored, each as far from its class as a new point would be. Half a
    mistake is added, which keeps `s` above 0 when no shot is wrong. A likelihood would serve too,
    but one outlier can flatten it.
    """
    from scipy.optimize import brentq

    classes = len(shots.sizes)
    measured = (shots.own.isfinite() & torch.from_numpy(fair)[shots.rows]).nonzero()[:, 0]
    if not len(measured):
        return shots.unit * _one_shot_scale(shots)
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
