"""Takes a stream into memory within the limits: a compressed file, a zip member, standard input."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from wfsl_ext.data.damage import library_errors
from wfsl_ext.data.limits import FileLimits, Limits
from wfsl_ext.errors import InputError

PIECE_BYTES = 2**20
_IS_ENCRYPTED = 1


def _zstandard(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": _zstandard,
}


def _bounded(stream: IO[bytes], check: Callable[[int, str], None], what: str) -> bytes:
    """In pieces, since one whole read would stop neither at a limit nor at a declared size."""
    data = io.BytesIO()
    with library_errors():
        while piece := stream.read(PIECE_BYTES):
            check(data.tell() + len(piece), f"the start of {what}")
            data.write(piece)
    return data.getvalue()


def unpacked(file: IO[bytes], head: bytes, limits: Limits) -> bytes | None:
    """None if the file is not compressed."""

    def check(nbytes: int, what: str) -> None:  # By the part read so far, so a bomb stops at once.
        FileLimits.of(limits, file.tell()).check_unpacked(nbytes, what)

    for mark, opener in _OPENERS.items():
        if re.match(mark, head):
            return _bounded(opener(file), check, "the file")
    return None


def inflated(stream: bytes | memoryview, most: float) -> bytes:
    """What a zlib stream holds, or enough of it to show that it is more than `most` bytes."""
    return zlib.decompressobj().decompress(stream, int(min(most + 1, sys.maxsize)))


def check_zip(archive: zipfile.ZipFile, limits: Limits) -> None:
    limits.check_unpacked(sum(member.file_size for member in archive.infolist()), "the archive")
    # zipfile unpacks a block of any other method to its end, whatever is asked for.
    if {m.compress_type for m in archive.infolist()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise InputError("the zip archive is not packed with deflate; unpack it first")
    if any(member.flag_bits & _IS_ENCRYPTED for member in archive.infolist()):
        raise InputError("the zip archive needs a password; unpack it first")


def member(archive: zipfile.ZipFile, name: str, limits: Limits) -> bytes:
    with library_errors(), archive.open(name) as file:
        return _bounded(file, limits.check_unpacked, "the archive")


def standard_input(limits: Limits) -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("stands for standard input, but nothing is piped into it")

    def check(nbytes: int, what: str) -> None:
        limits.check_size(nbytes, what)
        FileLimits.of(limits).check_unpacked(nbytes, what)

    return _bounded(sys.stdin.buffer, check, "standard input")
