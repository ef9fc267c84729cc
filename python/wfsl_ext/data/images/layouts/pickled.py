"""Checks what a pickle of pictures holds."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wfsl_ext.data.images.layouts.source import Listing, Source, Sources, files_by_split
from wfsl_ext.data.images.pictures import Pixels
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickles import load_pickle
from wfsl_ext.errors import InputError


def text(label: Any) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def entry(content: Any, source: object, *keys: str) -> Any:
    """The value under the first of the keys that is present."""
    if isinstance(content, dict):
        for key in keys:
            if key in content:
                return content[key]
    found = f"the keys {list(content)[:10]}" if isinstance(content, dict) else "no dictionary"
    raise InputError(f"{source}: expected the key {' or '.join(map(repr, keys))}, found {found}")


def as_array(value: Any, source: object, what: str) -> Any:
    try:
        return np.asarray(value)
    except ValueError:
        raise InputError(f"{source}: the {what} differ in shape") from None


def check_pictures(shape: tuple[int, ...], dtype: Any, source: object) -> None:
    if len(shape) != 4 or shape[-1] != 3 or min(shape) < 1 or dtype != np.uint8:
        raise InputError(
            f"{source}: expected uint8 pictures of shape [count, height, width, 3], found {dtype} "
            f"of shape {list(shape)}"
        )


def as_pictures(value: Any, source: object) -> Pixels:
    pictures: Pixels = as_array(value, source, "pictures")
    check_pictures(pictures.shape, pictures.dtype, source)
    return pictures


def as_labels(value: Any, count: int, source: object) -> list[str]:
    labels = as_array(value, source, "labels")
    if labels.shape != (count,):
        raise InputError(
            f"{source}: {count} pictures need as many labels, found shape {list(labels.shape)}"
        )
    return [text(label) for label in labels.tolist()]


def _read_data_and_labels(path: Path, limits: Limits) -> Listing:
    content = load_pickle(path, limits)
    pictures = as_pictures(entry(content, path, "data"), path)
    return Listing(as_labels(entry(content, path, "labels"), len(pictures), path), pictures)


def data_and_labels(root: Path, layout: str, *patterns: str) -> Sources:
    """One pickle a split, with the keys `data` and `labels`."""
    return {
        split: Source(layout, [path], partial(_read_data_and_labels, path), numbered=True)
        for split, path in files_by_split(root, *patterns).items()
    }
