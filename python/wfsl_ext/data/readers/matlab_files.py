"""MATLAB's files: versions 5 to 7 through SciPy."""

import math
import struct
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.data.damage import damaged, library_errors
from wfsl_ext.data.limits import Limits, unpacked_bytes
from wfsl_ext.data.readers.arrays import usual_keys
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import LABEL_KEYS, quote
from wfsl_ext.data.readers.packed import inflated
from wfsl_ext.data.readers.stored import Keyed, Stored
from wfsl_ext.errors import InputError

_HEADER_BYTES = 128
# The format's codes for the types of its elements, and for the classes of its arrays.
_PLAIN_TYPES, _MATRIX, _COMPRESSED = {*range(1, 8), 9, 12, 13, 16, 17, 18}, 14, 15
_CELL, _CHAR, _SPARSE, _LAST_NUMERIC, _IS_COMPLEX = 1, 4, 5, 15, 0x800


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """The type and the content of each."""
    while data:
        kind, size = struct.unpack_from(f"{order}II", data)
        start, size, kind = (4, kind >> 16, kind & 0xFFFF) if kind >> 16 else (8, size, kind)
        if start + size > len(data):
            raise InputError(damaged("an array ends before its data does"))
        yield kind, data[start : start + size]
        data = data[start + size + (0 if kind == _COMPRESSED else -(start + size) % 8) :]


def _checked_count(array: memoryview, order: str) -> int:
    """How many values it claims. SciPy crashes on a part that is missing or of an unknown type."""
    (_, marks), (_, shape), _, *parts = _elements(array, order)
    flags, _ = struct.unpack(f"{order}II", marks)
    kind, count = flags & 0xFF, math.prod(np.frombuffer(shape, f"{order}u4").tolist())
    if kind == _CELL and len(parts) == count:
        return count + sum(_checked_count(part, order) for _, part in parts if part)
    needed = (3 if kind == _SPARSE else 1) + bool(flags & _IS_COMPLEX)
    is_whole = len(parts) == needed and _PLAIN_TYPES.issuperset(code for code, _ in parts)
    if not (_CHAR <= kind <= _LAST_NUMERIC and is_whole and len(shape) >= 8):
        raise InputError("holds an array that is damaged, or is not of numbers, text or cells")
    return count


def _variable(data: bytes, index: int, found: Any, limits: Limits) -> Stored:
    from scipy import io, sparse

    name, shape, kind = found
    order = "<" if data.startswith(b"IM", _HEADER_BYTES - 2) else ">"

    def fetch() -> NDArray[Any]:
        code, content = list(_elements(memoryview(data)[_HEADER_BYTES:], order))[index]
        if code == _COMPRESSED:
            element = inflated(content, unpacked_bytes(limits))
            limits.check_unpacked(len(element), "the start of an array")
            _, content = next(_elements(memoryview(element), order))
        limits.check_unpacked(4 * _checked_count(content, order), quote(name))
        tag = struct.pack(f"{order}II", _MATRIX, len(content))
        array = io.loadmat(BytesIO(data[:_HEADER_BYTES] + tag + content))[name]
        if sparse.issparse(array):
            array = array.tocsc()
            array.check_format()
            return array.toarray()
        return np.char.rstrip(array) if kind == "char" else array  # Its rows are padded alike.

    return Stored(shape, 4 if kind == "single" else 8, fetch)


def open_matlab(file: IO[bytes], choices: Choices) -> Keyed:
    from scipy import io

    with library_errors():
        data = file.read()
        variables = enumerate(io.whosmat(BytesIO(data)))
    keyed: Keyed = {v[0]: partial(_variable, data, i, v, choices.limits) for i, v in variables}
    return with_points_in_rows(keyed, choices)


def _flat(stored: Stored) -> NDArray[Any]:
    """MATLAB keeps even class numbers as doubles."""
    values = stored.fetch().ravel()
    is_whole = values.dtype.kind == "f" and np.all(
        (abs(values) < 2**53) & (values == values.round())
    )
    return values.astype(np.int64) if is_whole else values


def with_points_in_rows(keyed: Keyed, choices: Choices) -> Keyed:
    """MATLAB's users keep points in rows or in columns, and the number of labels tells which."""
    labels = [choices.labels_key] if choices.labels_key in keyed else usual_keys(keyed, LABEL_KEYS)
    given: Any = choices.apart.labels if choices.apart else len(labels) == 1 and keyed[labels[0]]()
    count = math.prod(getattr(given, "shape", [-1]))

    def turned(key: str) -> Stored:
        stored = keyed[key]()
        if key in labels and max(stored.shape, default=0) == count:
            return Stored((count,), stored.itemsize, partial(_flat, stored))
        is_turned = len(stored.shape) == 2 and stored.shape[0] != stored.shape[1] == count
        return stored.turned() if is_turned else stored

    return {key: partial(turned, key) for key in keyed}
