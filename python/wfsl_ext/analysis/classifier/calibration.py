"""Finds the length that turns squared distances into chances, from the shots alone."""

import math

import torch

from wfsl_ext._core.rows import spaced
from wfsl_ext.analysis.classifier.shots import Shots
from wfsl_ext.ops.distances import distances

_MOST_DISTANCES, _LEAST_POINTS = 2**19, 512
# The sharpness is sought within this factor of 1 / (the mean gap between squared distances).
# At the low end the chances are all but equal, yet the nearest class still has the highest.
_LOG_RANGE = math.log(1e-6), math.log(1e15)


def confidence_scale(shots: Shots) -> float:
    """The `s` for which the softmax of `-(distance / s)^2` best predicts the shots' own classes.

    Each shot is as far from its class as a new point would be. Its target is a little under 1,
    which keeps `s` above 0 when no shot is wrong.
    """
    from scipy.optimize import brentq

    classes = len(shots.sizes)
    measured = shots.own.isfinite().nonzero()[:, 0]
    rows = measured[spaced(len(measured), max(_LEAST_POINTS, _MOST_DISTANCES // classes))]
    own = shots.classes[rows, None]
    gaps = distances(shots.points(rows), shots.means).scatter_(1, own, shots.own[rows, None])
    gaps -= gaps.amin(1, keepdim=True)
    typical = float(gaps.mean())
    if typical == 0:
        return shots.unit
    gaps /= typical

    doubt = 0.5 / (len(rows) + 1)
    targets = torch.full_like(gaps, doubt / (classes - 1)).scatter_(1, own, 1 - doubt)
    wanted = float((targets * gaps).sum())

    def slope(log_sharpness: float) -> float:
        """Of the cross-entropy, which is convex in the sharpness."""
        return wanted - float(((-math.exp(log_sharpness) * gaps).softmax(1) * gaps).sum())

    low, high = _LOG_RANGE
    best = low if slope(low) >= 0 else high if slope(high) <= 0 else brentq(slope, low, high)
    return shots.unit * math.sqrt(typical / math.exp(best))
