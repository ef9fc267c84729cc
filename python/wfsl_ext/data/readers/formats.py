"""Tells a file's format by its content, and opens it. Each library loads when it is needed."""

import contextlib
import os
import re
import stat
import zipfile
from collections.abc import Iterator
from typing import IO

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.damage import WEB_PAGE, damaged, is_web_page
from wfsl_ext.data.pickles import unpickle
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.columns import Table
from wfsl_ext.data.readers.numpy_files import open_npy, open_npz
from wfsl_ext.data.readers.objects import open_object
from wfsl_ext.data.readers.stored import Keyed, Stored, library_errors
from wfsl_ext.data.readers.text_files import TextFile, marked_encoding
from wfsl_ext.errors import InputError

Content = Stored | Keyed | Table | TextFile

_HEAD_BYTES = 4096
_FORMATS = "not an npz, npy, safetensors, torch, Parquet, pickle or HDF5 file, nor a text table"
_HDF5 = b"\x89HDF\r\n\x1a\n"
_OLD_TORCH = re.compile(rb"\x80.(\x95.{8})?\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19", re.DOTALL)
_SAFETENSORS = re.compile(rb".{4}\0{4}\s*\{", re.DOTALL)
# Protocols 0 and 1 have no mark, so they are known by how a dict, a list or a name begins.
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\(+[dl]p\d+\r?\n|\(*[}\]]q[\0\1]|\(*c[\w.]+\n\w+\n[p(q]")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")
_REFUSED = [
    (rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "the file is compressed; unpack it first"),
    (rb".{257}ustar[\0 ]", "the file is a tar archive; unpack it first"),
    (rb"\xd0\xcf\x11\xe0", "the file is a spreadsheet; save it as CSV"),
    (rb"\s*(\[\s*)?\{\s*\"|\s*\[\s*\[", "the file is JSON; save it as npz, Parquet or CSV"),
    (rb"version https://git-lfs", "the file is a Git LFS pointer, not data; run git lfs pull"),
]


def _open_zip(path: str, file: IO[bytes], choices: Choices, stack: contextlib.ExitStack) -> Content:
    with library_errors():
        archive = stack.enter_context(zipfile.ZipFile(file))
    if not any(name.endswith("/data.pkl") for name in archive.namelist()):
        return open_npz(archive, choices.limits)
    from wfsl_ext.data.readers.torch_files import open_torch

    return open_torch(path, file, archive, choices)


def _open_text(path: str, head: bytes, choices: Choices) -> TextFile:
    if is_web_page(head):
        raise InputError(WEB_PAGE)
    for pattern, message in _REFUSED:
        if re.match(pattern, head, re.DOTALL):
            raise InputError(message)
    if any(mark.startswith(head) for mark in (b"PK\3\4", b"\x93NUMPY", b"PAR1", _HDF5, b"\x80")):
        raise InputError(damaged("only its first bytes are there"))
    if _CONTROL.search(head) and not (choices.encoding or marked_encoding(head)):
        raise InputError(
            f"{_FORMATS}; it may be damaged, or be text that needs {keyword('encoding')}"
        )
    return TextFile(path, head, choices)


def _open(path: str, choices: Choices, stack: contextlib.ExitStack) -> Content:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise InputError("is a folder, a pipe or a device, not a file")
    file = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if not head:
        raise InputError(f"the file is empty: {_FORMATS}")
    # First, since it begins with a length, whose bytes can spell any other format's mark.
    if _SAFETENSORS.match(head):
        from wfsl_ext.data.readers.safetensors_files import open_safetensors

        return open_safetensors(path)
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _open_zip(path, file, choices, stack)
    if head.startswith(b"\x93NUMPY"):
        return open_npy(lambda: open(path, "rb"), status.st_size)
    if head.startswith(b"PAR1\x15"):
        from wfsl_ext.data.readers.parquet_files import ParquetTable

        return ParquetTable(file, choices)
    if any(head.startswith(_HDF5, offset) for offset in (0, 512, 1024, 2048)):
        from wfsl_ext.data.readers.hdf5_files import open_hdf5

        return stack.enter_context(open_hdf5(path, choices))
    if _OLD_TORCH.match(head):
        from wfsl_ext.data.readers.torch_files import open_old_torch

        return open_old_torch(file, status.st_size, choices)
    if _PICKLE.match(head):
        return open_object(unpickle(file, choices.limits, status.st_size), choices)
    return _open_text(path, head, choices)


@contextlib.contextmanager
def opened(path: str, choices: Choices) -> Iterator[Content]:
    """The file's content. Errors and guesses inside the block get the file's name."""
    choices.limits.check_file(path)
    earlier = len(choices.guesses)
    try:
        with contextlib.ExitStack() as stack:
            yield _open(path, choices, stack)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except MemoryError as error:
        raise InputError(f"{path}: too large for this machine's memory ({error})") from None
    choices.guesses[earlier:] = [f"{path}: {g}" for g in dict.fromkeys(choices.guesses[earlier:])]
