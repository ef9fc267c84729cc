"""Wasserstein radii of classes, and the `Radii` that carries them with the points."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils import _pytree as pytree

from wfsl_ext import _native
from wfsl_ext.errors import InputError
from wfsl_ext.ops.arguments import TensorLike, as_floats
from wfsl_ext.ops.gradients import through_twin
from wfsl_ext.ops.labels import group
from wfsl_ext.ops.library import define
from wfsl_ext.ops.native import launch
from wfsl_ext.ops.prototypes import allocate_centers
from wfsl_ext.reference.radii import radii as twin


def _allocate(*arguments: Any) -> tuple[Tensor, ...]:
    centers = allocate_centers(*arguments)
    shape = centers.shape[:-1]
    return centers, centers.new_empty(shape), centers.new_empty(shape), centers.new_empty(shape)


def _kernel(outputs: Any, support: Tensor, order: Any, starts: Any, _sizes: Any) -> None:
    launch(_native.radii, support, order, starts, *outputs)


_op = define(
    "radii(Tensor support, Tensor? order, Tensor? starts, int[] sizes)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    allocate=_allocate,
    kernel=_kernel,
    twin=twin,
    backward=through_twin(twin),
)

# How a change to the points would show: in torch's count of in-place changes, or, for memory that
# it does not count for, only by measuring again. None is no way at all.
_Guard = int | Literal["measure"] | None


def _version_of(support: Any) -> int | None:
    if torch.compiler.is_compiling() or not isinstance(support, Tensor) or support.is_inference():
        return None
    return support._version


@dataclass(frozen=True, eq=False)
class Radii:
    """Each class's Wasserstein distance from its mean, as `wfsl_ext.radii` returns it.

    It refers to the support points, which `bound` reads, and does not copy them. Using it after
    they were changed in place is refused.

    Attributes:
        centers: `[..., N, D]`, the class means.
        w1: `[..., N]`, order 1 with Manhattan cost: the mean of `|c|_1` over the offsets `c`.
        w2: `[..., N]`, order 2 with Euclidean cost: the root of the mean of `|c|_2^2`.
        winf: `[..., N]`, order infinity with Euclidean cost: the largest `|c|_2`.
    """

    centers: Tensor = field(repr=False)
    w1: Tensor
    w2: Tensor
    winf: Tensor
    _support: Tensor = field(repr=False)
    _order: Tensor | None = field(repr=False)
    _starts: Tensor | None = field(repr=False)
    _sizes: tuple[int, ...] = field(repr=False)
    _labels: tuple[Any, ...] | None = field(repr=False)
    _guard: _Guard = field(repr=False)

    @property
    def counts(self) -> Tensor:
        """`[..., N]`, the number of points in each class."""
        if self._starts is None:
            return torch.full_like(self.w2, self._support.shape[-2], dtype=torch.int64)
        return self._starts.diff().expand(self.w2.shape)

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of the class dimension. Without labels, 0 to N - 1."""
        return np.arange(self.w2.shape[-1]) if self._labels is None else np.array(self._labels)

    def to(self, *args: Any, **kwargs: Any) -> "Radii":
        """Moves or casts it, points included, with the arguments of `Tensor.to`."""
        return self._map(lambda tensor: tensor.to(*args, **kwargs))

    def detach(self) -> "Radii":
        """The same values, outside the autograd graph."""
        return self._map(Tensor.detach)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unflatten, _flatten(self)

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Radii":
        *_, order, starts, sizes = self._points()
        centers, w1, w2, winf, support = map(
            function, (self.centers, self.w1, self.w2, self.winf, self._support)
        )
        if order is not None and starts is not None:
            order, starts = order.to(support.device), starts.to(support.device)
        same_memory = self._guard == "measure" and support.data_ptr() == self._support.data_ptr()
        guard = self._guard if same_memory else _version_of(support)
        return Radii(centers, w1, w2, winf, support, order, starts, sizes, self._labels, guard)

    def _points(self) -> tuple[Tensor, Tensor | None, Tensor | None, tuple[int, ...]]:
        """The points and their grouping, as the ops take them."""
        points = self._support, self._order, self._starts, self._sizes
        if torch.compiler.is_compiling() or self._guard is None:
            return points
        if self._guard == "measure":
            pairs = zip(_op(*points), (self.centers, self.w1, self.w2), strict=False)
            unchanged = all(
                torch.equal(a, b) or torch.allclose(a, b, 0, 0, equal_nan=True) for a, b in pairs
            )
        else:
            unchanged = self._support._version == self._guard
        if not unchanged:
            raise InputError(
                "support was changed in place after these radii were measured; "
                "call wfsl_ext.radii again"
            )
        return points


_Context = tuple[tuple[int, ...], tuple[Any, ...] | None]
_LEAVES = ("centers", "w1", "w2", "winf", "_support", "_order", "_starts")


def _flatten(measured: Radii) -> tuple[list[Any], _Context]:
    measured._points()
    names = _LEAVES if measured._labels is not None else _LEAVES[:-2]
    return [getattr(measured, name) for name in names], (measured._sizes, measured._labels)


def _flatten_with_keys(measured: Radii) -> tuple[list[Any], _Context]:
    leaves, context = _flatten(measured)
    return list(zip(map(pytree.GetAttrKey, _LEAVES), leaves, strict=False)), context


def _unflatten(leaves: Iterable[Any], context: _Context) -> Radii:
    centers, w1, w2, winf, support, *grouping = leaves
    order, starts = grouping or (None, None)
    return Radii(centers, w1, w2, winf, support, order, starts, *context, _version_of(support))


pytree.register_pytree_node(
    Radii,
    _flatten,
    _unflatten,
    serialized_type_name="wfsl_ext.Radii",
    flatten_with_keys_fn=_flatten_with_keys,
)


def radii(support: TensorLike, labels: Any = None) -> Radii:
    """The Wasserstein radius of each class around its mean (Eq. 27).

    Args:
        support: `[..., N, K, D]`, or `[..., M, D]` with `labels`.
        labels: `M` labels that the episodes share. Classes may differ in size.
    """
    (points,) = as_floats(support=support)
    order, starts, classes = None, None, None
    sizes: tuple[int, ...] = ()
    if labels is not None:
        distinct, order, starts, sizes = group(labels, points.device)
        classes = tuple(distinct.tolist())
    guard: _Guard = _version_of(points)
    uncounted = guard is None or isinstance(support, np.ndarray)
    if uncounted and not torch.compiler.is_compiling() and points.is_cpu:
        guard = "measure"
    centers, w1, w2, winf = _op(points, order, starts, sizes)
    return Radii(centers, w1, w2, winf, points, order, starts, sizes, classes, guard)
