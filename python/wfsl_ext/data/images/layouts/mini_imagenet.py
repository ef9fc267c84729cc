"""miniImageNet, as Ren, Gidaris, Ravi and easyfsl distribute it."""

import csv
from functools import partial
from pathlib import Path

import numpy as np

from wfsl_ext._core.storage import file_errors
from wfsl_ext.data.images.layouts.pickled import as_array, as_pictures, data_and_labels, entry, text
from wfsl_ext.data.images.layouts.source import (
    Listing,
    Source,
    Sources,
    file_source,
    files_by_split,
)
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickles import load_pickle
from wfsl_ext.errors import InputError

_COLUMNS = {"Ravi": ("label", "filename"), "easyfsl": ("class_name", "image_name")}


def _read_ren(path: Path, limits: Limits) -> Listing:
    content = load_pickle(path, limits)
    pictures = as_pictures(entry(content, path, "image_data"), path)
    classes = entry(content, path, "class_dict")
    if not isinstance(classes, dict):
        raise InputError(f"{path}: 'class_dict' must map each class to its rows")
    labelled = []
    for label, listed in classes.items():
        rows = as_array(listed, path, "rows").ravel()
        if rows.dtype.kind not in "iu" or not np.all((rows >= 0) & (rows < len(pictures))):
            raise InputError(
                f"{path}: class {text(label)!r} must list rows from 0 to {len(pictures) - 1}"
            )
        labelled += [(text(label), row) for row in rows.tolist()]
    labelled.sort()
    return Listing([label for label, _ in labelled], (pictures[row] for _, row in labelled))


def ren(root: Path) -> Sources:
    found = files_by_split(root, "mini-imagenet-cache-{}.pkl")
    return {split: Source("Ren", [path], partial(_read_ren, path)) for split, path in found.items()}


def gidaris(root: Path) -> Sources:
    stem = "miniImageNet_category_split_{}"
    # train_phase_val and train_phase_test hold training classes, and must not match.
    return data_and_labels(root, "Gidaris", f"{stem}.pickle", f"{stem}_phase_train.pickle")


def _table(path: Path) -> Source | None:
    with file_errors(path), path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        try:
            rows = [[cell.strip() for cell in row] for row in csv.reader(file) if any(row)]
        except csv.Error as error:
            raise InputError(f"{path}: {error}") from None
    header = [name.lower() for name in rows[0]] if rows else []
    layout = next((name for name, need in _COLUMNS.items() if set(need) <= set(header)), None)
    if layout is None or len(rows) < 2:
        return None
    pairs = []
    for number, row in enumerate(rows[1:], 2):
        if len(row) != len(header):
            raise InputError(f"{path}: row {number} has {len(row)} cells, not {len(header)}")
        label, name = (row[header.index(column)] for column in _COLUMNS[layout])
        if Path(label, name).is_absolute() or ".." in Path(label, name).parts:
            raise InputError(f"{path}: row {number} names a file outside the data set's folder")
        pairs.append((label, name))

    # The tables give no folder, and easyfsl's give no suffix.
    places = [
        f"{folder}{inner}{{1}}{suffix}"
        for folder in ("images/", "")
        for inner in ("", "{0}/")
        for suffix in ("", ".JPEG", ".jpg")
    ]
    for place in places:
        if (path.parent / place.format(*pairs[0])).is_file():
            source = file_source(layout, [(p[0], path.parent / place.format(*p)) for p in pairs])
            return source._replace(files=[path, *source.files])
    raise InputError(
        f"{path}: its first picture, {pairs[0][1]}, is neither in images/ nor in "
        f"{pairs[0][0]}/ beside it"
    )


def tables(root: Path) -> Sources:
    found = {split: _table(path) for split, path in files_by_split(root, "{}.csv").items()}
    return {split: source for split, source in found.items() if source}
