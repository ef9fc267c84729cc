"""Writes files whole or not at all, and marks each stored format with its version."""

import contextlib
import glob
import json
import math
import os
import secrets
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wfsl_ext._core.spelling import keyword
from wfsl_ext._core.stopping import finally_even_if_stopped, stops_delayed
from wfsl_ext.errors import InputError

PathLike = str | os.PathLike[str]

# What filelock raises when a lock is held, or when the file system has no locks.
_NOT_LOCKED = OSError, NotImplementedError
_ACCESS_LIST = "system.posix_acl_access"
_open_drafts: set[Path] = set()


class NameTakenError(InputError):
    """A file is there, and may not be replaced."""


@contextlib.contextmanager
def file_errors(path: PathLike) -> Iterator[None]:
    """Turns a refusal of the file system into an `InputError` that names the path."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def _lock_of(draft: Path) -> Path:
    """A file of its own, since on SMB a lock on the draft would keep its writer out."""
    return draft.with_suffix(".lock.part")


def _drafts(path: Path) -> Iterator[Path]:
    return path.parent.glob(f".{glob.escape(path.name[:50])}.*.part")


@contextlib.contextmanager
def _new_draft(target: Path, mode: int) -> Iterator[Path]:
    """A draft exists only after its lock is taken, so one whose lock is free was abandoned."""
    from filelock import FileLock  # Slow to import, and the command's help needs this module.

    for stale in _drafts(target):
        if _lock_of(stale).exists():  # With none, its writer could not lock, and may be alive.
            with contextlib.suppress(*_NOT_LOCKED):
                with FileLock(_lock_of(stale), timeout=0):
                    stale.unlink(missing_ok=True)
                _lock_of(stale).unlink()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    with contextlib.ExitStack() as stack:
        stack.enter_context(_removed_at_last(_lock_of(draft)))
        try:
            stack.enter_context(FileLock(_lock_of(draft), timeout=0, mode=0o600))
        except _NOT_LOCKED:
            _lock_of(draft).unlink(missing_ok=True)
        stack.enter_context(_removed_at_last(draft))
        draft.touch(mode, exist_ok=False)
        _open_drafts.add(draft)
        stack.callback(_open_drafts.remove, draft)
        yield draft


def _removed_at_last(path: Path) -> contextlib.AbstractContextManager[None]:
    return finally_even_if_stopped(lambda: path.unlink(missing_ok=True))


def _copy_access(target: Path, draft: Path) -> None:
    """The same mode would let others in, if the group or the access list were not the same."""
    earlier = target.stat()
    with contextlib.suppress(OSError, AttributeError):
        os.chown(draft, -1, earlier.st_gid)
        os.chown(draft, earlier.st_uid, -1)
    if draft.stat().st_gid != earlier.st_gid:
        draft.chmod(earlier.st_mode & 0o707)
        return
    with contextlib.suppress(OSError, AttributeError):
        os.removexattr(draft, _ACCESS_LIST)  # The folder's default.
    with contextlib.suppress(OSError, AttributeError):
        os.setxattr(draft, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
    draft.chmod(stat.S_IMODE(earlier.st_mode))


def flush(draft: Path) -> None:
    """A full disk may show only now."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def atomic(path: PathLike, *, overwrite: bool = True, private: bool = False) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` only if the block ends well.

    The draft may be handed to a `save` that is itself atomic, which then just fills it.
    """
    target = Path(os.path.realpath(path))
    if target in _open_drafts:
        yield target
        return
    with file_errors(path):
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: is not a regular file, so it is left alone")
        if not overwrite:
            refuse_existing(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with _new_draft(target, 0o600 if private or target.exists() else 0o666) as draft:
            yield draft
            flush(draft)
            if not overwrite:
                with contextlib.suppress(OSError):  # The name is taken, or the disk has no links.
                    os.link(draft, target)  # Unlike a rename, it never replaces.
                    return
                refuse_existing(path)
            elif not private:
                with contextlib.suppress(OSError):  # No earlier file, or a disk with no modes.
                    _copy_access(target, draft)
            draft.replace(target)


def write_together(contents: dict[Path, bytes], *, overwrite: bool) -> None:
    """Every file is on the disk before the first takes its place, and no signal parts them."""
    with stops_delayed(), contextlib.ExitStack() as stack:
        for path, content in reversed(contents.items()):
            draft = stack.enter_context(atomic(path, overwrite=overwrite))
            draft.write_bytes(content)
            flush(draft)


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory()
    with finally_even_if_stopped(folder.cleanup):
        yield Path(folder.name)


def make_private(paths: Iterable[Path]) -> None:
    """Closes to other users what an earlier release left open, where that is allowed."""
    for path in paths:
        with contextlib.suppress(OSError):
            if not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)


def remove_drafts(path: Path) -> None:
    """Clears what killed writers left. The caller must hold a lock that keeps live ones out."""
    for draft in _drafts(path):
        draft.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content)


def utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, utf8(text))


def refuse_existing(path: PathLike) -> None:
    if os.path.lexists(path):
        overwrite = keyword("overwrite", True)
        raise NameTakenError(f"{path}: already exists; choose another name, or pass {overwrite}")


def finite_or_null(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: finite_or_null(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [finite_or_null(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Format(NamedTuple):
    """A kind of stored JSON record, and the newest version of it."""

    name: str
    version: int

    def dumps(self, fields: dict[str, Any]) -> str:
        record = {"format": self.name, "version": self.version, **fields}
        return json.dumps(finite_or_null(record), indent=1, allow_nan=False) + "\n"

    def loads(self, text: str | bytes, source: PathLike) -> dict[str, Any]:
        """The fields that `dumps` was given."""
        try:
            record = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}: the file is damaged or cut short ({error})") from None
        if not isinstance(record, dict) or record.pop("format", None) != self.name:
            raise InputError(f"{source}: not in the format {self.name!r}")
        version = record.pop("version", None)
        if type(version) is not int or not 1 <= version <= self.version:
            raise InputError(
                f"{source}: has version {version!r} of the format {self.name!r}, and this release "
                f"reads up to version {self.version}; upgrade wfsl_ext"
            )
        return record

    def write(self, path: PathLike, fields: dict[str, Any]) -> None:
        write_text(path, self.dumps(fields))

    def read(self, path: PathLike) -> dict[str, Any]:
        with file_errors(path):
            return self.loads(Path(path).read_bytes(), path)
