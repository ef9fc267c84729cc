"""Keeps each embedding under the digest of its text or picture, in one database for each model."""

import sqlite3
import zlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from wfsl_ext.data.images.cache import default_folder
from wfsl_ext.encoders.encoder import Embedded
from wfsl_ext.errors import warn_caller

# Raise it when the same model and input would give another embedding, or the table changes.
_VERSION = 1
_TABLE = "embeddings (digest BLOB PRIMARY KEY, vector BLOB, cut_at INTEGER, checksum INTEGER)"
_SECONDS_TO_WAIT = 30


def _checksum(digest: bytes, vector: bytes, cut_at: int) -> int:
    """SQLite checks its own structure, but not what is stored in it."""
    return zlib.crc32(digest + vector + str(cut_at).encode())


class Cache:
    """A fault in it costs only time: what it cannot vouch for is embedded again."""

    def __init__(self, fingerprint: str) -> None:
        self._path = default_folder() / "embeddings" / f"{fingerprint}-v{_VERSION}.sqlite"
        self._database: sqlite3.Connection | None = None
        self._is_usable = True

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = None

    def read(self, digests: Collection[bytes]) -> dict[bytes, Embedded]:
        marks = ", ".join("?" * len(digests))
        rows = self._run(f"SELECT * FROM embeddings WHERE digest IN ({marks})", list(digests))
        return {
            digest: Embedded(np.frombuffer(vector, "<f4"), cut_at)
            for digest, vector, cut_at, checksum in rows
            if isinstance(digest, bytes)
            and isinstance(vector, bytes)
            and checksum == _checksum(digest, vector, cut_at)
        }

    def write(self, embedded: dict[bytes, Embedded]) -> None:
        """One transaction, so an interrupted command keeps every batch that it finished."""
        values: list[Any] = []
        for digest, (vector, cut_at) in embedded.items():
            row = digest, vector.astype("<f4").tobytes(), cut_at
            values += [*row, _checksum(*row)]
        marks = ", ".join(["(?, ?, ?, ?)"] * len(embedded))
        self._run(f"INSERT OR REPLACE INTO embeddings VALUES {marks}", values)

    def _run(self, statement: str, values: Sequence[Any]) -> list[Any]:
        if not self._is_usable:
            return []
        try:
            try:
                return self._execute(statement, values)
            except (sqlite3.DatabaseError, UnicodeError) as error:
                if "locked" in str(error):  # It is whole, and another command is using it.
                    raise
                self.close()
                self._path.unlink(missing_ok=True)
                return self._execute(statement, values)
        except (sqlite3.Error, OSError) as error:
            self._is_usable = False
            warn_caller(
                f"{self._path.parent}: embeddings cannot be kept there ({error}); set WFSL_CACHE "
                "to another folder",
                RuntimeWarning,
            )
            return []

    def _execute(self, statement: str, values: Sequence[Any]) -> list[Any]:
        if self._database is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, _SECONDS_TO_WAIT, isolation_level=None)
            self._database.execute("PRAGMA synchronous = OFF")  # A power cut is just more damage.
            self._database.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
        return self._database.execute(statement, values).fetchall()
