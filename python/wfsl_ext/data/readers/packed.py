"""Takes the bytes of a compressed file or of standard input into memory, within the limits."""

import bz2
import copy
import functools
import gzip
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from wfsl_ext.data.damage import damaged, library_errors
from wfsl_ext.data.limits import Limits
from wfsl_ext.errors import InputError

_BYTES_AT_ONCE, _PACKED_BYTES_AT_ONCE = 2**20, 4096
_TAG_BYTES = 64  # The least that an XML parser takes for one.
_IS_ENCRYPTED = 1


def _zstandard(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(pa.BufferReader(file.read()), "zstd")


_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": _zstandard,
}


def unpacked(file: IO[bytes], head: bytes, limits: Limits) -> bytes | None:
    """None if the file is not compressed. It declares no size, so a first pass only counts."""
    opener = next((opener for mark, opener in _OPENERS.items() if re.match(mark, head)), None)
    if opener is None:
        return None
    with library_errors():
        stream, size = opener(file), 0
        while piece := stream.read(_BYTES_AT_ONCE):
            size += len(piece)
            limits.check_unpacked(size, "the start of the file")
        file.seek(0)
        return opener(file).read(size)


def inflated_sizes(data: bytes | memoryview) -> Iterator[int]:
    """How much a zlib stream, which declares no size, has given after each small piece of it."""
    stream, size, start = zlib.decompressobj(), 0, 0
    while start < len(data) and not stream.eof:  # Past its end, each call would copy all the rest.
        size += len(stream.decompress(data[start : start + _PACKED_BYTES_AT_ONCE]))
        start += _PACKED_BYTES_AT_ONCE
        yield size


def check_zip(archive: zipfile.ZipFile, limits: Limits, is_xml: bool) -> None:
    """Reads every member in pieces, since one whole read would not stop at its declared size."""
    members, tags = archive.infolist(), 0
    limits.check_unpacked(sum(member.file_size for member in members), "the archive")
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise InputError("the zip archive is not packed with deflate; unpack it first")
    for member in map(copy.copy, members):
        if member.flag_bits & _IS_ENCRYPTED:
            raise InputError("the zip archive needs a password; unpack it first")
        member.file_size = room = member.file_size + 1
        with library_errors(), archive.open(member) as file:
            while piece := file.read(_BYTES_AT_ONCE):
                room, tags = room - len(piece), tags + (piece.count(b"<") if is_xml else 0)
                limits.check_unpacked(tags * _TAG_BYTES, "the start of the workbook")
                # A cell holds 32,767 characters, and expat takes quadratic time on one long tag.
                is_long = is_xml and len(piece) == _BYTES_AT_ONCE and b"<" not in piece
                if is_long and re.fullmatch(r"xl/.*\.(xml|rels)", member.filename):
                    raise InputError(damaged("a tag or a cell is longer than Excel allows"))
        if room != 1:
            raise InputError(damaged("a member does not have the size that it declares"))


@functools.lru_cache(maxsize=1)  # A command may look at its input twice.
def _drained(stream: IO[bytes], file_gb: float) -> bytes:
    limits, data = Limits(file_gb), bytearray()
    while piece := stream.read(_BYTES_AT_ONCE):
        data += piece
        limits.check_size(len(data), "the start of standard input")
    return bytes(data)


def standard_input(limits: Limits) -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("stands for standard input, but nothing is piped into it")
    return _drained(sys.stdin.buffer, limits.file_gb)
