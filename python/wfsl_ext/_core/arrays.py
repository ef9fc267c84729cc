"""The one conversion from whatever holds numbers to a NumPy array or a tensor.

It imports no library but torch and NumPy. An object of another library is known by its attributes.
"""

import contextlib
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext.errors import InputError

Array = NDArray[Any] | Tensor

_NUMBER_KINDS = "fiub"
# A small sparse matrix can stand for more than any memory holds.
_LARGEST_DENSE_GB = 4


def as_array(name: str, value: Any) -> Array:
    """A dense array, in which a missing value is NaN. Values that are not numbers stay as they are.

    Tensors, and sequences of them, give a tensor that keeps their gradients.
    """
    if isinstance(value, Tensor):
        return _from_tensor(name, value)
    if type(value) is np.ndarray:
        array = value
    elif isinstance(value, (list, tuple)):
        return _from_sequence(name, value)
    elif has_arrow_nulls(value):
        return _from_sequence(name, value.to_pylist())
    elif _is_sparse(value):
        _require_room(name, value.shape, value.dtype.itemsize)
        return value.toarray()
    elif hasattr(value, "columns"):
        return _from_frame(name, value)
    elif isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        data = value.data if value.dtype.kind in _NUMBER_KINDS else value.data.astype(object)
        array = np.where(value.mask, np.nan, data)
    else:
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    return _from_objects(name, array) if array.dtype.kind == "O" and array.ndim else array


def as_tensor(name: str, value: Any) -> Tensor:
    """As `as_array`, but only for numbers. It shares the memory of `value` where it can."""
    array = as_array(name, value)
    return array if isinstance(array, Tensor) else _shared_with_torch(name, array)


def on_host(array: Array) -> NDArray[Any]:
    if not isinstance(array, Tensor):
        return array
    try:
        return (array.float() if array.dtype == torch.bfloat16 else array).numpy(force=True)
    except RuntimeError:  # Within `torch.func.grad` no tensor shows its memory.
        return np.array(array.tolist())


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def is_missing(cell: Any) -> bool:
    """None, a NaN, a NaT, pandas' NA or a masked value."""
    if cell is None or cell is np.ma.masked or type(cell).__name__ == "NAType":
        return True
    return not hasattr(cell, "__len__") and bool(cell != cell)


def has_arrow_nulls(value: Any) -> bool:
    """Such an array must not go to NumPy, where a dictionary's nulls take one of its values."""
    return hasattr(value, "to_pylist") and bool(getattr(value, "null_count", 0))


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "toarray") and hasattr(value, "nnz")


def _is_array(cell: Any) -> bool:
    return isinstance(cell, (list, tuple, np.ndarray, Tensor)) or bool(getattr(cell, "shape", ()))


def _require_room(name: str, shape: Sequence[int], itemsize: int) -> None:
    if (size := math.prod(map(int, shape)) * itemsize / 1e9) > _LARGEST_DENSE_GB:
        raise InputError(
            f"{name} is sparse, with shape {list(shape)}, and would take {size:,.1f} GB when "
            f"dense, over the limit of {_LARGEST_DENSE_GB} GB; reduce its width, as with a "
            "truncated SVD, or make it dense yourself if memory allows"
        )


def _from_tensor(name: str, tensor: Tensor) -> Tensor:
    if is_dense(tensor):
        return tensor
    if tensor.is_nested or tensor.dim() != 2:
        raise TypeError(f"{name} must be a dense tensor or a sparse matrix, and not a nested one")
    _require_room(name, tensor.shape, tensor.dtype.itemsize)
    return tensor.to_dense()


def _from_sequence(name: str, values: Sequence[Any]) -> Array:
    first: Any = values
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    if _is_array(first) and values:  # NumPy would drop gradients and masks.
        return _from_rows(name, values)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):  # The slow way finds the row that differs.
        return _from_rows(name, values)
    return as_array(name, array)


def _from_rows(name: str, rows: Sequence[Any]) -> Array:
    if any(map(_is_array, rows)):
        for position, row in enumerate(rows):
            if not _is_array(row) and is_missing(row):
                raise InputError(f"{name} has no value at row {position}")
    if all(_is_sparse(row) and math.prod(row.shape[:-1]) == 1 for row in rows):
        # The rows of a sparse matrix are themselves matrices.
        _require_room(name, (len(rows), rows[0].shape[-1]), rows[0].dtype.itemsize)
        rows = [as_array(name, row).ravel() for row in rows]
    parts = [as_array(name, row) for row in rows]
    for position, part in enumerate(parts):
        if part.shape != parts[0].shape:
            raise InputError(
                f"{name} is not a rectangular array of numbers: row {position} has shape "
                f"{list(part.shape)}, but row 0 has {list(parts[0].shape)}"
            )
    devices = {str(part.device) for part in parts if isinstance(part, Tensor)}
    if not devices:
        return np.array(parts)
    if len(devices) > 1:
        raise InputError(f"{name} has rows on several devices: {', '.join(sorted(devices))}")
    (device,) = devices
    return torch.stack([as_tensor(name, part).to(device) for part in parts])


def _from_objects(name: str, array: NDArray[np.object_]) -> Array:
    cells = array.ravel().tolist()
    if set(map(type, cells)) == {float}:
        return array.astype(float)
    if any(map(_is_array, cells)):
        stacked = _from_rows(name, cells)
        return stacked.reshape(*array.shape, *stacked.shape[1:])
    filled = [math.nan if is_missing(cell) else cell for cell in cells]
    # Decimals, fractions and very large integers have no type of their own in NumPy.
    if all(hasattr(cell, "__float__") and not isinstance(cell, (str, bytes)) for cell in filled):
        with contextlib.suppress(OverflowError):
            numbers = np.array(filled)
            numbers = numbers.astype(float) if numbers.dtype == object else numbers
            return numbers.reshape(array.shape)
    return np.fromiter(filled, object, len(filled)).reshape(array.shape)


def _from_frame(name: str, frame: Any) -> Array:
    """Column by column, since pandas would box each value of a nullable or mixed frame."""
    if hasattr(frame, "iloc"):
        types = set(frame.dtypes)
        if len(types) == 1 and all(isinstance(t, np.dtype) and t.kind != "O" for t in types):
            return np.asarray(frame)
        if any(hasattr(dtype, "fill_value") for dtype in types):
            _require_room(name, frame.shape, np.dtype(float).itemsize)
        labelled = list(frame.items())
    else:
        labels = frame.column_names if hasattr(frame, "column_names") else frame.columns
        labelled = [(label, frame[label]) for label in labels]
    columns = []
    for label, values in labelled:
        place = f"column {label!r} of {name}"
        column = as_array(place, values)
        if column.ndim > 1:
            if len(labelled) == 1:
                return column
            raise InputError(f"{place} holds vectors, so pass that column alone")
        column = on_host(column)
        if column.dtype.kind in "mM":
            raise TypeError(f"{place} must hold real numbers, got {column.dtype}")
        columns.append(column.astype(object) if column.dtype.kind in "US" else column)
    return np.stack(columns).T if columns else np.empty((len(frame), 0))


def _described(array: NDArray[Any]) -> str:
    if array.ndim == 0:
        return type(array.item()).__name__
    for place, cell in np.ndenumerate(array) if array.dtype.kind == "O" else ():
        if not hasattr(cell, "__float__"):
            return f"{cell!r:.40} at {list(place)}"
    return f"an array of {array.dtype}"


def _shared_with_torch(name: str, array: NDArray[Any]) -> Tensor:
    if array.dtype.kind not in _NUMBER_KINDS:
        raise TypeError(f"{name} must hold real numbers, got {_described(array)}")
    if array.dtype.itemsize > 8:
        array = array.astype(np.float64)
    steps_fit = all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    if not (steps_fit and array.flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # Only read.
        return torch.from_numpy(array)
