"""The op behind the gradient of `radii`. It lists the points in class order."""

from typing import Any

from torch import Tensor

from wfsl_ext._core.class_order import count_points, from_class_order, largest_class, to_class_order
from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext._core.shapes import support_shape
from wfsl_ext._runtime.gradients import (
    by_kernel_or_twin,
    is_too_large_for_a_block,
    through_twin,
    twin_gradients,
)
from wfsl_ext._runtime.registration import Op
from wfsl_ext._runtime.self_check import TinyEpisodes
from wfsl_ext.reference.radii import radii

_by_twin = through_twin(radii)


def _allocate(*arguments: Any) -> Tensor:
    support, order, _starts, sizes = arguments[4:]
    episodes, _, width = support_shape(support, order, sizes)
    shape = *episodes, count_points(support, order), width
    return support.new_empty(shape, dtype=result_dtype(support))


def _twin(*arguments: Any) -> Tensor:
    support, order, *rest = arguments[4:]
    (found,) = twin_gradients(_by_twin, [widen(support), order, *rest], arguments[:4], (0,))
    return to_class_order(found, order).to(result_dtype(support))


def _samples(tiny: TinyEpisodes) -> dict[str, tuple[Any, ...]]:
    grads = tiny.protos, tiny.radii, tiny.radii.cos(), -tiny.radii
    return {"stacked": (*grads, *tiny.stacked), "labelled": (*grads, *tiny.labelled)}


_op = Op(
    "radii_backward(Tensor of_centers, Tensor of_w1, Tensor of_w2, Tensor of_winf, Tensor support,"
    " Tensor? order, Tensor? starts, int[] sizes) -> Tensor",
    allocate=_allocate,
    twin=_twin,
    samples=_samples,
    kernel_omits=("sizes",),
)


def _by_kernel(inputs: list[Any], outputs: Any, grads: Any, needed: Any) -> list[Tensor | None]:
    support, order, _, sizes = inputs[:4]
    if is_too_large_for_a_block(support, largest_class(support, order, sizes)):
        return _by_twin(inputs, outputs, grads, needed)
    return [from_class_order(_op(*grads, *inputs), support, order)]


backward = by_kernel_or_twin(_by_kernel, _by_twin)
