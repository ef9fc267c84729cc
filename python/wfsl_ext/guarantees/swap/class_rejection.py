"""Whether a point could be one more member of a class: a conformal test on the class's radii."""

import torch
from torch import Tensor

from wfsl_ext._core.rows import row_blocks
from wfsl_ext.guarantees.swap.class_points import ClassPoints, fewest_with, most_of
from wfsl_ext.ops.distances import distances

# Equal distances must count for the point, however they round.
_SLACK = 1 + 1e-9


def points_needed(share: float) -> int:
    """The smallest class that can reject anything while rejecting at most `share` of its own."""
    return max(2, fewest_with(1, share) - 1)


def could_belong(queries: Tensor, points: Tensor, share: float) -> Tensor:
    """`[Q]`, False for at most `share` of new points that are drawn as `points` were.

    A query joins the `m` points, and is refused if it ranks in the farthest `share` from their
    common mean. Query and points are then exchangeable, which is the whole proof.
    """
    size = len(points)
    if size < points_needed(share):
        return torch.ones(len(queries), dtype=torch.bool)
    witnesses = most_of(size + 1, share)
    offsets, queries = points - points[0], queries - points[0]
    center = offsets.mean(0)
    offsets, queries = offsets - center, queries - center
    lengths, reach = offsets.norm(dim=1), queries.norm(dim=1)

    # Only a thin shell around this radius needs the ranks. With one witness the radius is `winf`.
    radius = lengths.kthvalue(size + 1 - witnesses).values
    belongs = reach <= radius
    shell = (~belongs & (reach <= radius * (size + 1) / (size - 1) * _SLACK)).nonzero()[:, 0]
    # A point is as far from the common mean as the query just when the query lies in this ball:
    # around the mean of the other points, and through the point.
    centers, radii = offsets / (1 - size), lengths * size / (size - 1) * _SLACK
    for block in row_blocks(len(shell), size):
        inside = distances(queries[shell[block]], centers, "euclidean") <= radii
        belongs[shell[block]] = inside.sum(1) >= witnesses
    return belongs


class ClassRejection:
    """Rejects a query that each class's own test refuses."""

    def __init__(self, shots: ClassPoints, share: float) -> None:
        self.shots, self._share = shots, share
        self.values_per_query = shots.width // 8  # Each block reads all the points again.

    def rejects(self, queries: Tensor) -> Tensor:
        rejected = torch.ones(len(queries), dtype=torch.bool)
        for start, size in zip(self.shots.starts.tolist(), self.shots.sizes.tolist(), strict=True):
            members, rows = self.shots.points(slice(start, start + size)), rejected.nonzero()[:, 0]
            rejected[rows] = ~could_belong(queries[rows], members, self._share)
        return rejected
