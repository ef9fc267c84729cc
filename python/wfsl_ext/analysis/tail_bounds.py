"""Lower confidence bounds that hold at any sample size, and for any order of the sample."""

import math

import numpy as np
from numpy.typing import NDArray

# Halvings of [0, 1] that leave an error far below any sampling error.
_BISECTIONS = 44


def clopper_pearson(right: int, samples: int, risk: float) -> float:
    """For the mean chance of success of independent trials, which need not be alike."""
    from scipy.special import betaincinv

    if right <= 1:
        # Trials that are not alike reach one success more easily than the binomial does.
        return right * risk / max(samples, 1)
    return float(betaincinv(right, samples - right + 1, risk))


def hoeffding_bentkus(
    losses: NDArray[np.float64], samples: int, risk: float
) -> NDArray[np.float64]:
    """For one minus the expectation of each of `losses`, a mean of independent values in [0, 1]."""
    from scipy.special import betainc, rel_entr

    whole_losses = np.minimum(np.ceil(losses * samples), samples)
    low, high = losses, np.ones_like(losses)
    for _ in range(_BISECTIONS):
        mean = (low + high) / 2
        hoeffding = np.exp(-samples * (rel_entr(losses, mean) + rel_entr(1 - losses, 1 - mean)))
        binomial = betainc(np.maximum(samples - whole_losses, 1), whole_losses + 1, 1 - mean)
        bentkus = np.where(whole_losses < samples, math.e * binomial, 1)
        ruled_out = np.minimum(hoeffding, bentkus) <= risk
        low, high = np.where(ruled_out, low, mean), np.where(ruled_out, mean, high)
    return 1 - high
