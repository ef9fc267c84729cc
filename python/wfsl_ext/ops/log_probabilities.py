"""The class scores of a prototypical network."""

from typing import Any

from torch import Tensor

from wfsl_ext import _native
from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext._runtime.fast_path import one_for_each_pair, shortcut
from wfsl_ext._runtime.launch import launch
from wfsl_ext._runtime.registration import define
from wfsl_ext.ops.distances import allocate_table, gradients
from wfsl_ext.reference.log_probabilities import log_probabilities as twin


def _kernel(out: Tensor, embeds: Tensor, protos: Tensor) -> None:
    launch(_native.log_probabilities, embeds, protos, out)


def _backward(inputs: list[Any], outputs: Any, grads: Any, needed: Any) -> list[Tensor | None]:
    embeds, protos = inputs
    of_distances = outputs[0].exp() * grads[0].sum(-1, keepdim=True) - grads[0]
    return gradients(of_distances, embeds, protos, of_distances, "sqeuclidean", needed)


_op = define(
    "log_probabilities(Tensor embeds, Tensor protos) -> Tensor",
    allocate=allocate_table,
    kernel=_kernel,
    twin=twin,
    backward=_backward,
    keep_outputs=lambda *_: True,
)
_shortcut = shortcut(_native.log_probabilities, one_for_each_pair)


def log_probabilities(embeds: TensorLike, protos: TensorLike) -> Tensor:
    """The log-softmax of negative squared Euclidean distances (Eq. 2).

    Args:
        embeds: `[..., Q, D]`.
        protos: `[..., N, D]`.

    Returns:
        `[..., Q, N]`.
    """
    if outputs := _shortcut(embeds, protos):
        return outputs[0]
    return _op(*as_floats(embeds=embeds, protos=protos))
