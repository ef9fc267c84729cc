"""The sound bound: the repaired form of the paper's Theorem 2."""

from typing import Any, cast

import torch
from torch import Tensor

from wfsl_ext import _native
from wfsl_ext._core.arguments import TensorLike, as_floats, as_indices, as_shots
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.shapes import redraw_shape
from wfsl_ext._runtime.bad_values import never_strict, report
from wfsl_ext._runtime.fast_path import one_for_each_query, shortcut
from wfsl_ext._runtime.gradients import through_twin_by_query
from wfsl_ext._runtime.launch import launch
from wfsl_ext._runtime.registration import define
from wfsl_ext.ops.ball_bound import ball_bound_op
from wfsl_ext.ops.radii import Radii
from wfsl_ext.ops.stability import stability
from wfsl_ext.reference.bound import bound as twin


def _allocate(*arguments: Any) -> Tensor:
    embeds, protos, support, order, _starts, sizes, shots, targets, _strict = arguments
    shape = redraw_shape(embeds, protos, support, order, sizes, shots, targets)
    return embeds.new_empty(shape, dtype=result_dtype(embeds, protos, support))


def _kernel(out: Tensor, *arguments: Any) -> None:
    embeds, protos, support, order, starts, _sizes, shots, targets, strict = arguments
    findings = launch(_native.bound, embeds, protos, support, order, starts, shots, targets, out)
    if findings and strict:
        report(findings, protos.shape[-2], shots, targets)


_twin = never_strict(twin)
_op = define(
    "bound(Tensor embeds, Tensor protos, Tensor support, Tensor? order, Tensor? starts,"
    " int[] sizes, Tensor? shots, Tensor? targets, bool strict) -> Tensor",
    allocate=_allocate,
    kernel=_kernel,
    twin=_twin,
    backward=through_twin_by_query(_twin, targets_at=7),
)
_shortcut = shortcut(_native.bound, one_for_each_query)
_ball_shortcut = shortcut(_native.ball_bound, one_for_each_query)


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
    probability at least the result. docs/theory.md has the proof.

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
            within 0.024 of it where redraws must be sampled. It needs a `Radii`, takes longer and
            has no gradient. A sampled value is wrong with probability at most 1e-9.

    Returns:
        `[..., Q]`, in [0, 1]. An episode in which a class has no spread gets 0, with a warning.
    """
    if tight:
        return stability(embeds, protos, cast(Radii, radii), shots=shots, targets=targets).lower
    if isinstance(radii, Radii):
        support, *grouping = radii._points()
        if outputs := _shortcut(embeds, protos, support, *grouping[:2], shots, targets):
            return outputs[0]
        op, arrays = _op, [*as_floats(embeds=embeds, protos=protos, radii=support), *grouping]
    else:
        if outputs := _ball_shortcut(embeds, protos, radii, shots, targets):
            return outputs[0]
        op, arrays = ball_bound_op, [*as_floats(embeds=embeds, protos=protos, radii=radii)]
    centers: Any = arrays[1]
    if targets is not None:
        targets = as_indices("targets", targets, centers.device)
    return op(*arrays, as_shots(shots, centers), targets, not torch.compiler.is_compiling())
