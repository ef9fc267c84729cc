"""The layouts in which each split has a file of its own, or one of pictures and one of labels."""

import contextlib
import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from wfsl_ext.data.images.layouts.contents import (
    as_array,
    as_labels,
    as_pictures,
    check_pictures,
    entry,
    text,
    unpickled,
    unzipped,
)
from wfsl_ext.data.images.layouts.source import Listing, Source, Sources, files_by_split
from wfsl_ext.data.images.pictures import Encoded, Pixels
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.readers.numpy_files import read_header
from wfsl_ext.errors import InputError

_LABEL_KEYS = ("label_specific", "labels")


@dataclass(frozen=True)
class SplitFiles:
    name: str
    read: Callable[..., Listing]  # Takes a split's files, and then the limits.
    patterns: Sequence[Sequence[str]]  # For each of those files, the names that it may have.
    numbered: bool = True

    def __call__(self, root: Path) -> Sources:
        found, sources = [files_by_split(root, *names) for names in self.patterns], {}
        for split in found[0]:
            if all(split in paths for paths in found):
                files = [paths[split] for paths in found]
                read = partial(self.read, *files)
                sources[split] = Source(self.name, files, read, numbered=self.numbered)
        return sources


def _read_data_and_labels(path: Path, limits: Limits) -> Listing:
    with unpickled(path, limits) as content:
        pictures = as_pictures(entry(content, "data"))
        return Listing(as_labels(entry(content, "labels"), len(pictures)), pictures)


def _read_rows_by_class(path: Path, limits: Limits) -> Listing:
    labelled = []
    with unpickled(path, limits) as content:
        pictures, classes = as_pictures(entry(content, "image_data")), entry(content, "class_dict")
        if not isinstance(classes, dict):
            raise InputError("'class_dict' must map each class to its rows")
        for label, listed in classes.items():
            rows, last = as_array(listed, "rows").ravel(), len(pictures) - 1
            if rows.dtype.kind not in "iu" or not np.all((rows >= 0) & (rows <= last)):
                raise InputError(f"class {text(label)!r} must list rows from 0 to {last}")
            labelled += [(text(label), row) for row in rows.tolist()]
    labelled.sort()
    return Listing([label for label, _ in labelled], (pictures[row] for _, row in labelled))


def _labels(path: Path, count: int, limits: Limits) -> list[str]:
    if not zipfile.is_zipfile(path):
        with unpickled(path, limits) as content:
            return as_labels(entry(content, *_LABEL_KEYS), count)
    with unzipped(path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        member = entry(members, *_LABEL_KEYS)
        limits.check_unpacked(member.file_size, "the labels")
        with archive.open(member) as file:
            return as_labels(np.lib.format.read_array(file, allow_pickle=False), count)


def _read_pngs(images: Path, labels: Path, limits: Limits) -> Listing:
    with unpickled(images, limits) as files:
        if not (isinstance(files, list) and all(isinstance(f, (bytes, np.ndarray)) for f in files)):
            raise InputError("expected a list of encoded pictures")
    pictures = (Encoded(f"{images}: picture {i}", bytes(file)) for i, file in enumerate(files))
    return Listing(_labels(labels, len(files), limits), pictures)


@contextlib.contextmanager
def _opened_array(path: Path) -> Iterator[tuple[IO[bytes], tuple[int, ...]]]:
    """An npz's pictures, at their first byte, and their shape."""
    with unzipped(path) as archive:
        members = {info.filename: info for info in archive.infolist()}
        with archive.open(entry(members, "images.npy")) as file:
            shape, by_column, dtype = read_header(file)
            check_pictures(shape, dtype)
            if by_column:
                raise InputError("the pictures are in Fortran order; save them in C order")
            yield file, shape


def _stream(path: Path) -> Iterator[Pixels]:
    """One picture at a time, since the training images may not fit in memory."""
    with _opened_array(path) as (file, (count, *shape)):
        for _ in range(count):
            blue_first = np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)
            yield blue_first[..., ::-1]


def _read_arrays(images: Path, labels: Path, limits: Limits) -> Listing:
    limits.check_file(images)
    with _opened_array(images) as (_, shape):
        limits.check_unpacked(math.prod(shape), "the pictures")
    return Listing(_labels(labels, shape[0], limits), _stream(images))


def _tiered(*ends: str) -> list[str]:
    return [f"{prefix}{{}}_{end}" for prefix in ("", "tiered-imagenet-") for end in ends]


# Gidaris's train_phase_val and train_phase_test hold training classes, and must not match.
_GIDARIS = [f"miniImageNet_category_split_{{}}{phase}.pickle" for phase in ("", "_phase_train")]
_LABELS, _ARRAYS = _tiered("labels.pkl", "labels.npz"), _tiered("images.npz")

CIFAR_PICKLES = SplitFiles("pickles", _read_data_and_labels, [["CIFAR_FS_{}.pickle"]])
MINI_GIDARIS = SplitFiles("Gidaris", _read_data_and_labels, [_GIDARIS])
MINI_REN = SplitFiles("Ren", _read_rows_by_class, [["mini-imagenet-cache-{}.pkl"]], numbered=False)
TIERED_REN = SplitFiles("Ren", _read_pngs, [_tiered("images_png.pkl"), _LABELS])
TIERED_NPZ = SplitFiles("npz", _read_arrays, [_ARRAYS, _ARRAYS + _LABELS])  # It may hold its own.
