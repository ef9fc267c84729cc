"""A classifier's labelled points, in the frame and the terms that its conformal tests share."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import as_floats, finite_magnitude
from wfsl_ext._core.rows import row_blocks, spaced
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.guarantees.copies.evidence import Mask

# Equal scores must count for the query, however they round. This share of a square covers that.
SLACK = 1e-9
# And this share of the largest square covers the rounding of the means.
_MEANS_SLACK = 1e-20
# A coordinate beyond this, in units, is as good as infinite, and its square still is not.
_FARTHEST = 2.0**200
_CENTER_SAMPLE = 64
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def most_of(total: int, share: float) -> int:
    """The largest count that is at most `share` of `total`, where 1/6 is exactly one in six."""
    count = math.floor(share * total) + 1
    while count / total > share:
        count -= 1
    return count


def fewest_with(count: int, share: float) -> int:
    """The smallest total of which `count` is at most `share`."""
    nearest = max(count, round(min(count / share, 2.0**62)))
    return nearest + (count / nearest > share)


def nearest_other(squares: Tensor, own: Tensor) -> Tensor:
    """`[M]`, the least of each row of `[M, N]` squares outside its `own` column; 0 if N is 1."""
    if squares.shape[1] == 1:
        return squares.new_zeros(len(squares))
    return squares.scatter(1, own[:, None], math.inf).amin(1)


def nearest_without_each(squares: Tensor) -> Tensor:
    """`[M, N]`, the least of each row with each column left out in turn; 0 if N is 1."""
    least, column = squares.min(1, keepdim=True)
    second = nearest_other(squares, column[:, 0])
    return least.expand_as(squares).scatter(1, column, second[:, None])


class ClassPoints:
    """The fitted points, class by class, moved near the origin and scaled to about 1.

    Attributes:
        sizes: `[N]`, the number of points in each class.
        classes: `[M]`, each point's class. Here a point's number is its place in this order.
        starts: `[N]`, the first point of each class.
        rows: `[M]`, each point's row among those that were chosen.
    """

    def __init__(
        self, points: NDArray[Any], positions: NDArray[np.intp], chosen: Mask | None = None
    ) -> None:
        if chosen is not None and not chosen.all():
            points, positions = points[chosen], positions[chosen]
        (self._points,) = as_floats(X=points)
        self.rows = torch.from_numpy(np.argsort(positions, kind="stable"))
        self.unit = unit_of(finite_magnitude("X", self._points))
        sample = self._points[spaced(len(points), _CENTER_SAMPLE)]
        self._center = in_units(sample, self.unit).median(0).values
        self.classes = torch.tensor(positions)[self.rows]
        self.sizes = self.classes.bincount()
        self.starts = self.sizes.cumsum(0) - self.sizes
        self.total, self.width = points.shape
        self.singles = int((self.sizes == 1).sum())

    def in_frame(self, points: Tensor) -> Tensor:
        return in_units(points, self.unit).sub_(self._center).clamp_(-_FARTHEST, _FARTHEST)

    def points(self, which: Tensor | slice) -> Tensor:
        return self.in_frame(self._points[self.rows[which]])

    def blocks(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Some points and their classes, until all have been given."""
        for block in row_blocks(self.total, self.width):
            yield self.points(block), self.classes[block]

    def means_without(self, left_out: Tensor) -> Tensor:
        """`[N, D]`, the class means without some points. Every class must keep one."""
        kept = torch.ones(self.total, dtype=torch.bool).index_fill_(0, left_out, False)
        sums = torch.zeros(len(self.sizes), self.width, dtype=torch.float64)
        for block in row_blocks(self.total, self.width):
            sums.index_add_(0, self.classes[block], self.points(block) * kept[block, None])
        return sums / self.classes[kept].bincount()[:, None]

    def spread_over(self, counts: Tensor) -> Tensor:
        """The numbers of `counts[c]` points of each class, evenly spaced, whatever their values.

        Classes start at different places, so that a file sorted within classes gives up neither
        all its first rows nor all its last.
        """
        classes = torch.repeat_interleave(counts)
        steps = torch.arange(len(classes)) - (counts.cumsum(0) - counts)[classes]
        phases = ((classes + 1).double() * _GOLDEN_RATIO).frac()
        sizes = self.sizes[classes]
        return self.starts[classes] + (steps * sizes + (phases * sizes).long()) // counts[classes]

    @cached_property
    def means(self) -> Tensor:
        return self.means_without(torch.zeros(0, dtype=torch.int64))

    @cached_property
    def swapped(self) -> Tensor:
        """The point whose place a query takes, in each class that has more than one."""
        return self.spread_over((self.sizes > 1).long())

    @cached_property
    def remainders(self) -> Tensor:
        """`[N, D]`, the mean of each class without its swapped point."""
        return self.means_without(self.swapped)

    def raised(self, squares: Tensor) -> Tensor:
        """A little higher, so that equal scores count for the query however they round."""
        return squares * (1 + SLACK) + self.least_square

    def squares_to_own(self, centers: Tensor) -> Tensor:
        """`[M]`, each point's squared distance to its class's row of `centers`."""
        return torch.cat([(points - centers[c]).square_().sum(1) for points, c in self.blocks()])

    @cached_property
    def own(self) -> Tensor:
        """`[M]`, the squared distance to its mean that a new point would measure in each one's
        place. It is infinite for the only point of a class."""
        size = self.sizes[self.classes].double()
        squares = self.squares_to_own(self.means) * (size + 1) / (size - 1)
        return squares.masked_fill_(size == 1, math.inf)

    @cached_property
    def least_square(self) -> float:
        """Squares that differ by less than this may differ by rounding alone."""
        return _MEANS_SLACK * max(
            float(points.square().sum(1).max()) for points, _ in self.blocks()
        )
