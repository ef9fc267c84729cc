"""The class scores of a prototypical network."""

from typing import Any

from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext._runtime.fast_path import one_for_each_pair
from wfsl_ext._runtime.registration import Op
from wfsl_ext.ops.distances import allocate_table
from wfsl_ext.ops.distances_backward import gradients
from wfsl_ext.reference.log_probabilities import log_probabilities as twin


def _backward(inputs: list[Any], outputs: Any, grads: Any, needed: Any) -> list[Tensor | None]:
    embeds, protos = inputs
    of_distances = outputs[0].exp() * grads[0].sum(-1, keepdim=True) - grads[0]
    return gradients(of_distances, embeds, protos, of_distances, "sqeuclidean", needed)


_op = Op(
    "log_probabilities(Tensor embeds, Tensor protos) -> Tensor",
    allocate=allocate_table,
    twin=twin,
    samples=lambda tiny: {"usual": (tiny.embeds, tiny.protos)},
    backward=_backward,
    keep_outputs=lambda *_: True,
    allocate_fast=one_for_each_pair,
)


def log_probabilities(embeds: TensorLike, protos: TensorLike) -> Tensor:
    """A prototypical network's class scores: the log-softmax of negative squared distances.

    They are differentiable, so the negative score of the true class is a training loss.

    Args:
        embeds: `[..., Q, D]`, the Q queries of width D. Leading dimensions are episodes.
        protos: `[..., N, D]`, the prototypes of N classes.

    Returns:
        `[..., Q, N]`.

    Example:
        >>> import wfsl_ext
        >>> wfsl_ext.log_probabilities([[0.0]], [[0.0], [1.0]]).exp().round(decimals=2).tolist()
        [[0.73, 0.27]]
    """
    if outputs := _op.try_fast(embeds, protos):
        return outputs[0]
    return _op(*as_floats(embeds=embeds, protos=protos))
