"""The sound bound: the repaired form of the paper's Theorem 2."""

from typing import Any, cast

from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats, as_indices, as_shots
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.shapes import redraw_shape
from wfsl_ext._runtime.fast_path import one_for_each_query
from wfsl_ext._runtime.registration import Op
from wfsl_ext.ops.ball_bound import ball_bound_op
from wfsl_ext.ops.bound_backward import backward
from wfsl_ext.ops.radii import Radii
from wfsl_ext.ops.stability import stability
from wfsl_ext.reference.bound import bound as twin


def _allocate(*arguments: Any) -> Tensor:
    embeds, protos, support, order, _starts, sizes, shots, targets = arguments
    shape = redraw_shape(embeds, protos, support, order, sizes, shots, targets)
    return embeds.new_empty(shape, dtype=result_dtype(embeds, protos, support))


_op = Op(
    "bound(Tensor embeds, Tensor protos, Tensor support, Tensor? order, Tensor? starts,"
    " int[] sizes, Tensor? shots, Tensor? targets, bool strict) -> Tensor",
    allocate=_allocate,
    twin=twin,
    samples=lambda tiny: {
        "stacked": (tiny.embeds, tiny.protos, *tiny.stacked, None, None),
        "labelled": (tiny.embeds, tiny.protos, *tiny.labelled, tiny.shots, tiny.targets),
    },
    kernel_omits=("sizes",),
    backward=backward,
    allocate_fast=one_for_each_query,
)


def bound(
    embeds: TensorLike,
    protos: TensorLike,
    radii: Radii | TensorLike,
    *,
    shots: int | TensorLike | None = None,
    targets: TensorLike | None = None,
    tight: bool = False,
) -> Tensor:
    """A lower bound on the chance that each query gets its class from redrawn shots.

    Draw `shots` points for each class, with replacement, from that class's points, and average
    them into new prototypes. The query is then strictly nearest to its class's new prototype with
    probability at least the result. The bound is a product with one factor for each rival class,
    from Cantelli's and Bernstein's inequalities. It repairs Theorem 2 of "Wasserstein
    Generalization Bound for Few-Shot Learning".

    Without `targets` a query's class is its nearest prototype, so the result is the prediction's
    stability, not its chance of being right. With true labels, the mean over queries that are not
    among the points bounds their expected accuracy. Sampling error in the points is not covered.

    Args:
        embeds: `[..., Q, D]`, the queries.
        protos: `[..., N, D]`. With a `Radii` they only choose the nearest class.
        radii: a `Radii`, or for a much looser bound a `[..., N]` tensor. With a tensor the caller
            vouches that `protos` are the class means and that the radii are at least `w2`.
        shots: one count, or `[..., N]` of them. By default each class's size with a `Radii`, and
            1 with a tensor.
        targets: `[..., Q]`, positions in the class order.
        tight: gives `stability(...).lower`, which is within rounding of the chance itself, or
            within 0.024 of it where redraws must be sampled. It needs a `Radii`, takes longer, and
            raises in a backward pass. A sampled value is wrong with probability at most 1e-9.

    Returns:
        `[..., Q]`, in [0, 1]. An episode in which a class has no spread gets 0, with a warning.

    Example:
        >>> import wfsl_ext
        >>> radii = wfsl_ext.radii([[[0.0], [4.0]], [[5.0], [9.0]]])
        >>> queries, protos = [[1.0], [4.0]], radii.centers
        >>> wfsl_ext.bound(queries, protos, radii).round(decimals=2).tolist()
        [0.8, 0.18]
        >>> wfsl_ext.bound(queries, protos, radii, tight=True).round(decimals=2).tolist()
        [1.0, 0.69]
    """
    if tight:
        return stability(embeds, protos, cast(Radii, radii), shots=shots, targets=targets).lower
    if isinstance(radii, Radii):
        support, *grouping = radii._points()
        if outputs := _op.try_fast(embeds, protos, support, *grouping[:2], shots, targets):
            return outputs[0]
        op, arrays = _op, [*as_floats(embeds=embeds, protos=protos, radii=support), *grouping]
    else:
        if outputs := ball_bound_op.try_fast(embeds, protos, radii, shots, targets):
            return outputs[0]
        op, arrays = ball_bound_op, [*as_floats(embeds=embeds, protos=protos, radii=radii)]
    centers: Any = arrays[1]
    if targets is not None:
        targets = as_indices("targets", targets, centers.device)
    return op(*arrays, as_shots(shots, centers), targets)
