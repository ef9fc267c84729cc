"""Clopper and Pearson's limit in NumPy alone, so that a GPU's self-check needs no SciPy."""

import math

import numpy as np
from numpy.typing import NDArray

_MOST_STEPS = 100
_CLOSE_ENOUGH = 1e-9  # Newton's method squares the error, so the step after this is rounding.


def _solve(wins: NDArray[np.int64], draws: int, risk: float) -> NDArray[np.float64]:
    """For `0 < wins < draws`. The tail's log is concave in log p, so Newton's method converges."""
    log_ways = np.array([-math.lgamma(k + 1) - math.lgamma(draws - k + 1) for k in wins.tolist()])
    log_ways += math.lgamma(draws + 1)
    # Ten standard deviations past the mean, the terms of the tail no longer count.
    terms = min(draws, 5 * math.isqrt(draws) + 20)
    log_p = np.log(wins / draws)
    for _ in range(_MOST_STEPS):
        miss = -np.expm1(log_p)
        odds, tail_over_first = np.exp(log_p) / miss, np.ones(len(wins))
        for more in reversed(range(terms)):
            ratio = np.maximum(draws - wins - more, 0) / (wins + more + 1) * odds
            tail_over_first = 1 + ratio * tail_over_first
        log_tail = log_ways + wins * log_p + (draws - wins) * np.log(miss) + np.log(tail_over_first)
        step = (log_tail - math.log(risk)) * tail_over_first / wins
        log_p -= step
        if (np.abs(step) <= _CLOSE_ENOUGH * miss).all():
            break
    return np.exp(log_p)


def lower_limit(wins: NDArray[np.int64], draws: int, risk: float) -> NDArray[np.float64]:
    """The chance of a win at which so many wins, or more, have probability `risk` (at most 0.5)."""
    distinct, places = np.unique(wins, return_inverse=True)
    limits = np.where(distinct == draws, risk ** (1 / draws), 0.0)
    is_mixed = (distinct > 0) & (distinct < draws)
    limits[is_mixed] = _solve(distinct[is_mixed], draws, risk)
    return limits[places].reshape(wins.shape)
