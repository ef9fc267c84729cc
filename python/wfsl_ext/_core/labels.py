"""The one conversion of labels, and the grouping of rows by them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arrays import as_array, has_arrow_nulls, is_missing, on_host
from wfsl_ext._core.listing import first_few
from wfsl_ext.errors import InputError


class Grouping(NamedTuple):
    classes: NDArray[Any]  # [N] The distinct labels, in `numpy.unique` order.
    order: Tensor  # [M] The rows, class by class.
    starts: Tensor  # [N + 1] Where each class starts in `order`.
    sizes: tuple[int, ...]

    def require_points(self, needed: int, purpose: str, advice: str = "") -> None:
        """Names the classes with fewer than `needed` points."""
        if min(self.sizes) >= needed:
            return
        pairs = zip(self.classes.tolist(), self.sizes, strict=True)
        small = [f"class {label!r} has {size}" for label, size in pairs if size < needed]
        raise InputError(
            f"each class needs {needed} points ({purpose}), but {first_few(small, len(small))}"
            + advice
        )


def label_array(labels: Any, name: str = "labels") -> NDArray[Any]:
    """The labels in any shape, and not yet checked. None of them is changed to suit another."""
    if has_arrow_nulls(labels):
        labels = labels.to_pylist()
    is_list = isinstance(labels, Sequence) and not isinstance(labels, (str, bytes))
    if isinstance(labels, Tensor) or (is_list and labels and isinstance(labels[0], Tensor)):
        return on_host(as_array(name, labels))
    if isinstance(labels, np.ma.MaskedArray) and np.ma.is_masked(labels):
        return np.where(labels.mask, np.array(None), labels.data.astype(object))
    if is_list and len(set(map(type, labels))) > 1 and any(map(is_missing, labels)):
        return np.fromiter(labels, object, len(labels))
    try:
        array = np.asarray(labels)
    except ValueError:
        raise InputError(f"{name} must be a flat sequence, one label for each point") from None
    if is_list and array.ndim == 1:
        # NumPy would turn 1 into "1", and round integers that no one integer type holds.
        is_mixed = array.dtype.kind == "U" and not all(isinstance(each, str) for each in labels)
        is_rounded = array.dtype.kind == "f" and set(map(type, labels)) == {int}
        if is_mixed or is_rounded:
            return np.array(labels, dtype=object)
    if array.dtype.kind == "O" and array.size and isinstance(array.flat[0], Tensor):
        return on_host(as_array(name, array))
    return array.astype(object) if array.dtype.kind == "T" else array


def _unboxed(array: NDArray[np.object_]) -> NDArray[Any]:
    """Numbers in a type of their own, if one holds them all exactly. pandas often boxes them."""
    cells = array.tolist()
    if cells and all(isinstance(cell, (int, float, np.number, np.bool_)) for cell in cells):
        numbers = np.array(cells)
        if numbers.tolist() == cells and (numbers.dtype.kind != "f" or int not in map(type, cells)):
            return numbers
    return array


def _refuse_mixed_text(array: NDArray[np.object_], name: str) -> None:
    is_text = [isinstance(label, str) for label in array]
    if any(is_text) and not all(is_text):
        row = is_text.index(False)
        raise InputError(
            f"{name} mixes text with {array[row]!r}, at row {row}; the labels must be of one kind"
        )


def as_labels(labels: Any, name: str = "labels", may_mix: bool = False) -> NDArray[Any]:
    """`[M]` labels, with none missing. Text and numbers may stand together only with `may_mix`."""
    array = label_array(labels, name)
    if array.ndim != 1:
        raise InputError(
            f"{name} must be a flat sequence, one for each point, got shape {list(array.shape)}"
        )
    is_boxed = array.dtype.kind == "O"
    if is_boxed and set(map(type, array)) == {str}:
        return array
    missing = np.flatnonzero(list(map(is_missing, array)) if is_boxed else array != array)
    if missing.size:
        raise InputError(f"{name} has no value at row {missing[0]}")
    if is_boxed and not may_mix:
        _refuse_mixed_text(array, name)
    return _unboxed(array) if is_boxed else array


def group(
    labels: Any, points: Tensor, name: str = "support", labels_name: str = "labels"
) -> Grouping:
    """Groups the rows of `[..., M, D]` points. Errors call the two by the names given."""
    array, device = as_labels(labels, labels_name), points.device
    if points.dim() >= 2 and len(array) != points.shape[-2]:
        raise InputError(
            f"{labels_name} has {len(array)} entries, but {name} has {points.shape[-2]} rows"
        )
    try:
        order = np.argsort(array, kind="stable")
    except TypeError as error:
        raise InputError(f"{labels_name} must be of one kind that can be sorted: {error}") from None
    ordered = array[order]
    is_start = np.ones(len(array) + 1, dtype=bool)
    is_start[1:-1] = ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(is_start)
    return Grouping(
        ordered[starts[:-1]],
        torch.from_numpy(order).to(device),
        torch.from_numpy(starts).to(device),
        tuple(np.diff(starts).tolist()),
    )
