"""Classifies the queries of a pool's episodes: in the kernel, or with a head."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats, as_seed
from wfsl_ext._core.dtypes import widen
from wfsl_ext._core.pool import Pool
from wfsl_ext.analysis.evaluation.sampling import Settings, draw_episodes
from wfsl_ext.errors import InputError
from wfsl_ext.heads import nearest_mean
from wfsl_ext.ops.episodes import episodes_op

Head = Callable[[Tensor, Tensor], TensorLike]

# Multiply-adds in one kernel call: short enough for Ctrl-C to be heard.
_WORK_PER_CALL = 2e10
# Values in one call of a head: few enough to stay in a CPU's cache, and enough to fill a GPU.
_VALUES_ON_CPU, _VALUES_ON_DEVICE = 2**20, 2**25


class Answers(NamedTuple):
    drawn: NDArray[np.int32]  # [episodes, ways]
    right_by_episode: NDArray[np.int64]  # [episodes]
    right_by_class: NDArray[np.int64]  # [C]
    queries_by_class: NDArray[np.int64]  # [C]
    predictions: NDArray[np.int32] | Tensor  # [episodes, ways, queries]
    targets: NDArray[np.int32] | None  # The same shape, or None where each is its own way.


def _safe_to_square(pool: Pool) -> Tensor:
    """The embeddings, in float64 if float32 could not hold their squares, and scaled if need be."""
    if pool.magnitude == 0 or 2.0**-30 < pool.magnitude < 2.0**45:
        return pool.embeddings
    points = widen(pool.embeddings)
    # The largest value goes high in the range, which leaves the most room for the others.
    top = math.frexp(torch.finfo(points.dtype).max)[1] // 2 - 16
    half_scale = 2.0 ** ((top - math.frexp(pool.magnitude)[1]) // 2)
    return (points * half_scale).mul_(half_scale)


def as_head(name: str, head: Any) -> Head | None:
    if head is not None and not callable(head):
        raise TypeError(
            f"{name} must be None or a function of the shots and the queries, such as "
            f"wfsl_ext.heads.cosine, got a {type(head).__name__}"
        )
    return head


def by_kernel(pool: Pool, settings: Settings) -> Answers:
    ways, shots, queries, episodes, seed = settings
    classes, order, starts, _ = pool.grouping
    points = _safe_to_square(pool)
    work = ways * (shots + ways * queries) * (points.shape[1] + 32)
    at_once = max(torch.get_num_threads(), int(_WORK_PER_CALL // work))
    task = points, order, starts, ways, shots, queries, as_seed(seed)
    parts = [
        episodes_op(*task, first, min(at_once, episodes - first))
        for first in range(0, episodes, at_once)
    ]
    chosen, hits, predictions = (
        torch.cat(pieces) if len(pieces) > 1 else pieces[0] for pieces in zip(*parts, strict=True)
    )
    # The sums are made where the answers are, so that little has to leave a GPU.
    places, hits = chosen.flatten().long(), hits.long()
    by_class = [
        hits.new_zeros(len(classes)).scatter_add_(0, places, amounts)
        for amounts in (hits.flatten(), hits.new_full((1,), queries).expand(len(places)))
    ]
    sums = torch.cat([hits.sum(1), *by_class]).cpu().numpy()
    by_episode, right, asked = np.split(sums, [episodes, episodes + len(classes)])
    # The class interval adds floats, which only the host does in a fixed order.
    return Answers(chosen.cpu().numpy(), by_episode, right, asked, predictions, None)


def _winners(head: Head, support: Tensor, queries: Tensor, first_episode: int) -> Tensor:
    expected = [*queries.shape[:2], support.shape[1]]
    name = f"the result of the head {getattr(head, '__name__', type(head).__name__)}"
    returned = head(support, queries)
    if returned is None:
        raise InputError(f"{name} is None, but must be scores of shape {expected}")
    (scores,) = as_floats(**{name: returned})
    if list(scores.shape) != expected:
        raise InputError(
            f"{name} must have shape [episodes, queries, ways], which is {expected} here, got "
            f"{list(scores.shape)}"
        )
    if scores.isnan().any():
        episode, query, _ = scores.isnan().nonzero()[0].tolist()
        raise InputError(
            f"{name} has a NaN, for query {query} of episode {first_episode + episode}"
        )
    return scores.argmax(-1).int().cpu()


def by_head(pool: Pool, settings: Settings, head: Head | None, imbalance: float | None) -> Answers:
    ways, shots, queries, episodes, _ = settings
    head = nearest_mean if head is None else head
    points = _safe_to_square(pool) if head is nearest_mean else pool.embeddings
    size = ways * (shots + queries) * (points.shape[1] + ways)
    at_once = max(1, (_VALUES_ON_CPU if points.is_cpu else _VALUES_ON_DEVICE) // size)
    drawn = np.empty((episodes, ways), np.int32)
    predictions, targets = (np.empty((episodes, ways * queries), np.int32) for _ in range(2))
    done = 0
    for classes, rows in draw_episodes(pool.grouping, settings, imbalance):
        part = slice(done, done + len(classes))
        drawn[part], targets[part] = classes, rows.targets
        batches = (torch.from_numpy(r).to(points.device).split(at_once) for r in rows[:2])
        for batch in zip(*batches, strict=True):
            support, embeds = (torch.nn.functional.embedding(r, points) for r in batch)
            winners = _winners(head, support, embeds, done)
            predictions[done : done + len(winners)] = winners.numpy()
            done += len(winners)

    is_right, true_classes = predictions == targets, np.take_along_axis(drawn, targets, 1)
    labels, shape = len(pool.grouping.sizes), (episodes, ways, queries)
    return Answers(
        drawn,
        is_right.sum(1),
        np.bincount(true_classes[is_right], minlength=labels),
        np.bincount(true_classes.ravel(), minlength=labels),
        predictions.reshape(shape),
        None if imbalance is None else targets.reshape(shape),
    )
