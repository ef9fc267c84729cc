"""Opens the archives and pickles that hold pictures, and checks what is in them.

Archives are read where they lie. Nothing is unpacked, so no member can name a path.
"""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wfsl_ext.data.damage import library_errors, naming
from wfsl_ext.data.images.pictures import Pixels
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickles import load_pickle
from wfsl_ext.errors import InputError


@contextlib.contextmanager
def unzipped(path: Path) -> Iterator[zipfile.ZipFile]:
    """Any error in the block names the file."""
    with naming(path), path.open("rb") as file, library_errors(), zipfile.ZipFile(file) as archive:
        yield archive


@contextlib.contextmanager
def unpickled(path: Path, limits: Limits) -> Iterator[Any]:
    """Any error in the block names the file."""
    content = load_pickle(path, limits)
    with naming(path):
        yield content


def text(label: Any) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def entry(content: Any, *keys: str) -> Any:
    """The value under the first of the keys that is present."""
    if isinstance(content, dict):
        for key in keys:
            if key in content:
                return content[key]
    found = f"the keys {list(content)[:10]}" if isinstance(content, dict) else "no dictionary"
    raise InputError(f"expected the key {' or '.join(map(repr, keys))}, found {found}")


def as_array(value: Any, what: str) -> Any:
    try:
        return np.asarray(value)
    except ValueError:
        raise InputError(f"the {what} differ in shape") from None


def check_pictures(shape: tuple[int, ...], dtype: Any) -> None:
    if len(shape) != 4 or shape[-1] != 3 or min(shape) < 1 or dtype != np.uint8:
        raise InputError(
            f"expected uint8 pictures of shape [count, height, width, 3], found {dtype} of shape "
            f"{list(shape)}"
        )


def as_pictures(value: Any) -> Pixels:
    pictures: Pixels = as_array(value, "pictures")
    check_pictures(pictures.shape, pictures.dtype)
    return pictures


def as_labels(value: Any, count: int) -> list[str]:
    labels = as_array(value, "labels")
    if labels.shape != (count,):
        raise InputError(f"{count} pictures need as many labels, found shape {list(labels.shape)}")
    return [text(label) for label in labels.tolist()]
