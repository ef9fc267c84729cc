"""npy and npz."""

import math
import warnings
import zipfile
from functools import partial
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from wfsl_ext.data.damage import checked_text, damaged, library_errors
from wfsl_ext.data.pickles import unpickle
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import quote
from wfsl_ext.data.readers.objects import open_object, stored_object
from wfsl_ext.data.readers.stored import UNNAMED, Keyed, Stored
from wfsl_ext.errors import InputError


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, Any]:
    """The array's shape, whether it is in Fortran order, and its dtype."""
    major, _ = npy.read_magic(file)
    return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)


def open_npy(file: IO[bytes], size: int, choices: Choices, key: str = UNNAMED) -> Keyed:
    """The array under `key`, unless the whole file is one pickled dict."""
    name = "the array" if key == UNNAMED else quote(key)
    with library_errors(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A damaged header can look like deprecated syntax.
        shape, _, dtype = read_header(file)
        present = size - file.tell()
        if dtype.hasobject:
            content = unpickle(file, choices.limits, present)
            if key == UNNAMED and not shape:
                return open_object(content.item(), choices)
            return {key: partial(stored_object, content, name, choices.limits)}
    if (needed := math.prod(shape) * dtype.itemsize) > present:
        raise InputError(damaged(f"{name} has {present:,} of its {needed:,} bytes"))

    def fetch() -> NDArray[Any]:
        if needed < present:
            raise InputError(
                f"{name} is followed by {present - needed:,} more bytes: the file is damaged, or "
                "several arrays were saved to it; join them, or use numpy.savez"
            )
        file.seek(0)
        return checked_text(npy.read_array(file, allow_pickle=False))

    return {key: partial(Stored, shape, dtype.itemsize, fetch)}


def open_npz(archive: zipfile.ZipFile, choices: Choices) -> Keyed:
    def member(key: str) -> Stored:
        size = archive.getinfo(f"{key}.npy").file_size
        choices.limits.check_unpacked(size, quote(key))  # Its header alone could be that long.
        with library_errors():
            return open_npy(archive.open(f"{key}.npy"), size, choices, key)[key]()

    keys = (name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy"))
    return {key: partial(member, key) for key in keys}
