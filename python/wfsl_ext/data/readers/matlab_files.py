"""MATLAB's files: versions 5 to 7 through SciPy, and 7.3 as HDF5."""

import math
import zlib
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.data.readers.arrays import label_keys
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.stored import Keyed, Stored, library_errors

_HEADER_BYTES, _COMPRESSED = 128, 15


def _check_size(file: IO[bytes], choices: Choices) -> None:
    """SciPy unpacks a variable to its end, and a cell array declares no size."""
    order: Any = "little" if file.read(_HEADER_BYTES).endswith(b"IM") else "big"
    size = 0
    while tag := file.read(8):
        kind, length = (int.from_bytes(half, order) for half in (tag[:4], tag[4:]))
        end, stream = file.tell() + length, zlib.decompressobj()
        # zlib expands 1,032 times at the most.
        while kind == _COMPRESSED and (packed := file.read(min(4096, end - file.tell()))):
            size += len(stream.decompress(packed))
            choices.limits.check_unpacked(size, "the start of the file")
        file.seek(end)


def _variable(file: IO[bytes], name: str, shape: tuple[int, ...], kind: str) -> Stored:
    from scipy import io, sparse

    def fetch() -> NDArray[Any]:
        array = io.loadmat(file, variable_names=[name])[name]
        if sparse.issparse(array):
            array = array.tocsc()
            array.check_format()
            return array.toarray()
        return np.char.rstrip(array) if kind == "char" else array  # Its rows are padded alike.

    return Stored(shape, 4 if kind == "single" else 8, fetch)


def open_matlab(file: IO[bytes], choices: Choices) -> Keyed:
    from scipy import io

    with library_errors():
        _check_size(file, choices)
        keyed: Keyed = {found[0]: partial(_variable, file, *found) for found in io.whosmat(file)}
    return with_points_in_rows(keyed, choices, is_hdf5=False)


def _flat(stored: Stored) -> NDArray[Any]:
    """MATLAB keeps even class numbers as doubles."""
    values = stored.fetch().ravel()
    is_whole = values.dtype.kind == "f" and np.all(
        (abs(values) < 2**53) & (values == values.round())
    )
    return values.astype(np.int64) if is_whole else values


def with_points_in_rows(keyed: Keyed, choices: Choices, is_hdf5: bool) -> Keyed:
    """MATLAB's users keep points in rows or in columns, and the number of labels tells which."""
    labels = [key for key in label_keys(keyed, choices) if key in keyed]
    shape = keyed[labels[0]]().shape if len(labels) == 1 and not choices.label_file else ()
    count = math.prod(shape) if shape else None

    def turned(key: str) -> Stored:
        stored = keyed[key]()
        if key in labels and max(stored.shape, default=0) == count:
            return Stored((math.prod(shape),), stored.itemsize, partial(_flat, stored))
        # HDF5 holds each matrix transposed.
        is_turned = is_hdf5 and not choices.label_file and shape != (count, 1)
        if len(stored.shape) == 2 and stored.shape.count(count or -1) == 1:
            is_turned = stored.shape[1] == count
        if len(stored.shape) != 2 or not is_turned:
            return stored
        return Stored(stored.shape[::-1], stored.itemsize, lambda: stored.fetch().T)

    return {key: partial(turned, key) for key in keyed}
