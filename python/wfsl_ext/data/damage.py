"""What to say about a file that did not arrive whole."""

import codecs
import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.data.limits import is_out_of_memory
from wfsl_ext.errors import InputError

WEB_PAGE = "the file is a web page, not data: the download failed; delete it and fetch it again"


class NoRows(InputError):
    """The fault of a file, but not of one part of a table."""


def is_web_page(head: bytes) -> bool:
    start = head.removeprefix(codecs.BOM_UTF8).lstrip().lower()
    return start.startswith((b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--"))


def damaged(cause: object) -> str:
    # A parser's own message may span lines, or repeat control codes from the file.
    words = "".join(c if c.isprintable() else " " for c in str(cause)[:120]).strip()
    return (
        f"the file is damaged or cut short ({words or type(cause).__name__}); if it was "
        "downloaded, the download failed: delete it and fetch it again"
    )


@contextlib.contextmanager
def library_errors() -> Iterator[None]:
    """Goes around another library's parser: none of them says what a damaged file may raise."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        raise InputError(damaged(error)) from None


@contextlib.contextmanager
def naming(name: object) -> Iterator[None]:
    """Any failure to read inside the block becomes an `InputError` with the file's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise InputError(f"{name}: too large for this machine's memory{detail}") from None


def checked_text(array: NDArray[Any]) -> NDArray[Any]:
    """NumPy takes any four bytes for a character, and fails only when it is used."""
    if array.dtype.kind == "U" and array.itemsize:
        codes = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).view(np.uint32)
        if codes.max(initial=0) > sys.maxunicode:
            raise InputError(damaged("some of its text is not valid"))
    return array
