"""Folders of class folders."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wfsl_ext._core.listing import name_some
from wfsl_ext.data.images.class_splits import split_by_hash
from wfsl_ext.data.images.layouts.source import SPLIT_NAMES, Sources, children, file_source
from wfsl_ext.data.images.pictures import FORMATS, begins_as_a_picture

Placed = tuple[str, str, Path]  # A picture's split, its class and its file.

_SUFFIXES = {
    *(".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".jp2", ".j2k", ".avif"),
}
# Refused by name when they are read, and not passed over in silence.
_UNSUPPORTED_SUFFIXES = {".heic", ".heif", ".jxl"}
# Often kept beside the pictures that were made from them, so these are left out with a warning.
_FOREIGN_SUFFIXES = {
    *(".tga", ".pcx", ".ico", ".psd", ".xcf", ".qoi", ".sgi", ".ras", ".dds", ".xbm", ".xpm"),
    *(".svg", ".eps", ".exr", ".hdr", ".dcm", ".fits", ".jxr", ".pam"),
    *(".raw", ".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".raf", ".rw2"),
}


def is_picture(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in _SUFFIXES or suffix in _UNSUPPORTED_SUFFIXES or begins_as_a_picture(path)


def own_pictures(folder: Path) -> list[Path]:
    return list(filter(is_picture, children(folder, folders=False)))


def _files_in(folder: Path) -> Iterator[Path]:
    """With those of its subfolders, but not through a link that leads back up."""
    yield from children(folder, folders=False)
    for child in children(folder, folders=True):
        if not folder.resolve().is_relative_to(child.resolve()):
            yield from _files_in(child)


def pictures_in(folder: Path) -> list[Path]:
    return list(filter(is_picture, _files_in(folder)))


def omissions(root: Path, folders: Iterable[Path], pictures: Iterable[Path]) -> list[str]:
    """Sentences that name what is in these folders of `root`, and is not among its `pictures`."""
    taken, empty, unreadable = set(pictures), [], []
    foreign = _foreign(root, children(root, folders=False), taken)
    for folder in folders:
        files, name = list(_files_in(folder)), folder.relative_to(root).as_posix()
        if not files:
            empty.append(name)
        elif taken.isdisjoint(files):
            unreadable.append(name)
        else:
            foreign += _foreign(root, files, taken)
    findings = {
        # Each may be a whole class, so none goes unnamed.
        "folders with files but no readable picture": ", ".join(map(repr, unreadable)),
        "pictures in other formats": name_some(foreign),
    }
    formats = f"; the formats that are read are {', '.join(FORMATS)}"
    found = [f"{what} are left out: {names}{formats}" for what, names in findings.items() if names]
    if empty:
        found.append(f"folders with no picture are left out: {name_some(empty)}")
    return [f"{root}: {sentence}" for sentence in found]


def _foreign(root: Path, files: Iterable[Path], taken: set[Path]) -> list[str]:
    others = (file for file in files if file.suffix.lower() in _FOREIGN_SUFFIXES)
    return [file.relative_to(root).as_posix() for file in others if file not in taken]


def labelled_in(class_folders: Iterable[Path]) -> list[tuple[str, Path]]:
    return [(folder.name, path) for folder in class_folders for path in pictures_in(folder)]


def split_folders(root: Path) -> dict[str, Path]:
    present = {folder.name.lower(): folder for folder in children(root, folders=True)}
    return {s: present[n] for s, names in SPLIT_NAMES.items() for n in names if n in present}


def divided(layout: str, root: Path, folders: Iterable[Path], pictures: list[Placed]) -> Sources:
    """The splits that these pictures make, each with a note of what else is in the `folders`."""
    parts: dict[str, list[tuple[str, Path]]] = {}
    for split, label, path in pictures:
        parts.setdefault(split, []).append((label, path))
    left_out = omissions(root, folders, (path for _, _, path in pictures)) if pictures else []
    return {s: file_source(layout, part)._replace(omissions=left_out) for s, part in parts.items()}


def by_split(root: Path) -> Sources:
    """`<split>/<class>/<image>`."""
    named = split_folders(root)
    if len(named) == 1 and all(map(own_pictures, children(root, folders=True))):
        return {}  # A class that happens to be called "train".
    split_of = {inner: split for split, at in named.items() for inner in children(at, folders=True)}
    pictures = [(split_of[at], at.name, path) for at in split_of for path in pictures_in(at)]
    return divided("split folders", root, split_of, pictures)


def by_class(root: Path) -> Sources:
    """`<class>/<image>`, whose classes we divide."""
    folders = children(root, folders=True)
    labelled = labelled_in(folders)
    split_of = split_by_hash({label for label, _ in labelled})
    pictures = [(split_of[label], label, path) for label, path in labelled if split_of]
    pictures += [("all", label, path) for label, path in labelled]
    return divided("class folders", root, folders, pictures)
