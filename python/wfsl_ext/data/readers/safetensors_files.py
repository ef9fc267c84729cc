"""safetensors."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from wfsl_ext.data.damage import library_errors
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.objects import stored_object, tensor_values
from wfsl_ext.data.readers.stored import Keyed, Stored

_VALUES_AT_ONCE = 2**23


def _fetch(path: str, key: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """A copy, which outlives the file. Mapping it a piece at a time keeps one copy in memory."""

    def piece(rows: slice | None) -> NDArray[Any]:
        with safe_open(path, "pt") as file:  # NumPy has no bfloat16.
            return tensor_values(file.get_slice(key)[rows] if rows else file.get_tensor(key))

    if math.prod(shape) <= _VALUES_AT_ONCE:
        return piece(None).copy()
    array = np.empty(shape, piece(slice(0, 1)).dtype)
    step = max(1, _VALUES_AT_ONCE // math.prod(shape[1:]))
    for start in range(0, len(array), step):
        rows = slice(start, min(start + step, len(array)))
        array[rows] = piece(rows)
    return array


def _stored(path: str, key: str) -> Stored:
    with library_errors(), safe_open(path, "pt") as file:
        tensor = file.get_slice(key)
        shape, itemsize = tuple(tensor.get_shape()), 8 if "64" in tensor.get_dtype() else 4
    return Stored(shape, itemsize, partial(_fetch, path, key, shape))


def open_safetensors(path: str | bytes, choices: Choices) -> Keyed:
    if isinstance(path, bytes):  # The file's content, where it has no path.
        from safetensors.torch import load

        with library_errors():
            tensors = load(path)
        return {k: partial(stored_object, t, repr(k), choices.limits) for k, t in tensors.items()}
    with library_errors(), safe_open(path, "pt") as file:
        keys = file.keys()
    return {key: partial(_stored, path, key) for key in keys}
