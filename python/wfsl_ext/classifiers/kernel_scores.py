"""Scores that add a kernel ridge regression on the single shots to the distance from their mean."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from wfsl_ext._core.rows import row_blocks, spaced
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.prototypes import prototypes
from wfsl_ext.progress import Task

Fold = tuple[Tensor, Tensor]  # Masks of the points to test, and of all that leave with them.

_SHARPNESS, _RIDGE = 2, 0.1
# The regression favours a class with more shots, so its scores are divided by this power of them.
_EVENING = 0.4
_MOST_EXACT, _CENTERS = 4096, 2048
_JITTER = 1e-12  # Of the trace. Equal centres would leave the equations without one solution.
# A point whose square is so many times the upper quartile would flatten the kernel for all others.
_OUTLIER = 100
_BLOCK_FACTOR = 8
_WIDE, _UNEVEN = 128, 1.5


class KernelScores(NamedTuple):
    centers: Tensor  # [C, D]
    weights: Tensor  # [C, N]
    means: Tensor  # [N, D]
    spread: Tensor  # The mean squared distance between two points.

    def kernel(self, queries: Tensor) -> Tensor:
        return distances(queries, self.centers).mul_(-_SHARPNESS / self.spread).exp_()

    def farness(self, queries: Tensor) -> Tensor:
        return distances(queries, self.means).div_(self.spread)

    def of(self, queries: Tensor) -> Tensor:
        return self.kernel(queries) @ self.weights - self.farness(queries)


def with_even_lengths(points: Tensor, classes: int) -> Tensor:
    """Where wide points lie near a sphere around 0, their lengths are noise, and are evened out.

    That matters only with a shot or two, when the shortest would attract the other classes.
    """
    count, width = points.shape
    if not (1 < count <= 2 * classes and width >= _WIDE):
        return points
    lengths = (points / points.abs().amax()).norm(dim=1, keepdim=True)
    evened = points * (lengths.mean() / lengths)
    directions = evened / points.abs().amax() / lengths.mean()
    mean_cosine = (directions.sum(0).square().sum() - count) / (count * (count - 1))
    is_on_a_sphere = lengths.max() <= _UNEVEN * lengths.min() and mean_cosine < 1 / 2
    return evened if is_on_a_sphere else points


def _spread(points: Tensor) -> Tensor:
    middle = points[spaced(len(points), _MOST_EXACT)].median(0).values
    squares = distances(points, middle[None])[:, 0]
    if not squares.any():
        return points.new_ones(())
    usual = points[squares <= _OUTLIER * squares[squares > 0].quantile(0.75, interpolation="lower")]
    return 2 * distances(usual, usual.mean(0, True)).mean()


def _without(rule: KernelScores, points: Tensor, classes: Tensor, out: Tensor) -> KernelScores:
    return rule._replace(means=prototypes(points[~out], classes[~out]))


def _exactly(
    rule: KernelScores, classes: Tensor, worth: Tensor, folds: Sequence[Fold]
) -> tuple[KernelScores, list[tuple[Tensor, Tensor]]]:
    """With the inverse at hand, a fold needs no new fit."""
    points, wanted = rule.centers, one_hot(classes) * worth
    system = rule.kernel(points)
    system.diagonal().add_(_RIDGE)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
    rule, rehearsed = rule._replace(weights=inverse @ wanted), []
    for tested, out in folds:
        first = wanted[out] - torch.linalg.solve(inverse[out][:, out], rule.weights[out])
        farness = _without(rule, points, classes, out).farness(points[tested])
        rehearsed.append((first[tested[out]] - farness, classes[tested]))
    return rule, rehearsed


def _through_centers(
    rule: KernelScores, classes: Tensor, worth: Tensor, folds: Sequence[Fold], task: Task
) -> tuple[KernelScores, list[tuple[Tensor, Tensor]]]:
    """Nyström's method, in linear time. Its sums are solved once without the first fold."""
    points, rehearsed = rule.centers, []
    tested, out = folds[0] if folds else (torch.zeros(len(points), dtype=torch.bool),) * 2
    kept = (~out).nonzero()[:, 0]
    by_class = kept[classes[kept].argsort(stable=True)]
    rule = rule._replace(centers=points[by_class[spaced(len(kept), _CENTERS)]])
    system = rule.kernel(rule.centers).mul_(_RIDGE)
    sums = points.new_zeros(len(rule.means), len(system))
    for rows in (kept, out.nonzero()[:, 0]):
        for block in row_blocks(len(rows), len(system) // _BLOCK_FACTOR):
            kernel = rule.kernel(points[rows[block]])
            system.addmm_(kernel.T, kernel)
            sums.index_add_(0, classes[rows[block]], kernel)
            task.advance(len(kernel))
        system.diagonal().add_(_JITTER * system.trace())
        weights = torch.cholesky_solve(sums.T * worth, torch.linalg.cholesky(system))
        rule = rule._replace(weights=weights)
        if rows is kept and folds:
            some = tested.nonzero()[spaced(int(tested.sum()), _MOST_EXACT), 0]
            rehearsed.append((_without(rule, points, classes, out).of(points[some]), classes[some]))
    return rule, rehearsed


def learn(
    points: Tensor, classes: Tensor, sizes: Tensor, folds: Sequence[Fold], task: Task
) -> tuple[KernelScores, list[tuple[Tensor, Tensor]]]:
    """The rule, and for some folds the scores and the classes of the points that were left out.

    `sizes` count the distinct shots of each class.
    """
    worth = (sizes.double() * (1 / sizes.double()).mean()) ** -_EVENING
    rule = KernelScores(points, torch.empty(0), prototypes(points, classes), _spread(points))
    if len(points) <= _MOST_EXACT:
        return _exactly(rule, classes, worth, folds)
    return _through_centers(rule, classes, worth, folds, task)
