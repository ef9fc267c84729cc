"""The decision: which class a row's scores choose, and how clearly. An export traces this."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

# The relative error of a sum of squares, as in the bounds, and the absolute one of its underflow.
_ROUNDING = 20 * torch.finfo(torch.float64).eps
_UNDERFLOW = 2.0**-1000


class Ranking:
    """Of `[Q, N]` scores in float64, where higher is better. A tie goes to the first class.

    `refused` finds the rows that are to get no class, given the `best` of each.
    """

    def __init__(self, scores: Tensor, refused: Callable[[Tensor], Tensor] | None = None) -> None:
        self.scores, self._refused = scores, refused
        is_traced = torch.compiler.is_compiling()  # Otherwise NumPy is several times as fast.
        self.best = scores.argmax(1) if is_traced else torch.from_numpy(scores.numpy().argmax(1))

    @cached_property
    def top(self) -> Tensor:
        return self.scores.gather(1, self.best[:, None])[:, 0]

    @cached_property
    def given(self) -> Tensor:
        """The best class, or -1."""
        return self.best.masked_fill(self._refused(self.best), -1) if self._refused else self.best

    @property
    def rivals(self) -> Tensor:
        """The scores, with minus infinity for the best."""
        return self.scores.scatter(1, self.best[:, None], -math.inf)

    @property
    def gap(self) -> Tensor:
        """The best score less the second. It is infinite if there is one class."""
        return self.top - self.rivals.amax(1)

    @property
    def tied(self) -> Tensor:
        """Whether the gap is too small for float64 to tell from none."""
        return self.gap <= 2 * _ROUNDING * self.top.abs() + _UNDERFLOW
