"""The decision: which class a row's scores choose, and how clearly."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext.guarantees.copies.evidence import Mask

# The relative error of a sum of squares, as in the bounds, and the absolute one of its underflow.
_ROUNDING = 20 * np.finfo(np.float64).eps
_UNDERFLOW = 2.0**-1000


class Ranking:
    """Of `[Q, N]` scores in float64, where higher is better. A tie goes to the first class."""

    def __init__(self, scores: Tensor) -> None:
        self.scores = scores.numpy()
        self.best = self.scores.argmax(1)

    @cached_property
    def top(self) -> NDArray[np.float64]:
        return self.scores[np.arange(len(self.best)), self.best]

    @cached_property
    def gap(self) -> NDArray[np.float64]:
        """The best score less the second. It is infinite if there is one class."""
        others = self.scores.copy()
        others[np.arange(len(self.best)), self.best] = -np.inf
        return self.top - others.max(1)

    @property
    def tied(self) -> Mask:
        """Whether the gap is too small for float64 to tell from none."""
        return self.gap <= 2 * _ROUNDING * np.abs(self.top) + _UNDERFLOW
