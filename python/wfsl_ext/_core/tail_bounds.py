"""Lower confidence bounds that hold at any sample size, and for any order of the sample."""

import bisect
import math

import numpy as np
from numpy.typing import NDArray

# Halvings of [0, 1] that leave an error far below any sampling error.
_BISECTIONS = 32
# Far more than rounding in a binomial tail can move a bound.
_ROUNDING = 1e-9


def clopper_pearson(right: int, samples: int, risk: float) -> float:
    """A floor on the mean chance of success of independent trials, which need not be alike."""
    from scipy.special import betaincinv

    if right <= 1:
        # Trials that are not alike reach one success more easily than the binomial does.
        return right * risk / max(samples, 1)
    return float(betaincinv(right, samples - right + 1, risk))


def binomial_quantile(share: float, trials: int, chance: float) -> int:
    """As `scipy.stats.binom.ppf`, whose module takes a second to import."""
    from scipy.special import betainc

    def at_most(count: int) -> float:
        return float(betainc(trials - count, count + 1, 1 - chance))

    return bisect.bisect_left(range(trials), share, key=at_most)


def hoeffding_bentkus(
    losses: NDArray[np.float64], samples: NDArray[np.float64] | int, risk: float
) -> NDArray[np.float64]:
    """A floor on 1 - E loss for each of `losses`, a mean of independent values in [0, 1]."""
    from scipy.special import betaincinv, rel_entr

    gains = 1 - losses
    hoeffding, step, divergence = np.zeros(gains.shape), gains, -math.log(risk) / samples
    for _ in range(_BISECTIONS):
        step = step / 2
        trial = hoeffding + step
        hoeffding += step * (rel_entr(gains, trial) + rel_entr(losses, 1 - trial) >= divergence)

    # A whole total must stay whole, though dividing and multiplying may have rounded it up.
    whole_losses = np.ceil(losses * samples * (1 - 2 * np.finfo(np.float64).eps))
    bentkus = betaincinv(np.maximum(samples - whole_losses, 1), whole_losses + 1, risk / math.e)
    return np.maximum(hoeffding, np.where(whole_losses < samples, bentkus, 0))


def _hinge_tail(total: float, terms: int, chance: float) -> float:
    """The least `E max(0, B - t) / (total - t)` over whole `t < total`, for a binomial `B`."""
    from scipy.special import betainc

    def share_above(t: int) -> float:
        return float(betainc(t + 1, terms - t, chance))

    def sum_above(t: int) -> float:
        return terms * chance * (float(betainc(t, terms - t, chance)) if t else 1)

    # The ratio falls until the mean of B above t reaches `total`, and rises from there.
    steps = range(math.ceil(total) - 1)
    best = bisect.bisect_left(steps, True, key=lambda t: sum_above(t) >= total * share_above(t))
    return (sum_above(best) - best * share_above(best)) / (total - best)


def binomial_hinge(mean: float, terms: int, risk: float) -> float:
    """A floor on the expectation of a mean of `terms` independent values in [0, 1].

    It also holds for an average of such means, however they depend on each other.
    """
    if mean <= 0:
        return 0.0
    lower, step = 0.0, mean
    for _ in range(_BISECTIONS):
        step /= 2
        if _hinge_tail(mean * terms, terms, lower + step) <= risk:
            lower += step
    return max(0.0, lower - _ROUNDING)
