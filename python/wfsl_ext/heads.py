"""Few-shot classifiers to give `evaluate` and `compare` as a head.

A head takes the shots `[B, N, K, D]` and the queries `[B, Q, D]` of B episodes, and returns scores
`[B, Q, N]`, of which the highest wins. Use `functools.partial` to change a head's settings.
"""

import math

import torch
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_count, as_floats, as_positive, as_real
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext.errors import InputError
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.prototypes import prototypes

__all__ = ["cosine", "nearest_mean", "ridge", "shrinkage_lda", "soft_k_means"]


def _size(rows: Tensor) -> Tensor:
    """`[..., 1, 1]`, the RMS length of the rows, or 1 if all are 0. No square overflows."""
    largest = rows.abs().amax((-1, -2), keepdim=True)
    unit = largest.where(largest != 0, 1)
    lengths = torch.linalg.vector_norm(rows / unit, dim=(-1, -2), keepdim=True)
    return (unit * (lengths / math.sqrt(rows.shape[-2]))).where(largest != 0, 1)


def _standardized(support: TensorLike, queries: TensorLike) -> tuple[Tensor, Tensor]:
    """Moved and scaled so that each episode's shots have a mean of 0 and an RMS length of 1."""
    shots, asked = as_floats(support=support, queries=queries)
    if (
        shots.dim() < 3
        or not shots.numel()
        or asked.shape[-1:] != shots.shape[-1:]
        or (asked.dim() != shots.dim() - 1 or asked.shape[:-2] != shots.shape[:-3])
    ):
        raise InputError(
            "support must have shape [..., ways, shots, width], with none of them 0, and queries "
            f"[..., count, width], got {list(shots.shape)} and {list(asked.shape)}"
        )
    rows = shots.flatten(-3, -2).to(result_dtype(shots, asked))
    center = rows.mean(-2, keepdim=True)
    rows = rows - center
    size = _size(rows)
    return (rows / size).view(shots.shape), (asked - center) / size


def _as_setting(name: str, value: float | Tensor) -> float | Tensor:
    """A positive number. A tensor stays one, so that it can be learned."""
    number = as_positive(name, value)
    return value if isinstance(value, Tensor) else number


def _solve_shifted(gram: Tensor, shift: float | Tensor, right: Tensor) -> Tensor:
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    return torch.linalg.solve(gram + shift * identity, right)


def nearest_mean(support: TensorLike, queries: TensorLike) -> Tensor:
    """Minus the squared distance to the mean of each class's shots. `evaluate` uses it by default.

    Example:
        >>> from wfsl_ext import heads
        >>> heads.nearest_mean([[[0.0], [2.0]], [[5.0], [7.0]]], [[3.0]]).tolist()
        [[-4.0, -9.0]]
    """
    return -distances(queries, prototypes(support))


def cosine(support: TensorLike, queries: TensorLike) -> Tensor:
    """The cosine of the angle to the mean of each class's shots.

    Example:
        >>> from wfsl_ext import heads
        >>> heads.cosine([[[9.0, 0.0]], [[0.0, 1.0]]], [[3.0, 4.0]]).round(decimals=2).tolist()
        [[0.6, 0.8]]
    """
    return 1 - distances(queries, prototypes(support), "cosine")


def ridge(support: TensorLike, queries: TensorLike, penalty: float | Tensor = 1.0) -> Tensor:
    """Ridge regression from the shots to their one-hot classes, with an intercept.

    `penalty` is in units of the shots' mean squared distance from their mean, so the scores do not
    depend on the embedding's scale.

    Example:
        >>> from wfsl_ext import heads
        >>> heads.ridge([[[0.0]], [[2.0]]], [[2.5]]).round(decimals=2).tolist()
        [[0.0, 1.0]]
    """
    penalty = _as_setting("penalty", penalty)
    shots, asked = _standardized(support, queries)
    rows, (ways, count) = shots.flatten(-3, -2), shots.shape[-3:-1]
    one_hot = torch.eye(ways, dtype=rows.dtype, device=rows.device).repeat_interleave(count, 0)
    wanted = (one_hot - 1 / ways).expand(*rows.shape[:-1], ways)
    # The dual form solves for one weight for each shot, however wide the embedding is.
    return asked @ (rows.mT @ _solve_shifted(rows @ rows.mT, penalty, wanted)) + 1 / ways


def shrinkage_lda(
    support: TensorLike, queries: TensorLike, shrinkage: float | Tensor = 0.8
) -> Tensor:
    """Linear discriminant analysis, with the covariance shrunk towards a sphere.

    That is `(1 - shrinkage) S + shrinkage tr(S) I / D`, for the covariance S of the shots about
    their classes' means. With one shot, or a `shrinkage` of 1, it chooses the nearest mean.

    Example:
        >>> from wfsl_ext import heads
        >>> support = [[[-9.0, 0.0], [9.0, 0.0]], [[-7.0, 1.0], [11.0, 1.0]]]
        >>> heads.shrinkage_lda(support, [[3.0, 0.0]], shrinkage=0.01).argmax().item()
        0
    """
    if not 0 < (number := as_real("shrinkage", shrinkage)) <= 1:
        raise InputError(f"shrinkage must be above 0 and at most 1, got {number!r}")
    shrinkage = _as_setting("shrinkage", shrinkage)
    shots, asked = _standardized(support, queries)
    means = prototypes(shots)
    offsets = (shots - means[..., None, :]).flatten(-3, -2)
    count, width = offsets.shape[-2:]
    rows, weight = offsets / _size(offsets), (1 - shrinkage) / shrinkage * width / count
    # The covariance is a multiple of I + weight rows' rows, which Woodbury's identity inverts.
    axes = means - weight * _solve_shifted(weight * rows @ rows.mT, 1, rows @ means.mT).mT @ rows
    return asked @ axes.mT - (axes * means).sum(-1)[..., None, :] / 2


def soft_k_means(
    support: TensorLike, queries: TensorLike, steps: int = 5, temperature: float | Tensor = 0.05
) -> Tensor:
    """The nearest mean, after the episode's queries have been shared among the means `steps` times.

    A query's shares are the softmax of minus its squared distances over `temperature`. Distances
    are in units of the shots' RMS distance from their mean.

    Example:
        >>> from wfsl_ext import heads
        >>> queries = [[4.0], [4.0], [4.0], [5.1]]
        >>> heads.soft_k_means([[[0.0]], [[10.0]]], queries).argmax(-1).tolist()
        [0, 0, 0, 0]
    """
    steps, temperature = as_count("steps", steps, least=0), _as_setting("temperature", temperature)
    shots, asked = _standardized(support, queries)
    totals, count = shots.sum(-2), shots.shape[-2]
    scores = -distances(asked, totals / count)
    for _ in range(steps):
        shares = (scores / temperature).softmax(-1).mT
        scores = -distances(asked, (totals + shares @ asked) / (count + shares.sum(-1, True)))
    return scores
