"""What a layout finds, and the means that the layouts share."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wfsl_ext._core.storage import file_errors
from wfsl_ext.data.images.catalog import SPLITS
from wfsl_ext.data.images.pictures import Encoded, Picture
from wfsl_ext.data.limits import Limits

SPLIT_NAMES = {
    "train": ("base", "training", "train"),
    "val": ("valid", "validation", "val"),
    "test": ("novel", "testing", "test"),
}
# What operating systems and network disks keep beside the user's files: thumbnails and waste.
_NOT_THE_USERS = {
    *("__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "lost+found"),
}


class Listing(NamedTuple):
    labels: Sequence[str]
    pictures: Iterable[Picture]


class Source(NamedTuple):
    """One split, found but not yet read."""

    layout: str
    files: Sequence[Path]
    read: Callable[[Limits], Listing]
    classes: frozenset[str] = frozenset()  # If they are known without reading.
    numbered: bool = False  # Labels are numbers that may start anew in each split.
    omissions: Sequence[str] = ()  # Sentences that name what was there and was left out.


Sources = dict[str, Source]  # By split. Empty if the folder is not in this layout.


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _NOT_THE_USERS


def children(folder: Path, *, folders: bool) -> list[Path]:
    with file_errors(folder), os.scandir(folder) as entries:
        names = [e.name for e in entries if e.is_dir() == folders and not is_hidden(e.name)]
    return [folder / name for name in sorted(names)]


def files_by_split(root: Path, *patterns: str) -> dict[str, Path]:
    """For each split, the file that a pattern such as `{}.csv` names, in any letter case.

    Of several, the last pattern's is taken.
    """
    present = {path.name.lower(): path for path in children(root, folders=False)}
    return {
        split: present[name]
        for split in SPLITS
        for name in (p.format(word).lower() for p in patterns for word in SPLIT_NAMES[split])
        if name in present
    }


def file_source(layout: str, labelled: Iterable[tuple[str, Path]]) -> Source:
    """A split in which each picture is a file."""
    ordered = sorted(labelled, key=lambda pair: (pair[0], pair[1].name, pair[1].parts))
    labels, paths = [label for label, _ in ordered], [path for _, path in ordered]

    def pictures(limits: Limits) -> Iterator[Picture]:
        for path in paths:
            with file_errors(path):
                limits.check_file(path)
                yield Encoded(str(path), path.read_bytes())

    return Source(
        layout, paths, lambda limits: Listing(labels, pictures(limits)), frozenset(labels)
    )
