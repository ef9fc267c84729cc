"""tieredImageNet, as pickled PNG files or as arrays."""

import math
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from wfsl_ext.data.images.layouts.archives import reading_archive
from wfsl_ext.data.images.layouts.pickled import as_labels, check_pictures, entry
from wfsl_ext.data.images.layouts.source import Listing, Source, Sources, files_by_split
from wfsl_ext.data.images.pictures import Encoded, Pixels
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickles import load_pickle
from wfsl_ext.data.readers.numpy_files import read_header
from wfsl_ext.errors import InputError

_LABEL_KEYS = ("label_specific", "labels")
_IMAGES = "images.npy"


def _labels(path: Path, count: int, limits: Limits) -> list[str]:
    if not zipfile.is_zipfile(path):
        return as_labels(entry(load_pickle(path, limits), path, *_LABEL_KEYS), count, path)
    with reading_archive(path), zipfile.ZipFile(path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        member = entry(members, path, *_LABEL_KEYS)
        limits.check_unpacked(member.file_size, str(path))
        with archive.open(member) as file:
            return as_labels(np.lib.format.read_array(file, allow_pickle=False), count, path)


def _read_pngs(images: Path, labels: Path, limits: Limits) -> Listing:
    files = load_pickle(images, limits)
    if not (isinstance(files, list) and all(isinstance(f, (bytes, np.ndarray)) for f in files)):
        raise InputError(f"{images}: expected a list of encoded pictures")
    pictures = (Encoded(f"{images}: picture {i}", bytes(file)) for i, file in enumerate(files))
    return Listing(_labels(labels, len(files), limits), pictures)


def _array_shape(file: IO[bytes], path: Path) -> tuple[int, ...]:
    shape, by_column, dtype = read_header(file)
    check_pictures(shape, dtype, path)
    if by_column:
        raise InputError(f"{path}: the pictures are in Fortran order; save them in C order")
    return shape


def _stream(path: Path) -> Iterator[Pixels]:
    """One picture at a time, since the training images may not fit in memory."""
    with reading_archive(path), zipfile.ZipFile(path) as archive, archive.open(_IMAGES) as file:
        count, *shape = _array_shape(file, path)
        for _ in range(count):
            blue_first = np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)
            yield blue_first[..., ::-1]


def _read_arrays(images: Path, labels: Path, limits: Limits) -> Listing:
    limits.check_file(images)
    with reading_archive(images), zipfile.ZipFile(images) as archive:
        member = entry({info.filename: info for info in archive.infolist()}, images, _IMAGES)
        with archive.open(member) as file:
            shape = _array_shape(file, images)
    limits.check_unpacked(math.prod(shape), str(images))
    return Listing(_labels(labels, shape[0], limits), _stream(images))


def _find(
    root: Path, layout: str, pattern: str, read: Callable[[Path, Path, Limits], Listing]
) -> Sources:
    prefixes = ("", "tiered-imagenet-")
    labels = files_by_split(
        root, *(f"{p}{{}}_labels.{s}" for p in prefixes for s in ("pkl", "npz"))
    )
    sources = {}
    for split, images in files_by_split(root, *(p + pattern for p in prefixes)).items():
        if split in labels or layout == "npz":  # An npz may hold its own labels.
            files = images, labels.get(split, images)
            sources[split] = Source(layout, files, partial(read, *files), numbered=True)
    return sources


def ren(root: Path) -> Sources:
    return _find(root, "Ren", "{}_images_png.pkl", _read_pngs)


def npz(root: Path) -> Sources:
    return _find(root, "npz", "{}_images.npz", _read_arrays)
