"""Exact Wasserstein distances between sets of points."""

import itertools
import math
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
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
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.errors import InputError
from wfsl_ext.ops.distances import distances

Floats = NDArray[np.float64]

# Up to this size SciPy's assignment solver beats the network simplex.
_LARGEST_ASSIGNMENT = 128
_MOST_ITERATIONS = 2**31 - 1
_OPTIMAL = 1
# The solvers compare costs to within a rounding of the largest, so it must not dwarf the answer.
_WIDEST_COST_RATIO = 1e3


def _optimal_plan(costs: Floats) -> tuple[tuple[NDArray[np.intp], ...], Floats]:
    """The pairs that move mass, and each one's share of it."""
    rows, columns = costs.shape
    if rows == columns <= _LARGEST_ASSIGNMENT:
        from scipy.optimize import linear_sum_assignment

        return linear_sum_assignment(costs), np.full(rows, 1 / rows)

    import ot

    # Whole masses keep the flows exact.
    masses = np.full(rows, float(columns)), np.full(columns, float(rows))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # It becomes the error below.
        plan, log = ot.emd(*masses, costs, numItermax=_MOST_ITERATIONS, log=True)
    if log["result_code"] != _OPTIMAL:
        raise InputError(
            f"the transport solver stopped before the optimum, on sets of {rows:,} and {columns:,} "
            f"points, so the distance is unknown; use fewer points ({log['warning']})"
        )
    used = plan.nonzero()
    return used, plan[used] / (rows * columns)


def _power_mean(lengths: Floats, shares: Floats, p: float) -> float:
    longest = lengths.max()
    return float(longest * (shares @ (lengths / longest) ** p) ** (1 / p)) if longest else 0.0


def _transport(lengths: Floats, p: float) -> float:
    if 1 in lengths.shape:
        return _power_mean(lengths.ravel(), np.full(lengths.size, 1 / lengths.size), p)
    distance, cap = math.inf, float(lengths.max())
    while cap > 0:
        used, shares = _optimal_plan((np.minimum(lengths, cap) / cap) ** p)
        distance = min(distance, _power_mean(lengths[used], shares, p))
        # A pair in use carries at least 1 / lcm of the mass, so no optimal plan has one this long.
        useless = distance * (2 * math.lcm(*lengths.shape)) ** (1 / p)
        if useless * _WIDEST_COST_RATIO ** (1 / p) >= cap:
            return distance
        cap = useless
    return 0.0


def _set_distance(a: Tensor, b: Tensor, p: float, ground_cost: str) -> float:
    unit = unit_of(max(finite_magnitude("a", a), finite_magnitude("b", b)))
    lengths = distances(in_units(a, unit), in_units(b, unit), ground_cost)
    return _transport(lengths.numpy(), p) * unit


def _as_order(value: Any) -> float:
    p = as_real("p", value)
    if not 1 <= p < math.inf:
        raise InputError(f"p must be finite and at least 1, got {value!r}")
    return p


def _as_sets(*, batched: bool, **sets: TensorLike) -> list[Tensor]:
    tensors = [points.detach() for points in as_floats(**sets)]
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
        finite_magnitude(name, points)
    return tensors


def _as_result(values: Any, *inputs: Tensor) -> Tensor:
    return torch.tensor(values, dtype=result_dtype(*inputs), device=inputs[0].device)


def _by_class(
    points: Tensor, labels: Any, name: str, labels_name: str = "labels"
) -> dict[Any, Tensor]:
    classes, order, _, sizes = group(labels, points, name, labels_name)
    return dict(zip(classes.tolist(), order.split(sizes), strict=True))


def wasserstein(
    a: TensorLike, b: TensorLike, *, p: float = 1, ground_cost: str = "manhattan"
) -> Tensor:
    """The exact Wasserstein distance between two sets, each of equally weighted points.

        W_p(a, b) = ( min over couplings of E cost(x, y)^p )^(1/p)

    It is solved in float64 on the CPU, and has no gradient. A solver that stops short of the
    optimum raises an `InputError`.

    Args:
        a: `[..., n, D]`, a set of n points.
        b: `[..., m, D]`, a set of m points. The leading dimensions broadcast.
        p: the order, finite and at least 1.
        ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.

    Returns:
        `[...]`, the distances, on the inputs' device.

    Example:
        >>> import wfsl_ext
        >>> a, b = [[0, 0], [2, 0]], [[1, 1], [1, 1], [2, 0]]
        >>> round(wfsl_ext.wasserstein(a, b).item(), 3)
        1.333
    """
    order, cost = _as_order(p), as_ground_cost(ground_cost)
    first, second = _as_sets(batched=True, a=a, b=b)
    try:
        batch = np.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    except ValueError:
        raise InputError(
            f"the leading dimensions of a, {list(first.shape[:-2])}, and of b, "
            f"{list(second.shape[:-2])}, do not broadcast"
        ) from None
    left, right = (points.cpu().expand(*batch, -1, -1) for points in (first, second))
    values = [_set_distance(left[index], right[index], order, cost) for index in np.ndindex(batch)]
    return _as_result(values, first, second).reshape(batch)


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
        `[N]`, one radius for each class, in `numpy.unique` order. It has no gradient.

    Example:
        >>> import wfsl_ext
        >>> points, labels = [[0.0], [2.0], [10.0], [16.0]], ["a", "a", "b", "b"]
        >>> wfsl_ext.set_radii([[0.0], [10.0]], ["a", "b"], points, labels).tolist()
        [1.0, 3.0]
    """
    order, cost = _as_order(p), as_ground_cost(ground_cost)
    shots, members = _as_sets(batched=False, support=support, points=points)
    centers = _by_class(shots, support_labels, "support", "support_labels")
    classes = _by_class(members, labels, "points")
    unmatched = [name for name in centers | classes if (name in centers) != (name in classes)]
    if unmatched:
        raise InputError(
            "support_labels and labels must have the same classes, but only one has "
            + name_some(unmatched)
        )
    values = [_set_distance(shots[centers[n]], members[classes[n]], order, cost) for n in centers]
    return _as_result(values, shots, members)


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
        `[N, N]`, symmetric, in `numpy.unique` order. It has no gradient.

    Example:
        >>> import wfsl_ext
        >>> points, labels = [[0.0], [2.0], [10.0], [16.0]], ["a", "a", "b", "b"]
        >>> wfsl_ext.class_distances(points, labels).tolist()
        [[0.0, 12.0], [12.0, 0.0]]
    """
    order, cost = _as_order(p), as_ground_cost(ground_cost)
    (points,) = _as_sets(batched=False, embeddings=embeddings)
    classes = [points[rows].cpu() for rows in _by_class(points, labels, "embeddings").values()]
    table = np.zeros((len(classes), len(classes)))
    for i, j in itertools.combinations(range(len(classes)), 2):
        table[i, j] = table[j, i] = _set_distance(classes[i], classes[j], order, cost)
    return _as_result(table, points)
