"""Reads an HDF5 dataset, whose shape does not tell how much memory libhdf5 will take."""

import contextlib
import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.data.damage import damaged
from wfsl_ext.data.limits import Limits, unpacked_bytes
from wfsl_ext.data.readers.packed import inflated
from wfsl_ext.errors import InputError

_CHUNKS_AT_ONCE = 1024  # libhdf5 takes 4 kB for each chunk of a read, however small.
_BYTES_AT_ONCE = 2**22
_FEWEST_STRINGS, _MOST_STRINGS = 16, 1024
_GZIP_RATIO = 1032  # The most that it can reach.


def _tiles(shape: Sequence[int], unit: Sequence[int], most: int) -> Iterator[tuple[slice, ...]]:
    """Blocks that cover the shape, each of at most `most` whole units."""
    axes: list[list[slice]] = []
    for size, length in zip(reversed(shape), reversed(unit), strict=True):
        units = max(1, min(most, -(-size // length)))
        most, step = most // units, units * length
        axes.insert(0, [slice(start, start + step) for start in range(0, size, step)])
    return itertools.product(*axes)


def _check_gzip(dataset: Any, limits: Limits) -> None:
    """libhdf5 unpacks a chunk to its end, even past the size that the dataset gives it."""
    # A string is stored as 16 bytes that point to it.
    room = math.prod(dataset.chunks) * max(dataset.dtype.itemsize, 16) + 1024

    def check(chunk: Any) -> None:
        if chunk.size * _GZIP_RATIO <= unpacked_bytes(limits):
            return
        packed = dataset.id.read_direct_chunk(chunk.chunk_offset)[1]
        with contextlib.suppress(zlib.error):  # libhdf5 knows if this chunk was left unpacked.
            if len(inflated(packed, room)) > room:
                raise InputError(damaged("a chunk holds more than its shape allows"))

    # Builds on an old libhdf5 cannot list the chunks.
    if dataset.compression == "gzip" and hasattr(dataset.id, "chunk_iter"):
        dataset.id.chunk_iter(check)


def _strings(dataset: Any, name: str, limits: Limits) -> NDArray[Any]:
    """Every entry may point to one string as long as the file, so few are read at once."""
    fitting = unpacked_bytes(limits) / (2 * dataset.file.id.get_filesize())
    most = int(min(max(fitting, _FEWEST_STRINGS), _MOST_STRINGS))
    array, taken = np.empty(dataset.shape, object), 0
    for tile in _tiles(dataset.shape, [1] * dataset.ndim, most):
        array[tile] = piece = dataset[tile]
        taken += sum(map(len, piece.flat)) + 48 * piece.size
        limits.check_unpacked(taken, name)
    return array


def read_dataset(dataset: Any, name: str, limits: Limits) -> NDArray[Any]:
    if dataset.chunks:
        chunk_bytes = math.prod(dataset.chunks) * dataset.dtype.itemsize
        if dataset.id.get_create_plist().get_nfilters():  # Then each is unpacked whole.
            limits.check_unpacked(chunk_bytes, f"one chunk of {name}")
            _check_gzip(dataset, limits)
    if dataset.dtype.hasobject and dataset.ndim:
        return _strings(dataset, name, limits)
    if not dataset.chunks:
        return np.asarray(dataset[()])
    array = np.empty(dataset.shape, dataset.dtype)
    most = min(max(_BYTES_AT_ONCE // chunk_bytes, 1), _CHUNKS_AT_ONCE)
    for tile in _tiles(dataset.shape, dataset.chunks, most):
        array[tile] = dataset[tile]
    return array
