"""What a classifier keeps of its held-out rows: enough for sets, confidences and audits.

A row's *certainty* is a number from 0 up that is higher where its best class is clearer.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext.guarantees.copies.evidence import Mask

Values = NDArray[np.float64]

_SLACK = 1e-9  # Equal shortfalls must count for the query, however they round.
# For a root of certainty whose median is 1. Even on noise the curve must rise.
_LEAST_SLOPE = 0.01
# Higher certainties are lowered to this quantile, or one far stranger could flatten the curve.
_CLIPPED_AT = 0.98


def shortfalls(scores: Tensor) -> Values:
    """How far each of the `[Q, N]` scores lies under the best of its row."""
    return (scores.amax(1, keepdim=True) - scores).numpy()


def confidence_curve(certainty: Values, right: Mask) -> Values:
    """The slope and the intercept of a logistic curve in the root of the certainty."""
    from scipy.optimize import minimize
    from scipy.special import expit

    roots = np.sqrt(certainty)
    typical = float(np.median(roots[roots > 0])) if roots.any() else 1.0
    roots = roots.clip(max=np.quantile(roots, _CLIPPED_AT) if len(roots) else 0) / typical
    # Platt's targets keep the curve finite where no row is wrong.
    hits, misses = right.sum(), (~right).sum()
    wanted = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))

    def loss(line: Values) -> tuple[float, Values]:
        logits = line[0] * roots + line[1]
        excess = expit(logits) - wanted
        value = (np.logaddexp(0, logits) - wanted * logits).sum()
        return value, np.array([excess @ roots, excess.sum()])

    bounds = (_LEAST_SLOPE, None), (None, None)
    found = minimize(loss, [_LEAST_SLOPE, 0], jac=True, bounds=bounds, options={"ftol": 1e-14})
    return found.x / [typical, 1]


@dataclass(frozen=True)
class HeldOut:
    """A saved classifier stores every field. All but the curve are in ascending order."""

    curve: Values
    shortfalls: Values  # Of the true class, in each distinct row of a known class.
    repeated_shortfalls: Values  # The same, for rows that may be copies.
    certainties: Values  # Of the distinct rows, with 0 for one that got no class.

    def confidence(self, certainty: Tensor) -> Tensor:
        slope, intercept = self.curve.tolist()
        return (certainty.sqrt() * slope + intercept).sigmoid()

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
