"""npy and npz."""

import math
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from wfsl_ext.data.damage import checked_text, damaged
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.readers.names import quote
from wfsl_ext.data.readers.stored import Keyed, Stored, library_errors
from wfsl_ext.errors import InputError


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, Any]:
    """The array's shape, whether it is in Fortran order, and its dtype."""
    major, _ = npy.read_magic(file)
    return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)


def open_npy(opener: Callable[[], IO[bytes]], size: int, name: str = "the array") -> Stored:
    with library_errors(), opener() as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A damaged header can look like deprecated syntax.
        shape, _, dtype = read_header(file)
        present = size - file.tell()
    if dtype.hasobject:
        raise InputError(
            f"{name} holds pickled Python objects, which could run code; save it as numbers or "
            "text, for example with .astype(str)"
        )

    def fetch() -> NDArray[Any]:
        needed = math.prod(shape) * dtype.itemsize
        if needed > present:
            raise InputError(damaged(f"{name} has {present:,} of its {needed:,} bytes"))
        if needed < present:
            raise InputError(
                f"{name} is followed by {present - needed:,} more bytes: the file is damaged, or "
                "several arrays were saved to it; join them, or use numpy.savez"
            )
        with opener() as file:
            return checked_text(npy.read_array(file, allow_pickle=False))

    return Stored(shape, dtype.itemsize, fetch)


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limits: Limits) -> Stored:
    name = quote(member.filename.removesuffix(".npy"))
    limits.check_unpacked(member.file_size, name)  # Its header alone could be that long.
    return open_npy(partial(archive.open, member), member.file_size, name)


def open_npz(archive: zipfile.ZipFile, limits: Limits) -> Keyed:
    members = {
        member.filename.removesuffix(".npy"): member
        for member in archive.infolist()
        if member.filename.endswith(".npy")
    }
    if not members:
        raise InputError(
            f"a zip archive with no arrays in it ({quote(archive.namelist())}); unpack it first, "
            "or if it is a spreadsheet, save it as CSV"
        )
    return {key: partial(_open_member, archive, member, limits) for key, member in members.items()}
