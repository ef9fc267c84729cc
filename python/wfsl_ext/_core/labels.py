"""Groups rows by their labels."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext.errors import InputError


class Grouping(NamedTuple):
    classes: NDArray[Any]  # [N] The distinct labels, in `numpy.unique` order.
    order: Tensor  # [M] The rows, class by class.
    starts: Tensor  # [N + 1] Where each class starts in `order`.
    sizes: tuple[int, ...]


def as_labels(labels: Any) -> NDArray[Any]:
    if isinstance(labels, Tensor):
        labels = labels.detach().cpu()
        labels = labels.float() if labels.dtype == torch.bfloat16 else labels
    try:
        array = np.asarray(labels)
    except ValueError:
        raise InputError("labels must be a flat sequence, one label for each point") from None
    if array.ndim != 1:
        raise InputError(
            f"labels must be a flat sequence, one for each point, got shape {list(array.shape)}"
        )
    # NumPy would turn 1 into "1", and merge the two.
    if array.dtype.kind == "U" and not isinstance(labels, np.ndarray):
        for row, label in enumerate(labels):
            if not isinstance(label, str):
                raise InputError(f"labels mixes text with {label!r}, at row {row}")
    # Likewise it would round integers that no one integer type holds.
    if array.dtype.kind == "f" and len(array) and all(type(label) is int for label in labels):
        array = np.array(labels, dtype=object)
    if array.dtype.kind in "fO":
        missing = np.flatnonzero((array != array) | np.equal(array, np.array(None)))
        if missing.size:
            raise InputError(f"labels has no value at row {missing[0]}")
    return array


def group(labels: Any, points: Tensor, name: str = "support") -> Grouping:
    """Groups the rows of `[..., M, D]` points, which errors call by `name`."""
    array, device = as_labels(labels), points.device
    if points.dim() >= 2 and len(array) != points.shape[-2]:
        raise InputError(f"labels has {len(array)} entries, but {name} has {points.shape[-2]} rows")
    try:
        order = np.argsort(array, kind="stable")
    except TypeError as error:
        raise InputError(f"labels must be of one kind that can be sorted: {error}") from None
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
