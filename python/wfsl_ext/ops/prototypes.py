"""Class means."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from wfsl_ext import _native
from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.labels import group
from wfsl_ext._core.shapes import support_shape
from wfsl_ext._runtime.fast_path import shortcut
from wfsl_ext._runtime.launch import launch
from wfsl_ext._runtime.registration import define
from wfsl_ext.reference.prototypes import prototypes as twin


def allocate_centers(
    support: Tensor, order: Tensor | None, _starts: Tensor | None, sizes: Sequence[int]
) -> Tensor:
    episodes, classes, width = support_shape(support, order, sizes)
    return support.new_empty((*episodes, classes, width), dtype=result_dtype(support))


def _kernel(out: Tensor, support: Tensor, order: Any, starts: Any, _sizes: Any) -> None:
    launch(_native.prototypes, support, order, starts, out)


def _backward(inputs: list[Any], _outputs: Any, grads: Any, _needed: Any) -> list[Tensor | None]:
    support, order, starts, _ = inputs
    if order is None:
        return [(grads[0] / support.shape[-2]).unsqueeze(-2).expand(support.shape)]
    counts = starts.diff()
    in_order = (grads[0] / counts[:, None]).repeat_interleave(counts, -2, output_size=len(order))
    return [in_order.new_zeros(support.shape).index_copy(-2, order, in_order)]


_op = define(
    "prototypes(Tensor support, Tensor? order, Tensor? starts, int[] sizes) -> Tensor",
    allocate=allocate_centers,
    kernel=_kernel,
    twin=twin,
    backward=_backward,
)


def _empty_centers(support: Tensor, *_: Any) -> tuple[Tensor]:
    *classes, _shots, width = support.shape
    return (support.new_empty(*classes, width),)


_shortcut = shortcut(_native.prototypes, _empty_centers)


def prototypes(support: TensorLike, labels: Any = None) -> Tensor:
    """The mean of each class's points (Eq. 1).

    Args:
        support: `[..., N, K, D]`, or `[..., M, D]` with `labels`.
        labels: `M` labels that the episodes share. Classes may differ in size.

    Returns:
        `[..., N, D]`, with classes in `numpy.unique(labels)` order.
    """
    if labels is None and (outputs := _shortcut(support, None, None)):
        return outputs[0]
    (points,) = as_floats(support=support)
    if labels is None:
        return _op(points, None, None, ())
    _, order, starts, sizes = group(labels, points)
    return _op(points, order, starts, sizes)
