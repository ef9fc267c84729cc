"""HDF5."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import h5py
import numpy as np

from wfsl_ext.data.readers.names import quote
from wfsl_ext.data.readers.stored import Keyed, Stored, library_errors
from wfsl_ext.errors import InputError


def _stored(key: str, dataset: Any) -> Stored:
    with library_errors():
        if dataset.external or dataset.is_virtual:
            raise InputError(f"{quote(key)} points into other files, which are not followed")
        if dataset.shape is None:
            raise InputError(f"{quote(key)} is empty")
        return Stored(dataset.shape, dataset.dtype.itemsize, lambda: np.asarray(dataset[()]))


@contextlib.contextmanager
def open_hdf5(path: str) -> Iterator[Keyed]:
    keyed: Keyed = {}

    def add(key: str | bytes, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            keyed[str(key)] = partial(_stored, str(key), item)

    with library_errors():
        file = h5py.File(path, "r")
    with file:
        with library_errors():
            file.visititems(add)  # It follows no link to another file.
        yield keyed
