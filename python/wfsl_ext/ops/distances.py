"""Distances from queries to prototypes."""

from typing import Any

from torch import Tensor

from wfsl_ext import _native
from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.shapes import query_shape
from wfsl_ext._runtime.fast_path import one_for_each_pair, shortcut
from wfsl_ext._runtime.gradients import through_twin
from wfsl_ext._runtime.launch import launch
from wfsl_ext._runtime.registration import define
from wfsl_ext.errors import InputError
from wfsl_ext.reference import distances as twins

METRICS = ("sqeuclidean", "euclidean", "manhattan", "cosine")


def _allocate_gradient(grad: Tensor, embeds: Tensor, protos: Tensor, *_: Any) -> Tensor:
    shape = (*grad.shape[:-1], embeds.shape[-1])
    return embeds.new_empty(shape, dtype=result_dtype(embeds, protos))


def _gradient_kernel(out: Tensor, *arguments: Any) -> None:
    launch(_native.distances_backward, *arguments, out)


_gradient_op = define(
    "distances_backward(Tensor grad, Tensor embeds, Tensor protos, Tensor distances, str metric)"
    " -> Tensor",
    allocate=_allocate_gradient,
    kernel=_gradient_kernel,
    twin=twins.distances_backward,
    backward=through_twin(twins.distances_backward),
)


def gradients(
    grad: Tensor, embeds: Tensor, protos: Tensor, values: Tensor, metric: str, needed: Any
) -> list[Tensor | None]:
    """For `embeds` and `protos`. Every metric is symmetric, so one kernel serves both."""
    sides = (grad, embeds, protos, values), (grad.mT, protos, embeds, values.mT)
    return [
        _gradient_op(*side, metric).sum_to_size(side[1].shape) if need else None
        for side, need in zip(sides, needed, strict=False)
    ]


def allocate_table(embeds: Tensor, protos: Tensor, *_: Any) -> Tensor:
    episodes, queries, classes = query_shape(embeds, protos)
    return embeds.new_empty((*episodes, queries, classes), dtype=result_dtype(embeds, protos))


def _kernel(out: Tensor, embeds: Tensor, protos: Tensor, metric: str) -> None:
    launch(_native.distances, embeds, protos, metric, out)


def _backward(inputs: list[Any], outputs: Any, grads: Any, needed: Any) -> list[Tensor | None]:
    embeds, protos, metric = inputs
    # Only the Euclidean gradient reads the distances. Elsewhere `grad` fills the place.
    values = outputs[0] if metric == "euclidean" else grads[0]
    return gradients(grads[0], embeds, protos, values, metric, needed)


_op = define(
    "distances(Tensor embeds, Tensor protos, str metric) -> Tensor",
    allocate=allocate_table,
    kernel=_kernel,
    twin=twins.distances,
    backward=_backward,
    keep_outputs=lambda _embeds, _protos, metric: metric == "euclidean",
)
_shortcut = shortcut(_native.distances, one_for_each_pair)


def distances(embeds: TensorLike, protos: TensorLike, metric: str = "sqeuclidean") -> Tensor:
    """The distance from every query to every prototype.

    They stay accurate far from the origin: no pair is left to a sum that cancels.

    Args:
        embeds: `[..., Q, D]`.
        protos: `[..., N, D]`.
        metric: `"sqeuclidean"`, `"euclidean"`, `"manhattan"` or `"cosine"`. The last is 1 minus
            the cosine, and 1 for a zero vector.

    Returns:
        `[..., Q, N]`.
    """
    if not isinstance(metric, str) or metric not in METRICS:
        raise InputError(f"metric must be one of {', '.join(METRICS)}, got {metric!r}")
    if outputs := _shortcut(embeds, protos, metric):
        return outputs[0]
    return _op(*as_floats(embeds=embeds, protos=protos), metric)
