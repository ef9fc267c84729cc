"""What a classifier keeps of its held-out rows: enough for sets, confidences and audits.

A row's *certainty* is a number from 0 up that is higher where its best class is clearer.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext.guarantees.copies.evidence import Mask

Values = NDArray[np.float64]

_SLACK = 1e-9  # Equal shortfalls must count for the query, however they round.
# So much of the confidence only follows the certainty, so it rises where the curve is flat.
_RISING = 1e-3
# The slope, the intercept, the power and the ceiling. Some strangers are as clear as any member.
_FIRST_CURVE, _RANGES = (1, 0, 1, 1), ((0, None), (None, None), (0.5, 2), (0.5, 1))


def shortfalls(scores: Tensor) -> Values:
    """How far each of the `[Q, N]` scores lies under the best of its row."""
    return (scores.amax(1, keepdim=True) - scores).numpy()


def confidence_curve(certainty: Values, right: Mask) -> Values:
    """The median certainty, and a logistic curve in a power of the certainty over that."""
    from scipy.optimize import minimize
    from scipy.special import expit

    typical = float(np.median(certainty[certainty > 0])) if certainty.any() else 1.0
    # Platt's targets keep the curve finite where no row is wrong.
    hits, misses = right.sum(), (~right).sum()
    wanted = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))

    def loss(curve: Values) -> float:
        slope, intercept, power, ceiling = curve
        chances = ceiling * expit(slope * (certainty / typical) ** power + intercept)
        chances = chances * (1 - _RISING) + _RISING / 2
        return -(wanted @ np.log(chances) + (1 - wanted) @ np.log1p(-chances))

    return np.array([typical, *minimize(loss, _FIRST_CURVE, bounds=_RANGES).x])


@dataclass(frozen=True)
class HeldOut:
    """A saved classifier stores every field. The shortfalls are in ascending order."""

    curve: Values
    shortfalls: Values  # Of the true class, in each distinct row of a known class.
    repeated_shortfalls: Values  # The same, for rows that may be copies.
    certainties: Values  # Of the distinct rows, with 0 for one that got no class.
    rows: NDArray[np.intp]  # How many there were, with their repeats.

    def confidence(self, certainty: Tensor) -> Tensor:
        typical, slope, intercept, power, ceiling = torch.tensor(self.curve)
        level = certainty / typical
        curve = ceiling * (slope * level**power + intercept).sigmoid()
        return curve.lerp(level / (1 + level), _RISING)

    @property
    def least_p(self) -> float:
        return 1 / (1 + len(self.shortfalls))

    def p_values(self, scores: Tensor) -> Values:
        """Split conformal prediction. A repeat counts only where it raises the value."""
        least = shortfalls(scores) * (1 - _SLACK)
        distinct, repeats = (
            len(kept) - np.searchsorted(kept, least)
            for kept in (self.shortfalls, self.repeated_shortfalls)
        )
        return (1 + distinct + repeats) / (1 + len(self.shortfalls) + repeats)
