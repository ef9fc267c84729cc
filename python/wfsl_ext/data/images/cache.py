"""Decodes a split once, into an array that is then mapped from disk."""

import hashlib
import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from wfsl_ext._core.storage import Format, atomic, file_errors, flush, make_private, remove_drafts
from wfsl_ext.data.images.layouts.source import Source
from wfsl_ext.data.images.levels import Extremes
from wfsl_ext.data.images.pictures import Encoded, Pixels, decode, deep_extremes
from wfsl_ext.data.limits import Limits
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress

CACHE_FORMAT = Format("wfsl_ext image cache", 1)
_CACHED_FILES = "*-*px-" + "[0-9a-f]" * 12 + ".*"
_BLANK = 192  # Below any pixel of a pale drawing that was laid on white and resized.


class Decoding(NamedTuple):
    size: int
    grey: bool
    white_level: float | None
    may_be_deep: bool  # The published pictures have 8 bits.


class Decoded(NamedTuple):
    pixels: Pixels  # [M, size, size, channels]
    labels: NDArray[np.int64]  # [M] Positions in `classes`.
    classes: tuple[str, ...]
    digest: str  # Of the pixels and their labels.
    fingerprint: str  # Of the files that they were read from.
    extremes: Extremes | None = None  # Their `deep_extremes`, if those were measured.


def default_folder() -> Path:
    if folder := os.environ.get("WFSL_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wfsl"


def _fingerprint(source: Source) -> str:
    digest = hashlib.sha256(ascii((source.layout, sorted(source.classes))).encode())
    for path in source.files:
        with file_errors(path):
            facts = path.stat()
        digest.update(ascii((path.parts[-2:], facts.st_size, facts.st_mtime_ns)).encode())
    return digest.hexdigest()


def read_cache(stem: Path) -> Decoded:
    index = CACHE_FORMAT.read(stem.with_suffix(".json"))
    pixels = np.load(stem.with_suffix(".npy"), mmap_mode="r")
    labels = np.array(index["labels"], dtype=np.int64)
    if len(pixels) != len(labels):
        raise InputError(f"{stem}: the pictures and their index differ in length")
    facts = index["digest"], index["fingerprint"], index.get("extremes")
    return Decoded(pixels, labels, tuple(index["classes"]), *facts)


def _write(stem: Path, source: Source, how: Decoding, limits: Limits, progress: Progress) -> None:
    size, grey, white_level, may_be_deep = how
    index: dict[str, object] = {"fingerprint": _fingerprint(source), "pale": "on black"}
    names, pictures = source.read(limits)
    if not names:
        raise InputError(f"{source.files[0]}: holds no picture of this split")
    classes, labels = np.unique(names, return_inverse=True)
    shape = (len(labels), size, size, 1 if grey else 3)
    limits.check_unpacked(math.prod(shape), f"the decoded pictures of {source.files[0].parent}")
    digest = hashlib.sha256(labels.astype("<i8").tobytes())
    # Written, not mapped: a full disk would kill a process that fills a mapping.
    with (
        atomic(stem.with_suffix(".json"), private=True) as index_draft,
        atomic(stem.with_suffix(".npy"), private=True) as draft,
        draft.open("wb") as file,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        with progress.task(f"Decoding {stem.name.rpartition('-')[0]}", len(labels)) as task:
            for picture in pictures:
                if isinstance(picture, Encoded):
                    picture = picture._replace(white_level=white_level)
                content = decode(picture, size, grey).tobytes()
                digest.update(content)
                file.write(content)
                task.advance()
        file.flush()
        index |= {"extremes": deep_extremes(source.files)} if may_be_deep else {}
        index |= {"digest": digest.hexdigest(), "classes": classes.tolist()}
        CACHE_FORMAT.write(index_draft, index | {"labels": labels.tolist()})
        flush(draft)
        flush(index_draft)
        # The index comes last and vouches for the pictures, so the old one must go first.
        stem.with_suffix(".json").unlink(missing_ok=True)


def _if_current(stem: Path, source: Source) -> Decoded | None:
    try:
        found, index = read_cache(stem), CACHE_FORMAT.read(stem.with_suffix(".json"))
    except (OSError, ValueError, EOFError, KeyError, TypeError):
        return None
    may_hide_drawings = "folders" in source.layout and "pale" not in index  # Before release 0.3.
    if may_hide_drawings and (found.pixels.min((1, 2, 3)) >= _BLANK).any():
        return None
    return found if found.fingerprint == _fingerprint(source) else None


def decoded(
    stem: Path, source: Source, how: Decoding, limits: Limits, progress: Progress
) -> Decoded:
    """Reads the cache at `stem`, having first made it if it is absent, cut short or stale."""
    with file_errors(stem.parent):
        stem.parent.mkdir(0o700, parents=True, exist_ok=True)
        make_private(stem.parent.glob(_CACHED_FILES))  # The folder may hold the user's own too.
        if found := _if_current(stem, source):  # With no lock, which a read-only disk would refuse.
            return found
        with FileLock(stem.with_suffix(".lock"), mode=0o600):
            if found := _if_current(stem, source):  # Another rank has made it meanwhile.
                return found
            remove_drafts(stem.with_suffix(".npy"))
            _write(stem, source, how, limits, progress)
            return read_cache(stem)
