"""Checked stand-ins for the names that a pickle of NumPy data calls.

NumPy's own are not safe to allow: `numpy.ndarray((1,), "O", data)` takes a pointer from the file,
and `dtype.__setstate__` believes any flags and sizes.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.data.damage import checked_text
from wfsl_ext.errors import InputError

_PLAIN_TYPE = re.compile(r"[biuf]\d\d?|[SU]\d{1,6}|O[48]?")


class Unfinished:
    """What a pickle first creates and then fills. `value` is the real thing, once it is filled."""

    value: Any = None

    def __setstate__(self, state: Any) -> None:
        raise NotImplementedError


def finished(item: Any) -> Any:
    return item.value if isinstance(item, Unfinished) else item


def _text(value: Any) -> str:
    text = value.decode("latin1") if isinstance(value, bytes) else value
    if not isinstance(text, str):
        raise TypeError(f"expected text, got {type(value).__name__}")
    return text


class PickledDtype(Unfinished):
    def __init__(self, code: Any, align: Any = False, copy: Any = True) -> None:
        code = _text(code)
        if not _PLAIN_TYPE.fullmatch(code):
            raise InputError(f"holds an array of type {code[:20]!r}, not of real numbers or text")
        self.value = np.dtype(object if code.startswith("O") else code)

    def __setstate__(self, state: Any) -> None:
        self.value = self.value.newbyteorder(_text(state[1]))


class PickledArray(Unfinished):
    def __init__(self, array_class: Any, shape: Any, code: Any) -> None:
        """The arguments describe only an empty array; the state holds the real one."""

    def __setstate__(self, state: Any) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.value = _array(data, dtype, shape, "F" if is_fortran else "C")


def _array(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> NDArray[Any]:
    dtype = finished(dtype)
    if not isinstance(dtype, np.dtype) or not all(type(size) is int for size in shape):
        raise TypeError("an array has no type or no shape")
    if dtype.hasobject:
        if not isinstance(data, list) or len(data) != math.prod(shape):
            raise ValueError("an array of objects does not list them")
        return np.fromiter(data, object, len(data)).reshape(shape)
    if not isinstance(data, (bytes, bytearray)):
        data = _text(data).encode("latin1")
    flat = checked_text(np.frombuffer(data, dtype))
    if axes is not None:
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order="F" if _text(order) == "F" else "C")


def _scalar(dtype: Any, data: Any) -> Any:
    return _array(data, dtype, (1,), "C")[0] if len(data) else ""


def _array_class(*arguments: Any) -> None:
    raise InputError("the pickle calls numpy.ndarray directly, which could run code")


_IN_CORE: dict[str, Callable[..., Any]] = {
    "multiarray._reconstruct": PickledArray,
    "multiarray.scalar": _scalar,
    "numeric._frombuffer": _array,
}
NUMPY_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": PickledDtype,
    "numpy.ndarray": _array_class,
    **{f"numpy.{core}.{name}": _IN_CORE[name] for core in ("core", "_core") for name in _IN_CORE},
}
