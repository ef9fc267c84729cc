"""The op behind the gradient of `bound` with a `Radii`. It lists the points in class order."""

from typing import Any

import torch
from torch import Tensor

from wfsl_ext._core.class_order import (
    count_points,
    for_each_episode,
    from_class_order,
    largest_class,
    to_class_order,
)
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._runtime.gradients import (
    by_kernel_or_twin,
    is_too_large_for_a_block,
    is_widely_shared,
    through_twin_by_query,
    twin_gradients,
)
from wfsl_ext._runtime.registration import Op
from wfsl_ext._runtime.self_check import TinyEpisodes
from wfsl_ext.reference.bound import bound

_by_twin = through_twin_by_query(bound, targets_at=7)


def _allocate(grad: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
    embeds, protos, support, order = inputs[:4]
    *episodes, queries = grad.shape
    dtype, width = result_dtype(embeds, protos, support), embeds.shape[-1]
    new = embeds.new_empty if queries else embeds.new_zeros
    sizes = queries, count_points(support, order)
    return tuple(new((*episodes, rows, width), dtype=dtype) for rows in sizes)


def _twin(grad: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
    embeds, protos, support, order, *rest = inputs
    dtype = result_dtype(embeds, protos, support)
    embeds = embeds.to(dtype).expand(*grad.shape, -1)
    support = for_each_episode(support.to(dtype), order, grad.shape[:-1])
    found = twin_gradients(_by_twin, [embeds, protos, support, order, *rest], (grad,), (0, 2))
    return found[0], to_class_order(found[1], order)


def _samples(tiny: TinyEpisodes) -> dict[str, tuple[Any, ...]]:
    first = tiny.embeds[..., 0].sin(), tiny.embeds, tiny.protos
    return {
        "stacked": (*first, *tiny.stacked, None, None),
        "labelled": (*first, *tiny.labelled, tiny.shots, tiny.targets),
    }


_op = Op(
    "bound_backward(Tensor grad, Tensor embeds, Tensor protos, Tensor support, Tensor? order,"
    " Tensor? starts, int[] sizes, Tensor? shots, Tensor? targets) -> (Tensor, Tensor)",
    allocate=_allocate,
    twin=_twin,
    samples=_samples,
    kernel_omits=("sizes",),
)


def _by_kernel(inputs: list[Any], outputs: Any, grads: Any, needed: Any) -> list[Tensor | None]:
    embeds, protos, support, order, _, sizes = inputs[:6]
    is_large = is_too_large_for_a_block(support, largest_class(support, order, sizes))
    if is_large or is_widely_shared(support, for_each_episode(support, order, grads[0].shape[:-1])):
        return _by_twin(inputs, outputs, grads, needed)
    for_embeds, for_points = _op(*grads, *inputs)
    return [
        for_embeds.sum_to_size(embeds.shape) if needed[0] else None,
        torch.zeros_like(protos) if needed[1] else None,  # They only choose the nearest class.
        from_class_order(for_points, support, order) if needed[2] else None,
    ]


backward = by_kernel_or_twin(_by_kernel, _by_twin)
