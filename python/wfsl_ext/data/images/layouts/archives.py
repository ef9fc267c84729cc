"""Archives are read where they lie. Nothing is unpacked, so no member can name a path."""

import contextlib
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

from wfsl_ext._core.storage import file_errors
from wfsl_ext.errors import InputError

# What the standard library and NumPy raise on a damaged, encrypted or cut-off archive.
_DAMAGE = (
    ValueError,
    EOFError,
    RuntimeError,
    TokenError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextlib.contextmanager
def reading_archive(path: Path) -> Iterator[None]:
    try:
        with file_errors(path):
            yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"{path}: the archive is damaged or cut short ({cause}), so its download probably "
            "failed; delete it and get it again"
        ) from None
