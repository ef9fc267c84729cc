"""The overall test of rejection in classifiers whose `reject_score` is "own".

Those were stored by release 0.2, and their thresholds rest on it.
"""

import math

import torch
from torch import Tensor

from wfsl_ext._core.rows import row_blocks
from wfsl_ext.guarantees.swap.class_points import SLACK, ClassPoints, most_of
from wfsl_ext.ops.distances import distances


class OwnDistanceRejection:
    """The query takes the place of one shot of a class, and is refused there if it is then among
    the farthest `share` of all points from their own means.

    For a class of `n`, with `b` the mean of the shots that stay, the query's rank falls as
    `|q - b|` grows. So each class has a radius inside which it accepts, and one beyond which it
    refuses. Only between the two are the ranks computed.
    """

    def __init__(self, shots: ClassPoints, share: float) -> None:
        self.shots = shots
        self.values_per_query = 2 * len(shots.sizes) + shots.width
        self._witnesses = most_of(shots.total, share)
        self._own = shots.raised(shots.own)
        self._to_rest = shots.raised(shots.squares_to_own(shots.remainders))
        self._stays = torch.ones(shots.total, dtype=torch.bool).index_fill_(0, shots.swapped, False)
        self._sorted_own, order = self._own.sort()
        self._sorted_classes = shots.classes[order]
        radii = [self._squared_radii(c) for c in range(len(shots.sizes))]
        self._inner, self._outer = torch.tensor(radii, dtype=torch.float64).T

    def _members(self, c: int) -> Tensor:
        """The points of a class that stay."""
        start = int(self.shots.starts[c])
        return start + self._stays[start : start + int(self.shots.sizes[c])].nonzero()[:, 0]

    def _farthest_others(self, c: int) -> Tensor:
        """Ascending, as many of the highest scores in other classes as can matter."""
        last = slice(-self._witnesses - int(self.shots.sizes[c]), None)
        return self._sorted_own[last][self._sorted_classes[last] != c]

    def _squared_radii(self, c: int) -> tuple[float, float]:
        if self._witnesses == 0:
            return math.inf, math.inf
        size, others = int(self.shots.sizes[c]), self._farthest_others(c)

        def last_witness(*reaches: Tensor) -> float:
            joined = torch.cat(reaches)
            return float(joined.kthvalue(len(joined) + 1 - self._witnesses).values)

        if size == 1:
            # The promise allows refusing everything here, but accepting more cannot break it.
            return (last_witness(others),) * 2
        others, to_rest = others / (1 - size**-2), self._to_rest[self._members(c)]
        if size == 2:  # The query and its partner are equally far from their mean.
            return (last_witness(others, torch.full_like(to_rest, math.inf)),) * 2
        widest = (size / (size - 2)) ** 2
        return last_witness(others, to_rest), last_witness(others, to_rest * widest)

    def rejects(self, queries: Tensor) -> Tensor:
        """`[Q]`, True where every class refuses."""
        to_rest = distances(queries, self.shots.remainders)
        refused = (to_rest > self._inner).all(1)
        in_doubt = (to_rest <= self._outer) & refused[:, None]
        for c in in_doubt.any(0).nonzero()[:, 0].tolist():
            rows = (in_doubt[:, c] & refused).nonzero()[:, 0]
            refused[rows] = self._outranking(c, queries[rows], to_rest[rows, c]) < self._witnesses
        return refused

    def _outranking(self, c: int, queries: Tensor, to_rest: Tensor) -> Tensor:
        """How many fitted points score at least as high as each query does in class `c`."""
        size, others = int(self.shots.sizes[c]), self._farthest_others(c)
        counts = len(others) - torch.searchsorted(others, to_rest * (1 - size**-2))
        if not len(queries):
            return counts
        # Members farther out than every query count, and those far enough in cannot.
        members = self._members(c)
        reach = self._to_rest[members]
        counts += (reach >= to_rest.max()).sum()
        members = members[(reach < to_rest.max()) & (reach >= to_rest.min() * (1 - 2 / size) ** 2)]
        for block in row_blocks(len(members), len(queries) + self.shots.width):
            to_members = distances(queries, self.shots.points(members[block]))
            moved = self._to_rest[members[block]] + to_members / (size - 1)
            counts += (moved >= to_rest[:, None] * (1 - SLACK)).sum(1)
        return counts
