"""95% intervals for a measured accuracy."""

import math

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.tail_bounds import clopper_pearson

Interval = tuple[float, float]

_TAIL = 0.025
_NORMAL_QUANTILE = 1.96
_UNKNOWN = (0.0, 1.0)


def count_interval(right: int, samples: int) -> Interval:
    """Clopper-Pearson's, for independent points."""
    wrong = samples - right
    return clopper_pearson(right, samples, _TAIL), 1 - clopper_pearson(wrong, samples, _TAIL)


def episode_interval(values: NDArray[np.float64], least: float = 0.0) -> Interval:
    """The field's usual interval. It covers only the sampler's noise on this one pool.

    `values` are each episode's accuracy or, with a `least` of -1, a difference of two.
    """
    if len(values) < 2:
        return least, 1.0
    mean = float(values.mean())
    half_width = _NORMAL_QUANTILE * float(values.std(ddof=1)) / math.sqrt(len(values))
    return max(least, mean - half_width), min(1.0, mean + half_width)


def _totals_without_each(
    values: NDArray[np.float64], drawn: NDArray[np.int32], classes: int
) -> NDArray[np.float64]:
    """For each class, the sum of `values` over the episodes that do not hold it."""
    with_class = np.bincount(drawn.ravel(), np.repeat(values, drawn.shape[1]), minlength=classes)
    return values.sum() - with_class[:classes]


def _jackknife_half_width(without_class: NDArray[np.float64]) -> float:
    from scipy.special import stdtrit

    freedom = len(without_class) - 1
    return float(stdtrit(freedom, 1 - _TAIL)) * math.sqrt(freedom * without_class.var())


def _unseen_share(appearances: NDArray[np.intp]) -> float:
    """The largest share of all classes that so many drawn classes could all have missed."""
    return 1 - _TAIL ** (1 / np.count_nonzero(appearances))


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
    episodes, ways = drawn.shape
    if ways == classes:
        return None
    appearances = np.bincount(drawn.ravel(), minlength=classes)[:classes]
    if appearances.max() == episodes:
        return _UNKNOWN

    mean = float(accuracies.mean())
    if mean in (0.0, 1.0):
        # No spread to go by, but a share of unseen classes could still differ.
        unseen = _unseen_share(appearances)
        return (1 - unseen, 1.0) if mean else (0.0, unseen)

    def logit(total: NDArray[np.float64], count: NDArray[np.int64] | int) -> NDArray[np.float64]:
        # Half a query either way keeps a subset with no errors finite.
        return np.log((total * trials + 0.5) / ((count - total) * trials + 0.5))

    from scipy.special import expit

    totals = _totals_without_each(accuracies, drawn, classes)
    half_width = _jackknife_half_width(logit(totals, episodes - appearances))
    center = math.log(mean / (1 - mean))
    return float(expit(center - half_width)), float(expit(center + half_width))


def paired_class_interval(
    first: NDArray[np.float64], second: NDArray[np.float64], drawn: NDArray[np.int32], classes: int
) -> Interval | None:
    """As `class_interval`, for the difference between two accuracies on the same episodes."""
    episodes, ways = drawn.shape
    if ways == classes:
        return None
    appearances = np.bincount(drawn.ravel(), minlength=classes)
    if appearances.max() == episodes:
        return -1.0, 1.0
    if first.min() == second.min() == 1:
        return -_unseen_share(appearances), _unseen_share(appearances)
    differences = first - second
    totals = _totals_without_each(differences, drawn, classes)
    mean, half_width = differences.mean(), _jackknife_half_width(totals / (episodes - appearances))
    return max(-1.0, float(mean - half_width)), min(1.0, float(mean + half_width))


def family_interval(
    accuracies: NDArray[np.float64], drawn: NDArray[np.int32], families: int, trials: int
) -> Interval | None:
    """As `class_interval`, where related classes stand or fall together.

    `drawn` holds each class's family, so an episode may hold one more than once.
    """
    drawn = np.sort(drawn)
    drawn[:, 1:][drawn[:, 1:] == drawn[:, :-1]] = families
    return class_interval(accuracies, drawn, families, trials)
