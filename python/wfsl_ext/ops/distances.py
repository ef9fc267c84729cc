"""Distances from queries to prototypes."""

from typing import Any

from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.shapes import query_shape
from wfsl_ext._runtime.fast_path import one_for_each_pair
from wfsl_ext._runtime.registration import Op
from wfsl_ext.errors import InputError
from wfsl_ext.ops.distances_backward import gradients
from wfsl_ext.reference.distances import distances as twin

METRICS = ("sqeuclidean", "euclidean", "manhattan", "cosine")


def allocate_table(embeds: Tensor, protos: Tensor, *_: Any) -> Tensor:
    episodes, queries, classes = query_shape(embeds, protos)
    return embeds.new_empty((*episodes, queries, classes), dtype=result_dtype(embeds, protos))


def _backward(inputs: list[Any], outputs: Any, grads: Any, needed: Any) -> list[Tensor | None]:
    embeds, protos, metric = inputs
    # Only the Euclidean gradient reads the distances. Elsewhere `grad` fills the place.
    values = outputs[0] if metric == "euclidean" else grads[0]
    return gradients(grads[0], embeds, protos, values, metric, needed)


_op = Op(
    "distances(Tensor embeds, Tensor protos, str metric) -> Tensor",
    allocate=allocate_table,
    twin=twin,
    samples=lambda tiny: {metric: (tiny.embeds, tiny.protos[0], metric) for metric in METRICS},
    backward=_backward,
    keep_outputs=lambda _embeds, _protos, metric: metric == "euclidean",
    allocate_fast=one_for_each_pair,
)


def distances(embeds: TensorLike, protos: TensorLike, metric: str = "sqeuclidean") -> Tensor:
    """The distance from every query to every prototype.

    The distances are differentiable, and stay accurate for data that lie far from the origin.

    Args:
        embeds: `[..., Q, D]`, the Q queries of width D. Leading dimensions are episodes.
        protos: `[..., N, D]`, the prototypes of N classes.
        metric: `"sqeuclidean"`, `"euclidean"`, `"manhattan"` or `"cosine"`. The last is 1 minus
            the cosine, and 1 for a zero vector.

    Returns:
        `[..., Q, N]`.

    Example:
        >>> import wfsl_ext
        >>> wfsl_ext.distances([[0.0, 0.0]], [[3.0, 4.0], [0.0, 1.0]], "euclidean").tolist()
        [[5.0, 1.0]]
    """
    if not isinstance(metric, str) or metric not in METRICS:
        raise InputError(f"metric must be one of {', '.join(METRICS)}, got {metric!r}")
    if outputs := _op.try_fast(embeds, protos, metric):
        return outputs[0]
    return _op(*as_floats(embeds=embeds, protos=protos), metric)
