"""Wasserstein radii of classes, and the `Radii` that carries them with the points."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils import _pytree as pytree

from wfsl_ext._core.arguments import TensorLike, as_floats
from wfsl_ext._core.labels import as_labels, group
from wfsl_ext._runtime.registration import Op
from wfsl_ext._runtime.torch_internals import may_be_transformed, unwrapped
from wfsl_ext.errors import InputError
from wfsl_ext.ops.prototypes import allocate_centers
from wfsl_ext.ops.radii_backward import backward
from wfsl_ext.reference.radii import radii as twin


def _allocate(*arguments: Any) -> tuple[Tensor, ...]:
    centers = allocate_centers(*arguments)
    shape = centers.shape[:-1]
    return centers, centers.new_empty(shape), centers.new_empty(shape), centers.new_empty(shape)


def _allocate_fast(support: Tensor, *_: Any) -> tuple[Tensor, ...] | None:
    if len(shape := support.shape) < 3:
        return None
    *classes, _shots, width = shape
    empty = support.new_empty
    return empty(*classes, width), empty(*classes), empty(*classes), empty(*classes)


_op = Op(
    "radii(Tensor support, Tensor? order, Tensor? starts, int[] sizes)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    allocate=_allocate,
    twin=twin,
    samples=lambda tiny: {"stacked": tiny.stacked, "labelled": tiny.labelled},
    kernel_omits=("sizes",),
    backward=backward,
    allocate_fast=_allocate_fast,
)

# How a change to the points would show: in torch's count of in-place changes, or, for memory that
# it does not count for, only against the kernel's first measurements. None is no way at all.
_Guard = int | Tensor | None


def _version_of(support: Any) -> int | None:
    if torch.compiler.is_compiling() or not isinstance(support, Tensor) or support.is_inference():
        return None
    # A wrapper of `vmap` counts no changes, and one of `functionalize` passes none on.
    inner = unwrapped(support)
    return support._version + (0 if inner is support or inner.is_inference() else inner._version)


def _fingerprint(points: tuple[Any, ...], measured: tuple[Tensor, ...] | None = None) -> Tensor:
    """All that the kernel measures. The twin, which transforms run, rounds in another way."""
    if measured is None:
        support, order = points[:2]
        measured = _op.try_fast(support, None, None) if order is None else None
        measured = measured or _op.registered(support.detach(), *points[1:])
    return torch.cat([values.flatten() for values in measured]).detach()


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

    Example:
        >>> import torch, wfsl_ext
        >>> radii = wfsl_ext.radii([[0.0, 0.0], [6.0, 8.0], [1.0, 1.0]], ["cat", "cat", "dog"])
        >>> radii.classes.tolist(), radii.counts.tolist(), radii.w1.tolist()
        (['cat', 'dog'], [2, 1], [7.0, 0.0])
        >>> radii.to(torch.float32).detach().w2
        tensor([5., 0.])
    """

    __module__ = "wfsl_ext"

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
        return np.arange(self.w2.shape[-1]) if self._labels is None else as_labels(self._labels)

    def to(self, *args: Any, **kwargs: Any) -> "Radii":
        """Moves or casts it, with the arguments of `Tensor.to`.

        A cast converts the points and measures them again, so the result describes the points as
        the new type holds them.
        """
        support, order, starts, sizes = self._points()
        moved = support.to(*args, **kwargs)
        if moved is support:
            return self
        if order is not None and starts is not None:
            order, starts = order.to(moved.device), starts.to(moved.device)
        if moved.dtype != support.dtype:
            (moved,) = as_floats(support=moved)
            return measure(moved, order, starts, sizes, self._labels)
        centers, w1, w2, winf = (getattr(self, name).to(moved.device) for name in _LEAVES[:4])
        guard = _version_of(moved)
        return Radii(centers, w1, w2, winf, moved, order, starts, sizes, self._labels, guard)

    def detach(self) -> "Radii":
        """The same values, outside the autograd graph."""
        return replace(self, **{name: getattr(self, name).detach() for name in _LEAVES[:-2]})

    def __getstate__(self) -> tuple[Any, ...]:
        return _flatten(self)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        vars(self).update(vars(_unflatten(*state)))

    def _shots(self) -> int | Tensor:
        """`counts`, as one number where it is one."""
        size = self._support.shape[-2]
        is_traced = torch.compiler.is_compiling() or not isinstance(size, int)
        return self.counts if is_traced or self._starts is not None else size

    def _points(self) -> tuple[Tensor, Tensor | None, Tensor | None, tuple[int, ...]]:
        """The points and their grouping, as the ops take them."""
        points = self._support, self._order, self._starts, self._sizes
        if torch.compiler.is_compiling() or self._guard is None:
            return points
        if isinstance(self._guard, int):
            unchanged = _version_of(self._support) == self._guard
        else:
            now, then = unwrapped(_fingerprint(points)), unwrapped(self._guard)
            unchanged = torch.equal(now, then) or torch.allclose(now, then, 0, 0, equal_nan=True)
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


def measure(
    points: Tensor,
    order: Tensor | None,
    starts: Tensor | None,
    sizes: tuple[int, ...],
    labels: tuple[Any, ...] | None,
    counted: bool = True,
) -> Radii:
    """Measures grouped points. `counted` says whether torch sees every change to their memory."""
    if points.requires_grad and not torch.is_grad_enabled():
        points = points.detach()
    outputs = _op.try_fast(points, None, None) if order is None else None
    centers, w1, w2, winf = outputs = outputs or _op(points, order, starts, sizes)
    guard: _Guard = _version_of(points)
    if points.is_cpu and (guard is None or not counted):
        by_kernel = None if may_be_transformed() else outputs
        guard = _fingerprint((points, order, starts, sizes), by_kernel)
    return Radii(centers, w1, w2, winf, points, order, starts, sizes, labels, guard)


def radii(support: TensorLike, labels: Any = None) -> Radii:
    """The Wasserstein radius of each class around its mean, which measures its spread.

    Each radius is the Wasserstein distance from a point mass at the mean to the class's points. The
    result also refers to the points themselves, which `bound` and `stability` read.

    Args:
        support: `[..., N, K, D]`, with K points of width D in each of N classes, or `[..., M, D]`
            with `labels`. Leading dimensions are episodes.
        labels: `M` labels that the episodes share. Classes may differ in size.

    Returns:
        A `Radii`, with classes in `numpy.unique(labels)` order.

    Example:
        >>> import wfsl_ext
        >>> wfsl_ext.radii([[[0.0, 0.0], [6.0, 8.0]], [[1.0, 0.0], [3.0, 0.0]]]).w2.tolist()
        [5.0, 1.0]
    """
    (points,) = as_floats(support=support)
    counted = isinstance(support, (Tensor, list, tuple))  # Any other may share its memory.
    if labels is None:
        return measure(points, None, None, (), None, counted)
    classes, order, starts, sizes = group(labels, points)
    return measure(points, order, starts, sizes, tuple(classes.tolist()), counted)
