"""HDF5, which MATLAB also writes from version 7.3."""

import contextlib
import io
import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from wfsl_ext.data.damage import damaged, library_errors
from wfsl_ext.data.limits import LONGEST_LABEL, unpacked_bytes
from wfsl_ext.data.readers.arrays import usual_keys
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import EMBEDDING_KEYS, LABEL_KEYS, quote
from wfsl_ext.data.readers.packed import inflated
from wfsl_ext.data.readers.stored import Keyed, Stored
from wfsl_ext.errors import InputError

_CACHE_BYTES = 2**25  # Strings are read a few at a time, and their chunk should be unpacked once.
_MOST_STEPS = 1000  # Links can run in a circle.
_MOST_AT_ONCE = 1024  # libhdf5 takes 4 kB for each chunk of a read, however small.
_FEWEST_STRINGS = 16
_GZIP_RATIO = 1032  # The most that it can reach.


class _CheckedFile(io.BufferedReader):
    """Checks each heap of strings as it is read: libhdf5 loops for ever on an entry of size 0."""

    length_bytes = 8

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        if self.read(5) == b"GCOL\1":
            self._check_heap(start)
        self.seek(start)
        return super().readinto(buffer)

    def _check_heap(self, start: int) -> None:
        def entry(place: int) -> tuple[bool, int]:
            self.seek(place)
            header = self.read(8 + self.length_bytes)
            return any(header[:2]), int.from_bytes(header[8:], "little")

        place, end = start + 16, start + entry(start)[1]
        while place + 16 <= end:
            is_used, size = entry(place)
            step = 16 + (size + 7) // 8 * 8 if is_used else size
            if not 0 < step <= end - place:
                raise InputError(damaged("its store of strings is broken"))
            place += step


def _tiles(shape: Sequence[int], unit: Sequence[int], most: int) -> Iterator[tuple[slice, ...]]:
    """Blocks that cover the shape, each of at most `most` whole units."""
    axes: list[list[slice]] = []
    for size, length in zip(reversed(shape), reversed(unit), strict=True):
        units = max(1, min(most, -(-size // length)))
        most, step = most // units, units * length
        axes.insert(0, [slice(start, start + step) for start in range(0, size, step)])
    return itertools.product(*axes)


def _check_gzip(dataset: Any, most_bytes: float, chunk: Any) -> None:
    """libhdf5 unpacks a chunk to its end, even past the size that the dataset gives it."""
    if chunk.size * _GZIP_RATIO > most_bytes:
        room = math.prod(dataset.chunks) * max(dataset.dtype.itemsize, 16) + 1024  # 16: a string.
        with contextlib.suppress(zlib.error):  # libhdf5 knows if this chunk was left unpacked.
            if len(inflated(dataset.id.read_direct_chunk(chunk.chunk_offset)[1], room)) > room:
                raise InputError(damaged("a chunk holds more than its shape allows"))


def _fetch(dataset: Any, name: str, choices: Choices) -> NDArray[Any]:
    """In pieces, since a dataset's shape does not tell how much memory libhdf5 will take."""
    limits, array, taken = choices.limits, np.empty(dataset.shape, dataset.dtype), 0
    unit, most = dataset.chunks or [max(size, 1) for size in dataset.shape], _MOST_AT_ONCE
    if dataset.id.get_create_plist().get_nfilters():  # Then each chunk is unpacked whole.
        limits.check_unpacked(math.prod(unit) * dataset.dtype.itemsize, f"one chunk of {name}")
    if dataset.compression == "gzip" and hasattr(dataset.id, "chunk_iter"):  # Not in old builds.
        dataset.id.chunk_iter(partial(_check_gzip, dataset, unpacked_bytes(limits)))
    if dataset.dtype.hasobject:  # Every entry may point to one string as long as the file.
        fitting = unpacked_bytes(limits) / (2 * dataset.file.id.get_filesize())
        unit, most = [1] * dataset.ndim, int(min(max(fitting, _FEWEST_STRINGS), most))
    for tile in _tiles(dataset.shape, unit, most):
        if dataset.dtype.hasobject:
            array[tile] = piece = dataset[tile]
            taken += sum(len(string) + 48 for string in np.ravel(piece))
            limits.check_unpacked(taken, name)
        else:
            dataset.read_direct(array, tile, tile)
    is_written = (
        not dataset.size or dataset.id.get_space_status() == h5py.h5d.SPACE_STATUS_ALLOCATED
    )
    if not is_written and "count" not in dataset.file:  # With a count, it is padding.
        choices.guesses.append(
            f"part of {name} was never written, and is read as its fill value; "
            "was the program that wrote it cut short?"
        )
    return array


def _followed(file: Any, key: str) -> Any:
    """What the key leads to, or None. libhdf5 would follow a link into another file too."""
    item, steps = file, key.split("/")
    for _ in range(_MOST_STEPS):
        if not steps:
            return item
        if (step := steps.pop(0)) in ("", "."):
            continue
        link = item.get(step, getlink=True) if isinstance(item, h5py.Group) else None
        if link is None or isinstance(link, h5py.ExternalLink):
            break
        if isinstance(link, h5py.SoftLink):
            item, steps = file if link.path.startswith("/") else item, link.path.split("/") + steps
        else:
            item = item[step]
    return None


def _linked_keys(file: Any, keyed: Keyed, choices: Choices) -> Iterator[str]:
    """A second name of a dataset counts only for a role that no first name has."""
    top = dict.fromkeys(map(str, file)) if len(keyed) != 1 else {}
    for chosen, usual in (choices.embeddings_key, EMBEDDING_KEYS), (choices.labels_key, LABEL_KEYS):
        if chosen or not usual_keys(keyed, usual):
            yield from [chosen] if chosen else usual_keys(top, usual)


def _stored(file: Any, key: str | bytes, choices: Choices) -> Stored:
    with library_errors():
        dataset = file[key]  # Only now: each open dataset takes far more than its bytes on disk.
        if dataset.external or dataset.is_virtual:
            raise InputError(f"{quote(key)} points into other files, which are not followed")
        if dataset.shape is None:
            raise InputError(f"{quote(key)} is empty")
        # libhdf5 can crash on reading one whose type is damaged.
        if dataset.dtype.hasobject and not h5py.check_string_dtype(dataset.dtype):
            raise InputError(f"{quote(key)} holds ragged rows or references, or is damaged")
        fetch = partial(_fetch, dataset, quote(key), choices)
        return Stored(dataset.shape, dataset.dtype.itemsize, fetch)


def _variable(file: Any, key: Any, choices: Choices) -> Stored:
    """As MATLAB shows it. It stores the axes in reverse, text as numbers, and cells as links."""

    def cell(link: Any) -> Any:
        if file[link].dtype.hasobject or file[link].size > LONGEST_LABEL:
            raise InputError(f"{quote(key)} has a cell that is no label")
        is_empty = file[link].attrs.get("MATLAB_empty")
        return None if is_empty else _variable(file, link, choices).fetch()

    def texts() -> NDArray[Any]:
        rows = stored.read(quote(key), choices.limits).astype("<u2")
        return np.array([row.tobytes().decode("utf-16-le").rstrip() for row in rows])

    with library_errors():
        dataset, kind = file[key], file[key].attrs.get("MATLAB_class")
        if kind == b"cell" and h5py.check_ref_dtype(dataset.dtype):
            return Stored(dataset.shape[::-1], 8, lambda: np.frompyfunc(cell, 1, 1)(dataset[()].T))
    stored = _stored(file, key, choices).turned()
    return Stored(stored.shape[:1], 4, texts) if kind == b"char" else stored


def open_hdf5(raw: Any, is_matlab: bool, choices: Choices, stack: contextlib.ExitStack) -> Keyed:
    keyed: Keyed = {}

    def add(key: str | bytes, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not str(key).startswith("#refs#/"):
            keyed[str(key)] = partial(_variable if is_matlab else _stored, file, key, choices)

    with library_errors():
        source = stack.enter_context(_CheckedFile(raw))
        file = stack.enter_context(h5py.File(source, "r", rdcc_nbytes=_CACHE_BYTES))
        source.length_bytes = file.id.get_create_plist().get_sizes()[1]
        file.visititems(add)  # It follows no link to another file.
        for key in list(_linked_keys(file, keyed, choices)):
            add(key, _followed(file, key))
    return keyed
