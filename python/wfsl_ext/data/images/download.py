"""Fetches the files of a data set."""

import contextlib
import os
import shutil
import urllib.request
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from wfsl_ext._core.storage import NameTakenError, atomic, file_errors, remove_drafts
from wfsl_ext.data.images.catalog import Remote
from wfsl_ext.data.limits import Limits
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress

_CHUNK = 2**20
_TIMEOUT_SECONDS = 60
_UNCOMPRESSED = {"Accept-Encoding": "identity"}  # So that the declared length is the file's.


class _Receiver(contextlib.ExitStack):
    """The file that pooch writes to. It shows the download, and holds it to the limits."""

    def __init__(self, file: IO[bytes], name: str, limits: Limits, progress: Progress) -> None:
        super().__init__()
        self._file, self._name, self._limits, self._progress = file, name, limits, progress
        self.flush, self.length = file.flush, 0

    def answered(self, response: Any, **_: Any) -> None:
        if response.ok and not response.is_redirect:
            response.raw.enforce_content_length = False  # Our own message is clearer.
            self.begin(response)

    def begin(self, response: Any) -> None:
        self.length = int(response.headers.get("Content-Length", 0))
        self._limits.check_unpacked(self.length, self._name)
        task = self._progress.task(self._name, self.length or None, in_bytes=True)
        self._task = self.enter_context(task)

    def write(self, chunk: Any) -> None:
        if not self._file.tell() and chunk.lstrip().startswith(b"<"):
            raise ValueError("the server sent a web page")
        self._limits.check_unpacked(self._file.tell() + len(chunk), self._name)
        self._task.advance(self._file.write(chunk))


def _fetch(url: str, remote: Remote, draft: Path, limits: Limits, progress: Progress) -> None:
    """Not `pooch.retrieve`, which logs, and whose draft a killed process leaves for ever."""
    import pooch  # type: ignore[import-untyped]  # Slow to import, and seldom needed.

    with draft.open("wb") as file, _Receiver(file, remote.name, limits, progress) as receiver:
        if url.lower().startswith(("file:", "ftp:")):
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                receiver.begin(response)
                shutil.copyfileobj(response, receiver, _CHUNK)
        else:
            options = {"headers": _UNCOMPRESSED, "hooks": {"response": receiver.answered}}
            fetch = pooch.HTTPDownloader(chunk_size=_CHUNK, timeout=_TIMEOUT_SECONDS, **options)
            fetch(url, receiver, None)
        if file.tell() < max(receiver.length, 1):
            raise ValueError(f"it stopped after {file.tell():,} of {receiver.length:,} bytes")
    if remote.md5 and (md5 := pooch.file_hash(draft, "md5")) != remote.md5:
        raise ValueError(f"its MD5 is {md5}, not {remote.md5}")


def _cause(error: Exception) -> object:
    """The server's reason, or the connection's, without the layers that `requests` adds."""
    sources: list[Any] = [getattr(error, "response", None), error, *error.args]
    return next((source.reason for source in sources if hasattr(source, "reason")), error)


def download(remote: Remote, folder: Path, limits: Limits, progress: Progress) -> None:
    """Leaves the whole, checked file in the folder, or nothing. A file already there is kept."""
    path, mirror = folder / remote.name, os.environ.get("WFSL_MIRROR")
    url = f"{mirror.rstrip('/')}/{remote.url.rpartition('/')[2]}" if mirror else remote.url
    with file_errors(folder), contextlib.suppress(NameTakenError):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".download.lock"):  # Other ranks wait, and then find it there.
            remove_drafts(path)
            with atomic(path, overwrite=False) as draft:
                try:
                    _fetch(url, remote, draft, limits, progress)
                except InputError:
                    raise
                except (OSError, ValueError) as error:
                    raise InputError(
                        f"the download of {url} failed ({_cause(error)}); try again, or fetch it "
                        f"yourself as {path}"
                    ) from None
