"""Lower confidence bounds that hold at any sample size, and for any order of the sample."""

import math

import numpy as np
from numpy.typing import NDArray

# Halvings of [0, 1] that leave an error far below any sampling error.
_BISECTIONS = 32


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
    from scipy.special import betaincinv, rel_entr

    gains = 1 - losses
    hoeffding, step, divergence = np.zeros(gains.shape), gains, -math.log(risk) / samples
    for _ in range(_BISECTIONS):
        step = step / 2
        trial = hoeffding + step
        hoeffding += step * (rel_entr(gains, trial) + rel_entr(losses, 1 - trial) >= divergence)

    whole_losses = np.ceil(losses * samples)
    bentkus = betaincinv(np.maximum(samples - whole_losses, 1), whole_losses + 1, risk / math.e)
    return np.maximum(hoeffding, np.where(whole_losses < samples, bentkus, 0))
