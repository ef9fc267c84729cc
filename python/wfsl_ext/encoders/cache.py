"""Keeps each embedding under the digest of its text or picture, in one database for each model."""

import contextlib
import errno
import os
import re
import sqlite3
import sys
import zlib
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from wfsl_ext._core.stopping import stops_delayed
from wfsl_ext._core.storage import make_private
from wfsl_ext.data.images.cache import default_folder
from wfsl_ext.encoders.found_model import Embedded
from wfsl_ext.errors import warn_caller

# Raise it when the same model and input would give another embedding, or the table changes.
_VERSION = 1
_TABLE = "embeddings (digest BLOB PRIMARY KEY, vector BLOB, cut_at INTEGER, checksum INTEGER)"
_SECONDS_TO_WAIT = 30
# Any other error, such as a full disk or a lock, leaves the file whole. Python 3.10 has no codes.
_DAMAGE = re.compile("malformed|not a database|file format|no such column|columns but|codec can")

_Step = Callable[[sqlite3.Connection], list[Any]]


def _checksum(digest: bytes, vector: bytes, cut_at: int) -> int:
    """SQLite checks its own structure, but not what is stored in it."""
    return zlib.crc32(digest + vector + str(cut_at).encode())


def _require_within_size_limit(path: Path) -> None:
    """Past it SQLite could not undo a write either, and until then nothing could be read."""
    if sys.platform != "win32":
        import resource

        if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < path.stat().st_size:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))


class Cache:
    """A fault in it costs only time: what it cannot vouch for is embedded again."""

    def __init__(self, fingerprint: str, aliases: Iterable[str] = (), is_used: bool = True) -> None:
        folder, names = default_folder() / "embeddings", chain([fingerprint], aliases)
        paths = (folder / f"{name}-v{_VERSION}.sqlite" for name in names)
        self._path = next(paths)
        if is_used and not os.path.exists(self._path):
            self._path = next(filter(os.path.exists, paths), self._path)
        self._database: sqlite3.Connection | None = None
        self._can_read = self._can_write = is_used

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = None

    def read(self, digests: Collection[bytes]) -> dict[bytes, Embedded]:
        def select(database: sqlite3.Connection) -> list[Any]:
            if not database.execute("PRAGMA table_info(embeddings)").fetchall():
                return []
            marks = ", ".join("?" * len(digests))
            query = "SELECT digest, vector, cut_at, checksum FROM embeddings WHERE digest IN"
            return database.execute(f"{query} ({marks})", list(digests)).fetchall()

        rows = self._run(select) if self._can_read and os.path.exists(self._path) else []
        if rows is None:
            self._can_read, rows = False, []
        return {
            digest: Embedded(np.frombuffer(vector, "<f4"), cut_at)
            for digest, vector, cut_at, checksum in rows
            if isinstance(digest, bytes)
            and isinstance(vector, bytes)
            and checksum == _checksum(digest, vector, cut_at)
        }

    def write(self, embedded: dict[bytes, Embedded]) -> None:
        """One transaction, so an interrupted command keeps every batch that it finished."""
        rows = [(key, e.vector.astype("<f4").tobytes(), e.cut_at) for key, e in embedded.items()]

        def insert(database: sqlite3.Connection) -> list[Any]:
            _require_within_size_limit(self._path)
            database.execute("BEGIN EXCLUSIVE")  # Any waiting is done here, and can be stopped.
            with stops_delayed(), database:  # So that no journal is left.
                database.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
                return database.executemany(
                    "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?, ?)",
                    [(*row, _checksum(*row)) for row in rows],
                ).fetchall()

        if self._can_write:
            self._run(insert)

    def _run(self, step: _Step) -> list[Any] | None:
        """None if it failed, after which nothing more is written."""
        try:
            for _ in range(2):  # SQLite also reports one failed read of the disk as damage.
                try:
                    return step(self._connection())
                except (sqlite3.DatabaseError, UnicodeError) as error:
                    if not _DAMAGE.search(str(error)):
                        raise
                    self.close()
            self._path.unlink(missing_ok=True)
            return step(self._connection())
        except (sqlite3.Error, OSError) as error:
            self.close()
            if self._can_write:
                warn_caller(
                    f"{self._path.parent}: new embeddings cannot be kept there ({error}); set "
                    "WFSL_CACHE to another folder",
                    RuntimeWarning,
                )
            self._can_write = False
            return None

    def _connection(self) -> sqlite3.Connection:
        if self._database is None:
            folder = self._path.parent
            for each in (folder.parent, folder):
                each.mkdir(0o700, parents=True, exist_ok=True)
            # Embeddings give their texts away. SQLite gives a journal the mode of its database.
            make_private([folder, *folder.glob("*.sqlite*")])
            with contextlib.suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)
            self._database = sqlite3.connect(self._path, _SECONDS_TO_WAIT, isolation_level=None)
            self._database.text_factory = bytes  # Damage can turn a value into invalid text.
        return self._database
