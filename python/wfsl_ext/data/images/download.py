"""Fetches the files of a data set."""

import contextlib
import hashlib
import http.client
import os
import urllib.request
from pathlib import Path

from filelock import FileLock

from wfsl_ext._core.storage import NameTakenError, atomic, file_errors, remove_drafts
from wfsl_ext.data.images.catalog import Remote
from wfsl_ext.data.limits import Limits
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress

_CHUNK = 2**20
_TIMEOUT_SECONDS = 60


def _address(remote: Remote) -> str:
    mirror = os.environ.get("WFSL_MIRROR")
    return f"{mirror.rstrip('/')}/{remote.url.rpartition('/')[2]}" if mirror else remote.url


def _fetch(remote: Remote, folder: Path, limits: Limits, progress: Progress) -> None:
    url = _address(remote)

    def failed(cause: object) -> InputError:
        return InputError(
            f"the download of {url} failed ({cause}); try again, or fetch it yourself as "
            f"{folder / remote.name}"
        )

    digest, received = hashlib.md5(usedforsecurity=False), 0
    with atomic(folder / remote.name, overwrite=False) as draft, draft.open("wb") as file:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                length = int(response.headers.get("Content-Length", 0))
                limits.check_unpacked(length, url)
                with progress.task(remote.name, length or None, in_bytes=True) as task:
                    while chunk := response.read(_CHUNK):
                        if not received and chunk.lstrip().startswith(b"<"):
                            raise failed("the server sent a web page")
                        received += len(chunk)
                        limits.check_unpacked(received, url)
                        digest.update(chunk)
                        file.write(chunk)
                        task.advance(len(chunk))
        except InputError:
            raise
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise failed(getattr(error, "reason", error)) from None
        if received < max(length, 1):
            raise failed(f"it stopped after {received:,} of {length:,} bytes")
        if remote.md5 not in (None, digest.hexdigest()):
            raise failed(f"its MD5 is {digest.hexdigest()}, not {remote.md5}")


def download(remote: Remote, folder: Path, limits: Limits, progress: Progress) -> None:
    """Leaves the whole, checked file in the folder, or nothing. A file already there is kept."""
    with file_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".download.lock"):  # Other ranks wait, and then find it there.
            if not (folder / remote.name).exists():
                remove_drafts(folder / remote.name)
                with contextlib.suppress(NameTakenError):
                    _fetch(remote, folder, limits, progress)
