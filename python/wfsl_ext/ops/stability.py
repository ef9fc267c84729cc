"""The chance that `bound` is a floor for, enclosed from both sides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wfsl_ext import _native
from wfsl_ext._core.arguments import (
    TensorLike,
    as_count,
    as_floats,
    as_indices,
    as_real,
    as_seed,
    as_shots,
)
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.shapes import redraw_shape
from wfsl_ext._runtime.bad_values import complain_of
from wfsl_ext._runtime.no_gradient import without_gradient
from wfsl_ext._runtime.registration import Op
from wfsl_ext._runtime.self_check import TinyEpisodes
from wfsl_ext.errors import InputError
from wfsl_ext.ops.radii import Radii
from wfsl_ext.reference.redraws import MOST_REDRAWN_SHOTS, count_redraws
from wfsl_ext.reference.stability import stability as twin

USUAL_DRAWS = 16384
_MOST_LISTED_REDRAWS = 2048
_NO_GRADIENT = (
    "stability and bound(tight=True) count redraws, so they have no gradient. Train on bound "
    "without tight=True, or on log_probabilities. To use the result as a constant, detach it, or "
    "in forward mode its inputs"
)


class Stability(NamedTuple):
    """The chance that each query gets its class from redrawn shots, as `stability` returns it.

    Attributes:
        lower: `[..., Q]`, at most that chance, and never under `bound`.
        estimate: `[..., Q]`, the best guess, between the two ends. A tie counts as a loss.
        upper: `[..., Q]`, at least that chance.
        exact: whether every redraw was counted. If not, they were sampled, and each end is wrong
            with probability at most `risk`.

    Example:
        >>> import wfsl_ext
        >>> radii = wfsl_ext.radii([[[0.0], [4.0]], [[5.0], [9.0]]])
        >>> lower, estimate, upper, exact = wfsl_ext.stability([[4.0]], radii.centers, radii)
        >>> round(lower.item(), 2), round(upper.item(), 2), exact
        (0.69, 0.69, True)
    """

    lower: Tensor
    estimate: Tensor
    upper: Tensor
    exact: bool


Stability.__module__ = "wfsl_ext"


def _allocate(*arguments: Any) -> tuple[Tensor, ...]:
    embeds, protos, support, order, _starts, sizes, shots, targets = arguments[:8]
    shape = redraw_shape(embeds, protos, support, order, sizes, shots, targets)
    dtype = result_dtype(embeds, protos, support)
    return tuple(embeds.new_empty(shape, dtype=dtype) for _ in range(3))


def _samples(tiny: TinyEpisodes) -> dict[str, tuple[Any, ...]]:
    queries, redrawn = (tiny.embeds, tiny.protos), (*tiny.labelled, tiny.shots, tiny.targets)
    return {
        # Four shots of four points have 35 distinct redraws.
        "exact": (*queries, *tiny.stacked, None, None, True, 35, 0.5, 0),
        "sampled": (*queries, *redrawn, False, 50, 0.1, 0),
    }


_op = Op(
    "stability(Tensor embeds, Tensor protos, Tensor support, Tensor? order, Tensor? starts,"
    " int[] sizes, Tensor? shots, Tensor? targets, bool exact, int draws, float risk, int seed,"
    " bool strict) -> (Tensor lower, Tensor estimate, Tensor upper)",
    allocate=_allocate,
    twin=twin,
    samples=_samples,
    kernel_omits=("sizes",),
)


def _sizes_and_shots(sizes: Sequence[int], shots: int | Tensor | None) -> list[tuple[int, int]]:
    """The pairs that occur. `sizes` has one entry if the classes are of one size."""
    if not isinstance(shots, Tensor):
        return [(size, size if shots is None else shots) for size in sizes]
    counts = shots.cpu()
    if (counts < 1).any():
        complain_of(_native.BAD_SHOTS, {"shots": counts})
    # One number for each pair, since finding distinct rows is slow.
    pairs = counts.clamp(max=2**31) * 2**31 + torch.tensor(sizes, device="cpu")
    return [(pair % 2**31, pair // 2**31) for pair in pairs.unique().tolist()]


def most_redraws(pairs: list[tuple[int, int]]) -> int | None:
    """The most distinct redraws that a class has, or None if they are too many to list."""
    most, can_list = 1, True
    for size, shots in pairs:
        if shots > MOST_REDRAWN_SHOTS:
            raise InputError(
                f"shots must be at most {MOST_REDRAWN_SHOTS:,} for stability and the tight bound, "
                f"got {shots:,} (the default is the size of the class). Pass fewer shots, or use "
                "bound without tight=True"
            )
        count = count_redraws(size, shots, _MOST_LISTED_REDRAWS)
        can_list = can_list and (shots == 1 or count <= _MOST_LISTED_REDRAWS)
        most = max(most, count)
    return most if can_list else None


def stability(
    embeds: TensorLike,
    protos: TensorLike,
    radii: Radii,
    *,
    shots: int | TensorLike | None = None,
    targets: TensorLike | None = None,
    draws: int = USUAL_DRAWS,
    risk: float = 1e-9,
    seed: int = 0,
) -> Stability:
    """The chance that each query gets its class from redrawn shots, enclosed from both sides.

    Draw `shots` points for each class, with replacement, from that class's points, and average
    them into new prototypes. This is the chance that the query is then strictly nearest to its
    class's new prototype. It is summed exactly when every class has one shot or at most 2,048
    distinct redraws. Otherwise redraws are sampled, and the ends are Clopper-Pearson limits.

    Without `targets` a query's class is its nearest prototype, and a stable prediction can still
    be wrong. Sampling error in the points is not covered. The result has no gradient, and a
    backward pass that reaches it raises a `RuntimeError`. `bound` has one.

    Args:
        embeds: `[..., Q, D]`, the queries.
        protos: `[..., N, D]`. They only choose the nearest class.
        radii: what `wfsl_ext.radii` returned, which knows the points of each class.
        shots: one count, or `[..., N]` of them, up to 65,536. By default each class's size.
        targets: `[..., Q]`, positions in the class order.
        draws: how many redraws to sample. Four times as many bring the ends twice as close.
        risk: the most that each sampled end may be wrong, as a probability over the seed.
        seed: gives the same redraws for any queries, thread count and device.

    Returns:
        A `Stability`. An episode in which a class has no spread gets the ends 0 and 1, with a
        warning.

    Example:
        >>> import wfsl_ext
        >>> radii = wfsl_ext.radii([[[0.0], [4.0]], [[5.0], [9.0]]])
        >>> found = wfsl_ext.stability([[3.0]], radii.centers, radii, shots=1)
        >>> found.estimate.tolist(), found.exact
        ([0.75], True)
    """
    if not isinstance(radii, Radii):
        raise InputError(
            "radii must be what wfsl_ext.radii returned: stability and the tight bound redraw each "
            f"class's points, and a {type(radii).__name__} of radii does not hold them"
        )
    draws, risk, seed = as_count("draws", draws), as_real("risk", risk), as_seed(seed)
    if not 0 < risk <= 0.5:
        raise InputError(f"risk must be above 0 and at most 0.5, got {risk!r}")
    support, order, starts, sizes = radii._points()
    floats = as_floats(embeds=embeds, protos=protos, radii=support)
    queries, centers, support = (array.detach() for array in floats)
    counts = as_shots(shots, centers)
    positions = None if targets is None else as_indices("targets", targets, centers.device)
    redraw_shape(queries, centers, support, order, sizes, counts, positions)

    # One count is known without waiting for the device.
    known = shots if isinstance(shots, int) else counts
    listed = most_redraws(_sizes_and_shots(sizes or support.shape[-2:-1], known))
    method = listed is not None, listed or draws, risk, seed
    arrays = queries, centers, support, order, starts, sizes, counts, positions
    ends = _op(*arrays, *method)
    lower, estimate, upper = [without_gradient(end, floats, _NO_GRADIENT) for end in ends]
    return Stability(lower, estimate, upper, listed is not None)
