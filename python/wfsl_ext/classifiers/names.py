"""Whether the classes' names mean anything, judging by the shots."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.rows import spaced
from wfsl_ext.ops.distances import distances

_RISK, _MOST_SHOTS = 0.01, 4096
# Names that are any use close at least this share of the gap between chance and certainty.
_USEFUL = 1 / 3


def are_worth_using(
    names: Tensor, named: NDArray[np.intp], shots: Tensor, classes: NDArray[np.intp], given: bool
) -> bool:
    """Whether the nearest name is right for the shots clearly more often than by chance.

    Names that the user has `given` are also used if the shots are too few to tell.
    """
    from scipy.special import bdtr, bdtrc

    rows = np.flatnonzero(np.isin(classes, named))
    rows = rows[spaced(len(rows), _MOST_SHOTS).numpy()]
    own = classes[rows]
    chosen = named[distances(shots[torch.from_numpy(rows)], names).numpy().argmin(1)]
    # A name that attracts every shot is right as often as its class is common.
    hits, chance = int((chosen == own).sum()), np.bincount(own, minlength=named.max() + 1)[chosen]
    chance = chance.mean() / len(own)
    if hits and bdtrc(hits - 1, len(own), chance) <= _RISK:
        return True
    return given and bdtr(hits, len(own), chance + _USEFUL * (1 - chance)) > _RISK
