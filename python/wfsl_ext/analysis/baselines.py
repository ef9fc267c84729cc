"""Earlier bounds on few-shot accuracy, to set beside `bound`."""

from typing import NamedTuple

import torch
from torch import Tensor

from wfsl_ext.paper.formulas import vc_deviation
from wfsl_ext.reference.cantelli import cantelli

CDNV_LEAST_SHOTS = 10  # A condition of the theorem.


def _union_bound(chances: Tensor) -> Tensor:
    """From `[..., own class, rival class]` chances of losing to the mean accuracy of a class."""
    is_own = torch.eye(chances.shape[-1], dtype=torch.bool, device=chances.device)
    return (1 - chances.masked_fill(is_own, 0).sum(-1)).clamp(min=0).mean(-1)


class TaskMoments(NamedTuple):
    """All that the earlier bounds need of a task, whatever the shots. They are in float64.

    With a class's mean mu, `c` is a point less mu, `a` is a query less mu, `s` is `<a, c>`, and
    `e` is `|c|^2` less its mean. Means are over the class's points.
    """

    spread: Tensor  # [..., N] The mean of |c|^2.
    excess: Tensor  # [..., N] The mean of e^2.
    overlap: Tensor  # [..., N] The mean of <c, c'>^2 over all pairs.
    square: Tensor  # [..., N, queries] |a|^2.
    along: Tensor  # [..., N, queries] The mean of s^2.
    skew: Tensor  # [..., N, queries] The mean of s e.
    apart: Tensor  # [..., N, N] |mu' - mu|^2, for a rival's mean mu'.
    towards: Tensor  # [..., N, N] The mean of <mu' - mu, c>^2.

    @staticmethod
    def of(queries: Tensor, points: Tensor) -> "TaskMoments":
        """From `[..., N, Q, D]` queries, by class, and `[..., N, K, D]` points."""
        size, width = points.shape[-2:]
        # About the first point, equal points average exactly.
        first = points[..., :1, :].double()
        c = points - first
        shift = c.mean(-2, keepdim=True)
        c -= shift
        a = (queries.flatten(-3, -2)[..., None, :, :] - first).sub_(shift)
        gaps = (first.transpose(-3, -2) - first) + (shift.transpose(-3, -2) - shift)
        lengths, s = torch.linalg.vecdot(c, c), a @ c.mT
        spread = lengths.mean(-1)
        e = lengths - spread[..., None]
        products = c @ c.mT if size <= width else c.mT @ c
        return TaskMoments(
            spread=spread,
            excess=e.square().mean(-1),
            overlap=products.square().sum((-1, -2)) / size**2,
            square=torch.linalg.vecdot(a, a),
            along=s.square().mean(-1),
            skew=(s @ e[..., None])[..., 0] / size,
            apart=gaps.square().sum(-1),
            towards=(gaps @ c.mT).square().mean(-1),
        )

    def pairwise(self, shots: int) -> Tensor:
        """`[...]`, Cantelli's inequality on each class's lead over each rival, then a union bound.

        A query's lead is its squared distance to a rival's prototype, less that to its own class's.
        This is the method of Cao, Law and Fidler, with exact moments in place of their assumptions.
        It bounds what the mean of `bound` does: the accuracy of the queries under redrawn shots.
        """
        k, ways = shots, self.spread.shape[-1]
        direct = (4 * self.along - 4 * self.skew / k + self.excess[..., None] / k**2).clamp(min=0)
        of_distances = (
            self.square + self.spread[..., None] / k,
            direct / k + 2 * (k - 1) * self.overlap[..., None] / k**3,
        )
        # Each is [..., query, own class, rival class].
        mean, variance = (
            field.unflatten(-1, (ways, -1)).transpose(-3, -1) for field in of_distances
        )
        leads = mean - mean.diagonal(dim1=-2, dim2=-1)[..., None]
        noise = variance + variance.diagonal(dim1=-2, dim2=-1)[..., None]
        return _union_bound(
            cantelli(leads.var(-3, correction=0) + noise.mean(-3), leads.mean(-3).clamp(min=0))
        )

    def directional_cdnv(self, shots: int) -> Tensor | None:
        """`[...]`, Theorem 4.1 of Luthra, Salunkhe and Galanti (2026), or None if it is silent.

        It draws the query from a class's points, as it does the shots. So it bounds the accuracy
        of the points themselves, and says nothing of held-out queries.
        """
        if shots < CDNV_LEAST_SHOTS:
            return None
        k, unit = shots, self.apart.square()
        own, rival = self.spread[..., :, None], self.spread[..., None, :]
        fourth = self.excess + self.spread.square()
        cdnv = (own + rival) / self.apart
        tails = (fourth[..., :, None] + fourth[..., None, :]) / unit
        remainder = (
            ((4 * cdnv.square() + cdnv) / k).sqrt()
            + (cdnv / k).sqrt()
            + ((tails + 2 * (k - 1) * cdnv.square()) / k**3).sqrt()
        )
        lead = 1 + (rival - own) / (k * self.apart)
        chances = (4 * self.towards / unit + remainder.square()) / lead.square()
        # Means that coincide, or fourth powers out of range, prove nothing.
        limits = torch.finfo(unit.dtype)
        is_known = (unit > limits.tiny / limits.eps) & unit.isfinite() & (chances < 1)
        return _union_bound(torch.where(is_known, chances, 1))


def vc_gap(shots: int, vc_dimension: int) -> float | None:
    """Eq. 10's gap between true and training error at 95%, or None where it says nothing."""
    gap = float(vc_deviation(shots, vc_dimension))
    return gap if 4 * shots >= vc_dimension and gap < 1 else None
