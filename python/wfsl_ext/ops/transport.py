"""Exact Wasserstein distances between sets of points."""

import itertools
import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from wfsl_ext._core.arguments import (
    TensorLike,
    as_floats,
    as_ground_cost,
    as_real,
    finite_magnitude,
)
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.labels import group
from wfsl_ext._core.listing import name_some
from wfsl_ext._runtime.no_gradient import without_gradient
from wfsl_ext._runtime.torch_internals import unwrapped
from wfsl_ext.errors import InputError
from wfsl_ext.ops.wasserstein import set_distances, try_fast

# How many coordinates of one side's sets are gathered at a time.
_MOST_GATHERED = 2**22
_NO_GRADIENT = "a Wasserstein distance has a gradient only for its points, so pass p as a number"


def _as_order(value: Any) -> float:
    p = as_real("p", value)
    if not 1 <= p < math.inf:
        raise InputError(f"p must be finite and at least 1, got {value!r}")
    return p


def _as_sets(*, batched: bool, **sets: TensorLike) -> list[Tensor]:
    tensors = as_floats(**sets)
    for name, points in zip(sets, tensors, strict=True):
        if points.dim() < 2 or (points.dim() > 2 and not batched) or 0 in points.shape[-2:]:
            raise InputError(
                f"{name} must have shape [{'..., ' * batched}points, width], with neither of them "
                f"0, got {list(points.shape)}"
            )
        if points.shape[-1] != tensors[0].shape[-1]:
            raise InputError(
                f"{name} has width {points.shape[-1]}, but {next(iter(sets))} has width "
                f"{tensors[0].shape[-1]}"
            )
    return tensors


def _as_finite_sets(**sets: TensorLike) -> list[Tensor]:
    tensors = _as_sets(batched=False, **sets)
    for name, points in zip(sets, tensors, strict=True):
        if not _is_mapped(points):
            finite_magnitude(name, points.detach())
    return tensors


def _is_mapped(values: Tensor) -> bool:
    """Whether `vmap` has batched them, so that Python cannot read them."""
    return not torch.compiler.is_compiling() and unwrapped(values).dim() > values.dim()


def _can_read(values: Tensor) -> bool:
    """Whether looking at values is possible, and breaks no compiled or captured graph."""
    if torch.compiler.is_compiling() or values.is_meta or _is_mapped(values):
        return False
    return not (values.is_cuda and torch.cuda.is_current_stream_capturing())


def _by_class(
    points: Tensor, labels: Any, name: str, labels_name: str = "labels"
) -> dict[Any, Tensor]:
    classes, order, _, sizes = group(labels, points, name, labels_name)
    return dict(zip(classes.tolist(), order.split(sizes), strict=True))


def _batches(sizes: list[Any], coordinates: list[int]) -> list[list[int]]:
    """Positions, in lists that have one size and are small enough to gather."""
    by_size = defaultdict(list)
    for position, size in enumerate(sizes):
        by_size[size].append(position)
    batches = []
    for positions in by_size.values():
        step = max(_MOST_GATHERED // coordinates[positions[0]], 1)
        batches += [positions[start : start + step] for start in range(0, len(positions), step)]
    return batches


def _gathered(points: Tensor, rows: list[Tensor], batch: list[int]) -> Tensor:
    return points[torch.stack([rows[position] for position in batch])]


def wasserstein(
    a: TensorLike,
    b: TensorLike,
    *,
    p: float = 1,
    ground_cost: str = "manhattan",
    differentiable: bool = True,
) -> Tensor:
    """The exact Wasserstein distance between two sets, each of equally weighted points.

        W_p(a, b) = ( min over couplings of E cost(x, y)^p )^(1/p)

    It is solved in float64, and a batch is shared among threads. Small sets on a CUDA device are
    solved there. A point that is not finite, or a solver that stops short of the optimum, raises
    an `InputError`.

    The gradient is that of the optimal plan's cost. Where several plans are optimal it takes one,
    and at distance 0 it is 0.

    Args:
        a: `[..., n, D]`, a set of n points.
        b: `[..., m, D]`, a set of m points. The leading dimensions broadcast.
        p: the order, finite and at least 1.
        ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.
        differentiable: `False` detaches the sets.

    Returns:
        `[...]`, the distances, on the inputs' device.

    Example:
        >>> import wfsl_ext
        >>> a, b = [[0, 0], [2, 0]], [[1, 1], [1, 1], [2, 0]]
        >>> round(wfsl_ext.wasserstein(a, b).item(), 3)
        1.333
    """
    order, cost = _as_order(p), as_ground_cost(ground_cost)
    if (values := try_fast(a, b, order, cost)) is not None:
        return without_gradient(values, [p], _NO_GRADIENT) if differentiable else values
    first, second = _as_sets(batched=True, a=a, b=b)
    start = -min(first.dim(), second.dim())
    leading = zip(first.shape[start:-2], second.shape[start:-2], strict=True)
    if any(left != right and left != 1 and right != 1 for left, right in leading):
        raise InputError(
            f"the leading dimensions of a, {list(first.shape[:-2])}, and of b, "
            f"{list(second.shape[:-2])}, do not broadcast"
        )
    if not differentiable:
        first, second = first.detach(), second.detach()
    values = set_distances(first, second, order, cost)
    # Any point that is not finite gives NaN, so finite sets are read only once.
    if _can_read(values) and (values.numel() == 0 or values.isnan().any()):
        finite_magnitude("a", first)
        finite_magnitude("b", second)
    return without_gradient(values, [p], _NO_GRADIENT) if differentiable else values


def set_radii(
    support: TensorLike,
    support_labels: Any,
    points: TensorLike,
    labels: Any,
    *,
    p: float = 1,
    ground_cost: str = "manhattan",
) -> Tensor:
    """The Wasserstein distance from each class's shots to all of that class's points.

    This is the radius of the paper's Eq. 27, with the support set as the centre. These radii are
    for `paper.bound` only. They can be below `Radii.w2`, which would make `bound` false.

    Args:
        support: `[K, D]`, the shots of all the classes.
        support_labels: their `K` labels.
        points: `[M, D]`, the points of all the classes.
        labels: their `M` labels, of the same N classes.
        p: the order of the distance, finite and at least 1.
        ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.

    Returns:
        `[N]`, one radius for each class, in `numpy.unique` order, with `wasserstein`'s gradient.

    Example:
        >>> import wfsl_ext
        >>> points, labels = [[0.0], [2.0], [10.0], [16.0]], ["a", "a", "b", "b"]
        >>> wfsl_ext.set_radii([[0.0], [10.0]], ["a", "b"], points, labels).tolist()
        [1.0, 3.0]
    """
    order, cost = _as_order(p), as_ground_cost(ground_cost)
    shots, members = _as_finite_sets(support=support, points=points)
    centers = _by_class(shots, support_labels, "support", "support_labels")
    classes = _by_class(members, labels, "points")
    unmatched = [name for name in centers | classes if (name in centers) != (name in classes)]
    if unmatched:
        raise InputError(
            "support_labels and labels must have the same classes, but only one has "
            + name_some(unmatched)
        )
    left, right = list(centers.values()), [classes[name] for name in centers]
    sizes = [(len(one), len(other)) for one, other in zip(left, right, strict=True)]
    batches = _batches(sizes, [max(size) * shots.shape[1] for size in sizes])
    radii = [
        set_distances(_gathered(shots, left, batch), _gathered(members, right, batch), order, cost)
        for batch in batches
    ]
    places = torch.tensor([position for batch in batches for position in batch]).argsort()
    return without_gradient(torch.cat(radii)[places], [p], _NO_GRADIENT)


def class_distances(
    embeddings: TensorLike, labels: Any, *, p: float = 1, ground_cost: str = "manhattan"
) -> Tensor:
    """The exact Wasserstein distance between the points of every two classes.

    Args:
        embeddings: `[M, D]`, the points of all the classes.
        labels: their `M` labels, of N classes that may differ in size.
        p: the order of the distance, finite and at least 1.
        ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.

    Returns:
        `[N, N]`, symmetric, in `numpy.unique` order, with `wasserstein`'s gradient.

    Example:
        >>> import wfsl_ext
        >>> points, labels = [[0.0], [2.0], [10.0], [16.0]], ["a", "a", "b", "b"]
        >>> wfsl_ext.class_distances(points, labels).tolist()
        [[0.0, 12.0], [12.0, 0.0]]
    """
    order, cost = _as_order(p), as_ground_cost(ground_cost)
    (points,) = _as_finite_sets(embeddings=embeddings)
    rows = list(_by_class(points, labels, "embeddings").values())
    sizes = [len(members) for members in rows]
    batches = _batches(sizes, [size * points.shape[1] for size in sizes])
    stacks = [(torch.tensor(batch), _gathered(points, rows, batch)) for batch in batches]
    table = points.new_zeros((len(rows), len(rows)), dtype=result_dtype(points))
    table = table + points[:0].sum()  # With one class too, it is part of the points' graph.
    for classes, sets in stacks:
        for i in range(1, len(sets)):
            table[classes[i], classes[:i]] = set_distances(sets[i], sets[:i], order, cost)
    for (classes, sets), (others, other_sets) in itertools.combinations(stacks, 2):
        # The backward pass holds a gradient for both sets of every pair in a call.
        step = max(_MOST_GATHERED // (len(others) * max(sets[0].numel(), other_sets[0].numel())), 1)
        for some, part in zip(classes.split(step), sets.split(step), strict=True):
            table[some[:, None], others] = set_distances(part[:, None], other_sets, order, cost)
    return without_gradient(table + table.T, [p], _NO_GRADIENT)
