"""Theorem 2 of the paper (Eq. 26), as printed."""

import math
from typing import Any

from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_count, as_floats, as_shots
from wfsl_ext._runtime.fast_path import one_for_each_query
from wfsl_ext._runtime.gradients import through_twin_by_query
from wfsl_ext._runtime.no_gradient import without_gradient
from wfsl_ext._runtime.registration import Op
from wfsl_ext.errors import InputError
from wfsl_ext.ops.ball_bound import allocate_bounds
from wfsl_ext.ops.radii import Radii
from wfsl_ext.reference.paper_bound import paper_bound as twin

_NO_GRADIENT = (
    "paper.bound has no gradient for support_radius. Pass it as a number, or leave it out, so that "
    "it is the largest prototype norm, which has one"
)


def _allocate(embeds: Tensor, protos: Tensor, radii: Tensor, shots: Any, *_: Any) -> Tensor:
    return allocate_bounds(embeds, protos, radii, shots, None)


_op = Op(
    "paper_bound(Tensor embeds, Tensor protos, Tensor radii, Tensor? shots, float? support_radius,"
    " int? dim, bool centered, bool strict) -> Tensor",
    allocate=_allocate,
    twin=twin,
    samples=lambda tiny: {
        "usual": (tiny.embeds, tiny.protos, tiny.radii, tiny.shots, 300.0, 3, True)
    },
    backward=through_twin_by_query(twin),
    allocate_fast=one_for_each_query,
)


def _as_support_radius(value: Any) -> float:
    try:
        radius = float(value.detach() if isinstance(value, Tensor) else value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"support_radius must be one number, got {value!r}") from None
    if not 0 <= radius < math.inf:
        raise InputError(f"support_radius must be finite and not negative, got {radius}")
    return radius


def bound(
    embeds: TensorLike,
    protos: TensorLike,
    radii: Radii | TensorLike,
    *,
    shots: int | TensorLike | None = None,
    support_radius: float | None = None,
    dim: int | None = None,
    centered: bool = False,
) -> Tensor:
    """The paper's bound as it is printed. It is not a probability, and it bounds nothing.

    It is Eq. 26 of "Wasserstein Generalization Bound for Few-Shot Learning".
    With `t_i = |x| - R_i`, `v_i = 2 (1 + 1/k) (R + R_i)` and `L = max R_i`, it is

        prod_i [ 1 - (1 + D) exp( -1.5 t_i^2 / (3 v_i - L t_i^2) ) ]

    Nothing is clamped. A value past the range of the result's type is a signed infinity.

    Args:
        embeds: `[..., Q, D]`, the queries `x`.
        protos: `[..., N, D]`.
        radii: the `R_i`: a `[..., N]` tensor, or a `Radii`, whose `w1` is used.
        shots: `k`: one count, or `[..., N]` of them. By default each class's size with a `Radii`,
            and 1 with a tensor.
        support_radius: `R`. By default the largest prototype norm.
        dim: `D`. By default the embedding width.
        centered: measure `t_i` from prototype `i`, as Lemma 1 does, and not from the origin.

    Returns:
        `[..., Q]`.

    Example:
        >>> from wfsl_ext import paper
        >>> paper.bound([[1.0]], [[2.0], [7.0]], [0.5, 2.0]).round(decimals=2).tolist()
        [0.96]
    """
    if isinstance(radii, Radii):
        radii._points()
        shots = radii._shots() if shots is None else shots
        radii = radii.w1
    if centered not in (True, False):
        raise TypeError(f"centered must be True or False, got {centered!r}")
    options = (
        None if support_radius is None else _as_support_radius(support_radius),
        None if dim is None else as_count("dim", dim),
        bool(centered),
    )
    if outputs := _op.try_fast(embeds, protos, radii, shots, *options):
        values = outputs[0]
    else:
        arrays = as_floats(embeds=embeds, protos=protos, radii=radii)
        values = _op(*arrays, as_shots(shots, arrays[1]), *options)
    return without_gradient(values, [support_radius], _NO_GRADIENT)
