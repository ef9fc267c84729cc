"""95% intervals for an accuracy measured over episodes."""

import math

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]

_TAIL = 0.025
_NORMAL_QUANTILE = 1.96
_UNKNOWN = (0.0, 1.0)


def episode_interval(accuracies: NDArray[np.float64]) -> Interval:
    """The field's usual interval. It covers only the sampler's noise on this one pool."""
    if len(accuracies) < 2:
        return _UNKNOWN
    mean = float(accuracies.mean())
    half_width = _NORMAL_QUANTILE * float(accuracies.std(ddof=1)) / math.sqrt(len(accuracies))
    return max(0.0, mean - half_width), min(1.0, mean + half_width)


def class_interval(
    accuracies: NDArray[np.float64], drawn: NDArray[np.int32], classes: int, trials: int
) -> Interval | None:
    """Also covers which classes the pool happens to hold.

    A delete-one-class jackknife over the episodes, on the logit scale, with Student's t.

    Args:
        accuracies: `[episodes]`.
        drawn: `[episodes, ways]`, the classes of each. The value `classes` marks an empty place.
        classes: how many the pool has.
        trials: the queries of one episode.
    """
    from scipy.special import expit, stdtrit

    episodes, ways = drawn.shape
    if ways == classes:
        return None
    appearances = np.bincount(drawn.ravel(), minlength=classes)[:classes]
    if appearances.max() == episodes:
        return _UNKNOWN

    mean = float(accuracies.mean())
    if mean in (0.0, 1.0):
        # No spread to go by. A share of unseen classes could still differ: this is the largest
        # share that so many classes could all have missed.
        agreeing = _TAIL ** (1 / np.count_nonzero(appearances))
        return (agreeing, 1.0) if mean else (0.0, 1 - agreeing)

    def logit(total: NDArray[np.float64], count: NDArray[np.int64] | int) -> NDArray[np.float64]:
        # Half a query either way keeps a subset with no errors finite.
        return np.log((total * trials + 0.5) / ((count - total) * trials + 0.5))

    with_class = np.bincount(drawn.ravel(), np.repeat(accuracies, ways), minlength=classes)
    without_class = logit(accuracies.sum() - with_class[:classes], episodes - appearances)
    half_width = stdtrit(classes - 1, 1 - _TAIL) * math.sqrt((classes - 1) * without_class.var())
    center = math.log(mean / (1 - mean))
    return float(expit(center - half_width)), float(expit(center + half_width))


def family_interval(
    accuracies: NDArray[np.float64], drawn: NDArray[np.int32], families: int, trials: int
) -> Interval | None:
    """As `class_interval`, where related classes stand or fall together.

    `drawn` holds each class's family, so an episode may hold one more than once.
    """
    drawn = np.sort(drawn)
    drawn[:, 1:][drawn[:, 1:] == drawn[:, :-1]] = families
    return class_interval(accuracies, drawn, families, trials)
