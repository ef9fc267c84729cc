"""Whether a point could be one more member of any class: one conformal test for them all.

A point's score is the lesser of its own distance and its squared distance to the nearest other
mean. With its own distance alone, some class that overlaps the others would nearly always accept.
"""

import math

import torch
from torch import Tensor

from wfsl_ext._core.rows import row_blocks
from wfsl_ext.guarantees.swap.class_points import ClassPoints, most_of, nearest_without_each
from wfsl_ext.guarantees.swap.sets import MOST_SWAPPED, SplitTest
from wfsl_ext.ops.distances import distances


class SwapRejection:
    """The query takes the place of one shot, as in `SwapTest`, whose formula gives the new mean.

    A point of another class is measured again only if the mean that moves was its nearest rival.
    Otherwise it keeps its score, which a real swap could only lower, so no member is lost by that.
    """

    def __init__(self, shots: ClassPoints, share: float) -> None:
        self.shots, self._witnesses = shots, most_of(shots.total, share)
        self.least_p = 1 / shots.total
        self.values_per_query = 4 * len(shots.sizes) + shots.width
        self._points, self._sizes = shots.points(slice(None)), shots.sizes.double()
        own, rows = shots.classes, torch.arange(shots.total)

        to_others = shots.raised(distances(self._points, shots.means))
        to_others[rows, own] = math.inf
        self._to_rival, self._rival = to_others.min(1)
        to_others[rows, self._rival] = math.inf
        to_own = shots.raised(shots.own)
        self._scores = torch.minimum(to_own, self._to_rival)
        self._without_rival = torch.minimum(to_own, to_others.amin(1))
        self._sorted_scores = self._scores.sort().values
        self._to_rest = distances(self._points, shots.remainders)

        # A class accepts up to the score that enough points have which its swap cannot touch.
        classes = torch.arange(len(shots.sizes))[:, None]
        untouched = self._scores.where((own != classes) & (self._rival != classes), -math.inf)
        self._accepts = untouched.topk(max(self._witnesses, 1)).values[:, -1]

    def rejects(self, queries: Tensor) -> Tensor:
        """`[Q]`, True where every class refuses."""
        shots, size = self.shots, self._sizes
        to_rest = distances(queries, shots.remainders)
        to_own = torch.where(size > 1, (1 - size**-2) * to_rest, math.inf)
        scores = _lesser(to_own, nearest_without_each(distances(queries, shots.means)), shots)
        refused = (scores > self._accepts).all(1)
        if torch.compiler.is_compiling():  # A graph cannot choose rows by their values.
            return refused & (self._outranking(queries, to_rest, scores) < self._witnesses).all(1)
        in_doubt = refused.nonzero()[:, 0]
        for rows in (in_doubt[block] for block in row_blocks(len(in_doubt), 2 * shots.total)):
            outranking = self._outranking(queries[rows], to_rest[rows], scores[rows])
            refused[rows] = (outranking < self._witnesses).all(1)
        return refused

    def _outranking(self, queries: Tensor, to_rest: Tensor, scores: Tensor) -> Tensor:
        """`[Q, N]`, how many fitted points score at least as high as the query, after each swap."""
        shots, to_points = self.shots, distances(queries, self._points)

        def to_moved_mean(c: Tensor) -> Tensor:
            size, to_staying = self._sizes[c], self._to_rest.gather(1, c[:, None])[:, 0]
            near = shots.raised((1 - 1 / size) * to_staying + to_points / size)
            return near - (size - 1) / size**2 * to_rest[:, c]

        size = self._sizes[shots.classes]
        as_member = torch.minimum(
            to_moved_mean(shots.classes) * (size + 1) / (size - 1), self._to_rival
        )
        is_swapped = (size == 1).index_fill_(0, shots.swapped, True)
        changes = [(shots.classes, as_member.masked_fill_(is_swapped, -math.inf))]
        if len(shots.sizes) > 1:
            changes.append((self._rival, self._without_rival.minimum(to_moved_mean(self._rival))))

        counts = shots.total - torch.searchsorted(self._sorted_scores, scores)
        for c, after in changes:
            level = scores[:, c]
            counts.index_add_(1, c, (after >= level).long() - (self._scores >= level).long())
        return counts


class SplitRejection(SplitTest):
    def __init__(self, shots: ClassPoints, share: float) -> None:
        self._share = share
        super().__init__(shots)

    def score(self, to_own: Tensor, to_rival: Tensor, slack: float) -> Tensor:
        return _lesser(to_own, to_rival, self.shots) * (1 + slack)

    def rejects(self, queries: Tensor) -> Tensor:
        return ((self.p_values(queries) <= self._share) | (self.shots.sizes == 1)).all(1)


def _lesser(to_own: Tensor, to_rival: Tensor, shots: ClassPoints) -> Tensor:
    return to_own if len(shots.sizes) == 1 else torch.minimum(to_own, to_rival)


def rejection_test(shots: ClassPoints, share: float) -> SwapRejection | SplitRejection:
    return (SwapRejection if shots.total <= MOST_SWAPPED else SplitRejection)(shots, share)
