"""Conformal p-values for each class, from the fitted points alone.

A point's score is its squared distance to its own class less that to the nearest other class. A
class's p-value is the share of the fitted points that score at least as high as the query would in
that class. A class of one point cannot be tested, so its column means nothing.
"""

import math

import torch
from torch import Tensor

from wfsl_ext._core.rows import row_blocks
from wfsl_ext.guarantees.swap.class_points import (
    SLACK,
    ClassPoints,
    most_of,
    nearest_other,
    nearest_without_each,
)
from wfsl_ext.ops.distances import distances

# A swap measures each query against every fitted point. Past this many, some are set aside.
MOST_SWAPPED = 2048
_SHARE_SET_ASIDE, _MOST_SET_ASIDE = 1 / 4, 8192


def _at_least(ascending: Tensor, levels: Tensor) -> Tensor:
    """`[Q, N]`, how many values in row c of `ascending` reach column c of `levels`."""
    return ascending.shape[1] - torch.searchsorted(ascending, levels.T.contiguous()).T


class SwapTest:
    """The query takes the place of one shot, which moves that class's mean and others' scores.

    With `n` shots, `b` the mean of those that stay, and `q` the query, a point `z` is then

        (1 - 1/n) |z - b|^2 + |z - q|^2 / n - (n - 1) / n^2 |q - b|^2

    from the mean, squared. So no mean is ever recomputed.
    """

    def __init__(self, shots: ClassPoints) -> None:
        self.shots = shots
        self.least_p = (1 + shots.singles) / shots.total
        scored = shots.own.isfinite().nonzero()[:, 0]
        self._points, self._classes = shots.points(scored), shots.classes[scored]
        self.values_per_query = len(scored) + 8 * len(shots.sizes) + shots.width
        self._sizes = shots.sizes.double()
        own = shots.own[scored] * (1 + SLACK)
        is_member = self._classes == torch.arange(len(shots.sizes))[:, None]
        to_means = distances(self._points, shots.means) * (1 - SLACK)
        staying = (distances(self._points, shots.remainders) * (1 - 1 / self._sizes)).T

        # [N, M]. A point of another class scores the higher of these: against its nearest rival
        # that stays put, and against the class that moves, before the query's terms are added.
        rivals = nearest_without_each(to_means.scatter(1, self._classes[:, None], math.inf))
        settled = (own - rivals.T).masked_fill(is_member, -math.inf).contiguous()
        moving = (own - staying * (1 - SLACK)).masked_fill(is_member, -math.inf).contiguous()
        self._sorted_settled = settled.sort().values
        self._sorted_moving, self._by_moving = moving.sort()
        self._settled = settled.gather(1, self._by_moving)

        # [M]. The score of a point of the class that moves, before the query's terms are added.
        size = self._sizes[self._classes]
        stretch = (size + 1) / (size - 1)
        to_own = staying.gather(0, self._classes[None])[0] * (1 + SLACK)
        self._as_member = stretch * to_own - nearest_other(to_means, self._classes)
        self._as_member[torch.isin(scored, shots.swapped)] = -math.inf
        self._member_pull = stretch / size

    def p_values(self, queries: Tensor) -> Tensor:
        return self._counts(queries, None).double() / self.shots.total

    def above(self, queries: Tensor, error: float) -> Tensor:
        level = most_of(self.shots.total, error)
        return self._counts(queries, level) > level

    def _counts(self, queries: Tensor, level: int | None) -> Tensor:
        """`[Q, N]`. With a `level`, a count is only sure to lie on the right side of it."""
        shots, size = self.shots, self._sizes
        to_rest, to_points = distances(queries, shots.remainders), distances(queries, self._points)
        rivals = nearest_without_each(distances(queries, shots.means))
        scores = (1 - size**-2 - SLACK) * to_rest - (1 + SLACK) * rivals - shots.least_square
        member_levels = scores + (size + 1) / size**2 * to_rest
        moving_levels = scores - (size - 1) / size**2 * to_rest

        as_members = torch.addcmul(self._as_member, to_points, self._member_pull)
        counted = as_members >= member_levels[:, self._classes]
        inside = torch.full_like(scores, 1 + shots.singles, dtype=torch.int64)
        inside.index_add_(1, self._classes, counted.long())

        counts = inside + _at_least(self._sorted_settled, scores)
        nearest_point = to_points.amin(1, keepdim=True)
        movers = _at_least(self._sorted_moving, moving_levels + nearest_point / size)
        in_doubt = movers > 0 if level is None else (counts <= level) & (counts + movers > level)
        pairs = in_doubt.nonzero()
        most = int(movers[in_doubt].max()) if len(pairs) else 0
        for block in row_blocks(len(pairs), 4 * most):
            q, c = pairs[block].T
            last = slice(-int(movers[q, c].max()), None)  # No earlier point can reach the level.
            places = (
                self._by_moving[:, last].index_select(0, c).add_(q[:, None] * len(self._points))
            )
            moved = self._sorted_moving[:, last].index_select(0, c)
            moved.addcdiv_(to_points.take(places), size[c, None], value=-1)
            is_new = self._settled[:, last].index_select(0, c) < scores[q, c, None]
            counts[q, c] += is_new.logical_and_(moved >= moving_levels[q, c, None]).sum(1)
        return counts


class SplitTest:
    """Some points of each class are set aside, and the query takes the place of one of those.

    The means come from the others, and so never move. A point that is set aside stands for its
    share of its class, which keeps the promise for queries in the fitted proportions.
    """

    def __init__(self, shots: ClassPoints) -> None:
        self.shots = shots
        self.values_per_query = 8 * len(shots.sizes) + shots.width
        share = min(_SHARE_SET_ASIDE, _MOST_SET_ASIDE / shots.total)
        counts = (shots.sizes.double() * share).round().long().clamp(min=1) * (shots.sizes > 1)
        aside = shots.spread_over(counts)
        self._means, classes = shots.means_without(aside), shots.classes[aside]
        scores = torch.empty(len(aside), dtype=torch.float64)
        for block in row_blocks(len(aside), self.values_per_query):
            squares, own = distances(shots.points(aside[block]), self._means), classes[block]
            to_own = squares.gather(1, own[:, None])[:, 0]
            scores[block] = self.score(to_own, nearest_other(squares, own), SLACK)

        self._weights = shots.sizes.double() / counts.clamp(min=1)
        self.least_p = min(1, (float(self._weights.max()) + shots.singles) / shots.total)
        middles = counts.cumsum(0) - counts + counts // 2
        self._swapped_scores = torch.cat([scores, scores.new_zeros(1)])[middles]
        self._scores, order = scores.sort()
        tails = self._weights[classes[order]].flip(0).cumsum(0).flip(0)
        self._weight_from = torch.cat([tails, tails.new_zeros(1)]) + shots.singles

    def score(self, to_own: Tensor, to_rival: Tensor, slack: float) -> Tensor:
        """From two squared distances. A `slack` above 0 makes rounding raise it."""
        return to_own * (1 + slack) - to_rival * (1 - slack)

    def p_values(self, queries: Tensor) -> Tensor:
        shots, squares = self.shots, distances(queries, self._means)
        scores = self.score(squares, nearest_without_each(squares), -SLACK) - shots.least_square
        weights = self._weight_from[torch.searchsorted(self._scores, scores)]
        weights += self._weights * (self._swapped_scores < scores)
        return weights.div_(shots.total).clamp_(max=1)

    def above(self, queries: Tensor, error: float) -> Tensor:
        return self.p_values(queries) > error


def class_test(shots: ClassPoints) -> SwapTest | SplitTest:
    return SwapTest(shots) if shots.total <= MOST_SWAPPED else SplitTest(shots)
