"""Reads labelled embeddings from a file."""

import os
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.errors import InputError

Labelled = tuple[NDArray[Any], NDArray[Any]]

_EMBEDDING_KEYS = ("embeddings", "features", "X")
_LABEL_KEYS = ("labels", "y")

# What zipfile and NumPy raise on a damaged, encrypted or cut-off archive.
_DAMAGE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, TokenError)


def _read_array(archive: Any, keys: tuple[str, ...], role: str) -> NDArray[Any]:
    present = [key for key in keys if key in archive.files]
    if len(present) != 1:
        raise InputError(
            f"expected the {role} under exactly one of the keys {', '.join(keys)}, "
            f"and found the keys {archive.files}"
        )
    try:
        array = archive[present[0]]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{present[0]!r} holds pickled Python objects, which could run code; save it as "
            "numbers or text, for example with .astype(str)"
        ) from None
    if not isinstance(array, np.ndarray):
        raise InputError(f"{present[0]!r} is not a NumPy array")
    return array


def _read_npz(path: str) -> Labelled:
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise InputError(
                "not an npz file; write one with numpy.savez(path, embeddings=..., labels=...)"
            )
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            embeddings = _read_array(archive, _EMBEDDING_KEYS, "embeddings")
            labels = _read_array(archive, _LABEL_KEYS, "labels")
    if embeddings.ndim != 2 or embeddings.dtype.kind not in "fiub":
        raise InputError(
            "the embeddings must be real numbers of shape [points, width], "
            f"got {embeddings.dtype} of shape {list(embeddings.shape)}"
        )
    if labels.shape not in ((len(embeddings),), (len(embeddings), 1)):
        raise InputError(
            f"{len(embeddings)} rows of embeddings need as many labels, "
            f"got labels of shape {list(labels.shape)}"
        )
    if labels.dtype.kind not in "fiubUS":
        raise InputError(f"the labels must be numbers or text, got {labels.dtype}")
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "backslashreplace")
    return embeddings, labels.ravel()


def load_embeddings(path: str | os.PathLike[str]) -> Labelled:
    """Reads `(embeddings, labels)`, of shapes `[M, D]` and `[M]`, from an npz file.

    The embeddings are under the key `embeddings`, `features` or `X`, and the labels under `labels`
    or `y`. Pickled arrays are refused, so a file cannot run code.
    """
    name = os.fspath(path)
    try:
        return _read_npz(name)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except MemoryError as error:
        raise InputError(f"{name}: too large for this machine's memory ({error})") from None
    except _DAMAGE as error:
        raise InputError(f"{name}: the file is damaged or cut short ({error})") from None


def load_digits() -> Labelled:
    """The 1,797 handwritten digits that scikit-learn bundles, as 64 raw pixels each."""
    from sklearn import datasets

    pixels, labels = datasets.load_digits(return_X_y=True)
    return pixels.astype(np.float32), labels
