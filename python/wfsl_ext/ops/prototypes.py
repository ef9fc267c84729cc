"""Class means."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.labels import group
from wfsl_ext._core.shapes import support_shape
from wfsl_ext._runtime.registration import Op
from wfsl_ext.reference.prototypes import prototypes as twin


def allocate_centers(
    support: Tensor, order: Tensor | None, _starts: Tensor | None, sizes: Sequence[int]
) -> Tensor:
    episodes, classes, width = support_shape(support, order, sizes)
    return support.new_empty((*episodes, classes, width), dtype=result_dtype(support))


def _backward(inputs: list[Any], _outputs: Any, grads: Any, _needed: Any) -> list[Tensor | None]:
    support, order, starts, _ = inputs
    if order is None:
        return [(grads[0] / support.shape[-2]).unsqueeze(-2).expand(support.shape)]
    counts = starts.diff()
    in_order = (grads[0] / counts[:, None]).repeat_interleave(counts, -2, output_size=len(order))
    return [in_order.new_zeros(support.shape).index_copy(-2, order, in_order)]


def _allocate_fast(support: Tensor, *_: Any) -> tuple[Tensor] | None:
    shape = [*support.shape]
    return (support.new_empty(*shape[:-2], shape[-1]),) if len(shape) > 2 else None


_op = Op(
    "prototypes(Tensor support, Tensor? order, Tensor? starts, int[] sizes) -> Tensor",
    allocate=allocate_centers,
    twin=twin,
    samples=lambda tiny: {"stacked": tiny.stacked, "labelled": tiny.labelled},
    kernel_omits=("sizes",),
    backward=_backward,
    allocate_fast=_allocate_fast,
)


def prototypes(support: TensorLike, labels: Any = None) -> Tensor:
    """The prototype of each class, which is the mean of its points.

    Args:
        support: `[..., N, K, D]`, with K points of width D in each of N classes, or `[..., M, D]`
            with `labels`. Leading dimensions are episodes.
        labels: `M` labels that the episodes share. Classes may differ in size.

    Returns:
        `[..., N, D]`, with classes in `numpy.unique(labels)` order.

    Example:
        >>> import wfsl_ext
        >>> wfsl_ext.prototypes([[0.0], [9.0], [4.0]], ["cat", "dog", "cat"]).tolist()
        [[2.0], [9.0]]
    """
    if labels is None and (outputs := _op.try_fast(support, None, None)):
        return outputs[0]
    (points,) = as_floats(support=support)
    if labels is None:
        return _op(points, None, None, ())
    _, order, starts, sizes = group(labels, points)
    return _op(points, order, starts, sizes)
