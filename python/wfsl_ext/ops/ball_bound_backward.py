"""The op behind the gradient of `bound` when it is given one radius for each class."""

from typing import Any

from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._runtime.gradients import (
    by_kernel_or_twin,
    is_widely_shared,
    through_twin_by_query,
    twin_gradients,
)
from wfsl_ext._runtime.registration import Op
from wfsl_ext._runtime.self_check import TinyEpisodes
from wfsl_ext.reference.ball_bound import ball_bound

_by_twin = through_twin_by_query(ball_bound, targets_at=4)


def _shapes(grad: Tensor, protos: Tensor) -> list[tuple[int, ...]]:
    """Of the gradients for `embeds`, `protos` and `radii`, with one for each episode."""
    *episodes, queries = grad.shape
    classes, width = protos.shape[-2:]
    return [(*episodes, queries, width), (*episodes, classes, width), (*episodes, classes)]


def _allocate(grad: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
    new = grad.new_empty if grad.shape[-1] else grad.new_zeros
    return tuple(new(shape, dtype=result_dtype(*inputs[:3])) for shape in _shapes(grad, inputs[1]))


def _twin(grad: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
    arrays = map(Tensor.expand, inputs, _shapes(grad, inputs[1]))
    found = twin_gradients(_by_twin, [*arrays, *inputs[3:]], (grad,), (0, 1, 2))
    return tuple(gradient.to(result_dtype(*inputs[:3])) for gradient in found)


def _samples(tiny: TinyEpisodes) -> dict[str, tuple[Any, ...]]:
    first = tiny.embeds[..., 0].sin(), tiny.embeds, tiny.protos, tiny.radii
    return {"nearest": (*first, None, None), "targets": (*first, tiny.shots, tiny.targets)}


_op = Op(
    "ball_bound_backward(Tensor grad, Tensor embeds, Tensor protos, Tensor radii, Tensor? shots,"
    " Tensor? targets) -> (Tensor, Tensor, Tensor)",
    allocate=_allocate,
    twin=_twin,
    samples=_samples,
)


def _by_kernel(inputs: list[Any], outputs: Any, grads: Any, needed: Any) -> list[Tensor | None]:
    protos = inputs[1]
    if is_widely_shared(protos, protos.expand(_shapes(grads[0], protos)[1])):
        return _by_twin(inputs, outputs, grads, needed)
    found = zip(_op(*grads, *inputs), inputs, needed, strict=False)
    return [gradient.sum_to_size(array.shape) if need else None for gradient, array, need in found]


backward = by_kernel_or_twin(_by_kernel, _by_twin)
