"""Turns what users pass into tensors and numbers, or says which argument is wrong."""

import math
import numbers
import operator
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from wfsl_ext._core.arrays import as_array, as_tensor, is_dense, is_missing, on_host
from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext.errors import InputError

TensorLike = Tensor | ArrayLike

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_LARGEST_COUNT = 2**31 - 1


def _converted(name: str, value: Any, hint: torch.dtype | None = None) -> Tensor:
    if torch.compiler.is_compiling() and not isinstance(value, Tensor):  # NumPy is not traced.
        if not isinstance(value, (list, tuple)):
            return torch.as_tensor(value)
        if value and isinstance(value[0], Tensor):
            return torch.stack(value)
        return torch.as_tensor(value, dtype=hint)
    return as_tensor(name, value)


def _moved(name: str, value: Any, tensor: Tensor, device: torch.device) -> Tensor:
    """What was given on the host follows the tensors, but no tensor changes its device."""
    if tensor.device == device:
        return tensor
    if _has_a_device(value, tensor):
        raise InputError(f"{name} is on {tensor.device}, but the other tensors are on {device}")
    return tensor.to(device)


def _has_a_device(value: Any, tensor: Tensor) -> bool:
    return isinstance(value, Tensor) or tensor.device.type != "cpu"


def _takes_any_precision(value: Any, tensor: Tensor) -> bool:
    """True for a list, unless it holds tensors that NumPy cannot: those stand for their stack."""
    is_numpy_like = tensor.device.type == "cpu" and tensor.dtype != torch.bfloat16
    return isinstance(value, (list, tuple)) and is_numpy_like


def _promoted(name: str, tensor: Tensor) -> Tensor:
    if tensor.dtype in _FLOATS:
        return tensor
    if tensor.is_complex() or tensor.is_quantized:
        raise TypeError(f"{name} must hold real numbers, got {tensor.dtype}")
    return widen(tensor) if tensor.dtype.itemsize > 2 else tensor.float()


def as_floats(**values: Any) -> list[Tensor]:
    """Floating-point tensors on one device.

    Integers become the narrowest of float32 and float64 that suits their type, as in NumPy. Lists
    take the precision of the other arguments, and alone are float64, as Python's numbers are.
    """
    given = list(values.values())
    device = None
    for value in given:
        if not (type(value) is Tensor and value.dtype in _FLOATS and is_dense(value)):
            break
        device = device or value.device
        if value.device != device:
            break
    else:
        return given

    found = [
        (name, value, _converted(name, value, torch.float64)) for name, value in values.items()
    ]
    devices = [tensor.device for _, value, tensor in found if _has_a_device(value, tensor)]
    device = devices[0] if devices else torch.device("cpu")
    tensors = {
        name: _promoted(name, _moved(name, value, tensor, device))
        for name, value, tensor in found
        if not _takes_any_precision(value, tensor)
    }
    dtype = result_dtype(*tensors.values()) if tensors else torch.float64
    for name, _, tensor in found:
        if name not in tensors:
            tensors[name] = _promoted(name, tensor).to(device, dtype)
    return [tensors[name] for name in values]


def as_indices(name: str, value: Any, device: torch.device) -> Tensor:
    try:
        tensor = _converted(name, value)
    except TypeError:  # In a column of text, a gap is named first, as it is among labels.
        for row, cell in enumerate(value if getattr(value, "ndim", 0) == 1 else ()):
            if is_missing(cell):
                raise InputError(f"{name} has no value at row {row}") from None
        raise
    if tensor.is_floating_point() and not isinstance(value, Tensor) and tensor.isnan().any():
        *_, row = torch.atleast_1d(tensor).isnan().nonzero()[0].tolist()
        raise InputError(f"{name} has no value at row {row}")
    tensor = _moved(name, value, tensor, device)
    if tensor.dtype == torch.int64:
        return tensor
    is_integer = not (tensor.is_floating_point() or tensor.is_complex())
    if tensor.numel() > 0 and (not is_integer or tensor.dtype == torch.bool):
        raise TypeError(f"{name} must hold integers, got {tensor.dtype}")
    return tensor.long()


def as_mask(name: str, value: Any, rows: int) -> NDArray[np.bool_]:
    """One flag for each row. None sets none of them."""
    mask = np.zeros(rows, dtype=bool) if value is None else on_host(as_array(name, value))
    if mask.dtype != bool or mask.shape != (rows,):
        raise InputError(
            f"{name} must be True or False for each of the {rows:,} rows, got {mask.dtype} of "
            f"shape {list(mask.shape)}"
        )
    return mask.copy()


def as_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    try:
        return value if isinstance(value, int) else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None


def as_real(name: str, value: Any) -> float:
    if isinstance(value, float):  # Also what torch.compile can trace.
        return float(value)
    number = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be one number, got {value!r}")
    return float(number)


def as_seed(value: Any) -> int:
    """Any integer, as the signed 64 bits that an op takes."""
    return (as_integer("seed", value) + 2**63) % 2**64 - 2**63


def as_count(name: str, value: Any, least: int = 1) -> int:
    count = as_integer(name, value)
    if count < least:
        raise InputError(f"{name} must be at least {least}, got {count}")
    if count > _LARGEST_COUNT:
        raise InputError(f"{name} must be below 2^31, got {count}")
    return count


def as_shots(shots: Any, protos: Tensor) -> Tensor | None:
    """One count for each class, from a single count or from several."""
    if shots is None:
        return None
    classes = protos.shape[-2:-1]
    if isinstance(shots, (int, float, str)):
        return protos.new_full(classes, as_count("shots", shots), dtype=torch.int64)
    counts = as_indices("shots", shots, protos.device)
    return counts.expand(classes) if counts.dim() == 0 else counts


def as_positive(name: str, value: Any) -> float:
    number = as_real(name, value)
    if not 0 < number < math.inf:
        raise InputError(f"{name} must be a finite number above 0, got {value!r}")
    return number


def as_fraction(name: str, value: Any) -> float:
    fraction = as_real(name, value)
    if not 0 <= fraction <= 1:
        raise InputError(f"{name} must be a fraction from 0 to 1, got {value!r}")
    return fraction


def as_share(name: str, value: Any) -> float:
    """A fraction that is neither 0 nor 1."""
    share = as_real(name, value)
    if not 0 < share < 1:
        raise InputError(f"{name} must be above 0 and below 1, got {value!r}")
    return share


def finite_magnitude(name: str, points: Tensor) -> float:
    """The largest absolute value in `[..., D]` points. Names the first row that is not finite."""
    if points.numel() == 0:
        return 0.0
    # The extremes show any NaN or infinity, with no array the size of the points.
    low, high = points.amin().item(), points.amax().item()
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = torch.isfinite(points.amin(-1)) & torch.isfinite(points.amax(-1))
        *leading, row = (~finite).nonzero()[0].tolist()
        place = f"{name}{leading}" if leading else name
        raise InputError(f"{place} has a NaN or an infinity in row {row}")
    return max(-low, high)


def as_ground_cost(ground_cost: object) -> str:
    if not isinstance(ground_cost, str) or ground_cost not in ("manhattan", "euclidean"):
        raise InputError(f"ground_cost must be 'manhattan' or 'euclidean', got {ground_cost!r}")
    return ground_cost
