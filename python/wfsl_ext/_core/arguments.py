"""Turns what users pass into tensors and numbers, or says which argument is wrong."""

import math
import numbers
import operator
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext.errors import InputError

TensorLike = Tensor | ArrayLike

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_LARGEST_COUNT = 2**31 - 1


def _from_host(name: str, value: Any, hint: torch.dtype | None = None) -> Tensor:
    if torch.compiler.is_compiling():
        return torch.as_tensor(value, dtype=hint)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        found = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise TypeError(f"{name} must hold real numbers, got {found}")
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


def _is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def _as_tensor(name: str, value: Any, device: torch.device) -> Tensor:
    if not isinstance(value, Tensor):
        return _from_host(name, value).to(device)
    if not _is_dense(value):
        raise TypeError(f"{name} must be a dense tensor, not a sparse or nested one")
    if value.device != device:
        raise InputError(f"{name} is on {value.device}, but the other tensors are on {device}")
    return value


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
        if not (type(value) is Tensor and value.dtype in _FLOATS and _is_dense(value)):
            break
        device = device or value.device
        if value.device != device:
            break
    else:
        return given

    devices = [value.device for value in given if isinstance(value, Tensor)]
    device = devices[0] if devices else torch.device("cpu")
    lists = {name: value for name, value in values.items() if isinstance(value, (list, tuple))}
    tensors = {
        name: _promoted(name, _as_tensor(name, value, device))
        for name, value in values.items()
        if name not in lists
    }
    dtype = result_dtype(*tensors.values()) if tensors else torch.float64
    for name, value in lists.items():
        tensors[name] = _from_host(name, value, torch.float64).to(device, dtype)
    return [tensors[name] for name in values]


def as_indices(name: str, value: Any, device: torch.device) -> Tensor:
    tensor = _as_tensor(name, value, device)
    if tensor.dtype == torch.int64:
        return tensor
    is_integer = not (tensor.is_floating_point() or tensor.is_complex())
    if tensor.numel() > 0 and (not is_integer or tensor.dtype == torch.bool):
        raise TypeError(f"{name} must hold integers, got {tensor.dtype}")
    return tensor.long()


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
