"""CIFAR-FS: all of CIFAR-100's pictures, divided by class."""

import tarfile
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from wfsl_ext.data.damage import library_errors, naming
from wfsl_ext.data.images.catalog import SPLITS
from wfsl_ext.data.images.class_splits import CIFAR_FS
from wfsl_ext.data.images.layouts.contents import as_array, as_labels, entry, text
from wfsl_ext.data.images.layouts.folders import divided, labelled_in, own_pictures, split_folders
from wfsl_ext.data.images.layouts.source import Listing, Source, Sources, children
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickles import load_pickle, read_pickle
from wfsl_ext.errors import InputError

_PARTS = ("meta", "train", "test")
_PLANES = (3, 32, 32)


def _load_parts(path: Path, limits: Limits) -> dict[str, Any]:
    if path.is_dir():
        return {part: load_pickle(path / part, limits) for part in _PARTS}
    limits.check_file(path)
    parts = {}
    with naming(path), path.open("rb") as file, library_errors(), tarfile.open(fileobj=file) as tar:
        for member in tar:
            limits.check_unpacked(member.offset_data + member.size, member.name)
            part = PurePosixPath(member.name).name
            if part in _PARTS and member.isfile() and (content := tar.extractfile(member)):
                parts[part] = read_pickle(content, member.name, limits)
    return parts


def _read_batches(path: Path, split: str, limits: Limits) -> Listing:
    parts, labels, pictures = _load_parts(path, limits), [], []
    with naming(path):
        meta, *batches = (entry(parts, part) for part in _PARTS)
        names = as_array(entry(meta, "fine_label_names"), "names").ravel().tolist()
        name_of = {str(number): text(name) for number, name in enumerate(names)}
        for batch in batches:
            rows = as_array(entry(batch, "data"), "pictures")
            if rows.dtype != np.uint8 or rows.shape[1:] != (np.prod(_PLANES),):
                raise InputError(f"expected rows of 3,072 bytes, found {list(rows.shape)}")
            numbers = as_labels(entry(batch, "fine_labels"), len(rows))
            for number, row in zip(numbers, rows, strict=True):
                if number not in name_of:
                    raise InputError(f"the label {number} has no name in 'meta'")
                if CIFAR_FS.get(name_of[number]) == split:
                    labels.append(name_of[number])
                    pictures.append(row.reshape(_PLANES).transpose(1, 2, 0))
    return Listing(labels, pictures)


def batches(root: Path) -> Sources:
    """The original distribution, packed or unpacked."""
    for path in (root, root / "cifar-100-python", root / "cifar-100-python.tar.gz"):
        files = [path / part for part in _PARTS] if path.is_dir() else [path]
        if all(file.is_file() for file in files):
            return {s: Source("batches", files, partial(_read_batches, path, s)) for s in SPLITS}
    return {}


def class_folders(root: Path) -> Sources:
    """`<class>/<image>`, in one folder or in several such as CIFAR-100's own train and test."""
    if "val" in split_folders(root):  # Then the folders state a split of their own.
        return {}
    parents = (root, root / "data", *split_folders(root).values())
    named = [
        folder
        for parent in parents
        if parent.is_dir()
        for folder in children(parent, folders=True)
        # One class is called "train".
        if folder.name in CIFAR_FS and (folder not in parents or own_pictures(folder))
    ]
    labelled = labelled_in(filter(own_pictures, named))
    pictures = [(CIFAR_FS[label], label, path) for label, path in labelled]
    return divided("class folders", root, named, pictures)
