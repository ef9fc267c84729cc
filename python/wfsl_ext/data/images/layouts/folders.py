"""Folders of class folders."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from wfsl_ext._core.listing import name_some
from wfsl_ext.data.embeddings import GuessWarning
from wfsl_ext.data.images.class_splits import split_by_hash
from wfsl_ext.data.images.layouts.source import SPLIT_NAMES, Sources, children, file_source
from wfsl_ext.data.images.pictures import FORMATS, begins_as_a_picture
from wfsl_ext.errors import InputError, warn_caller

Placed = tuple[str, str, Path]  # A picture's split, its class and its file.

_SUFFIXES = {
    *(".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".jp2", ".j2k", ".avif"),
    *(".heic", ".heif", ".hif", ".jxl"),  # Refused when they are read, and not passed over.
}
# Often kept beside the pictures that were made from them, so these are left out with a warning.
_FOREIGN_SUFFIXES = {
    *(".tga", ".pcx", ".ico", ".psd", ".xcf", ".qoi", ".sgi", ".ras", ".dds", ".xbm", ".xpm"),
    *(".svg", ".eps", ".exr", ".hdr", ".dcm", ".fits", ".jxr", ".pam"),
    *(".raw", ".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".raf", ".rw2"),
}
# Such as training_set, seg_test, val2017 and TrainData.
_SPLIT = re.compile(
    r"(?<![a-z])((?:train|test)(?:ing)?|val(?:id|idation)?|dev|eval(?:uation)?|base|novel|holdout)"
    r"(?:set|data|images)?(?![a-z])"
)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES or begins_as_a_picture(path)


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
    beside = children(root, folders=False)
    for folder in folders:
        files, name = list(_files_in(folder)), folder.relative_to(root).as_posix()
        if not files:
            empty.append(name)
        elif taken.isdisjoint(files):
            unreadable.append(name)
        else:
            beside += files
    foreign = (f for f in beside if f.suffix.lower() in _FOREIGN_SUFFIXES and f not in taken)
    findings = {
        # Each may be a whole class, so none goes unnamed.
        "folders with files but no readable picture": ", ".join(map(repr, unreadable)),
        "pictures in other formats": name_some([f.relative_to(root).as_posix() for f in foreign]),
    }
    formats = f"; the formats that are read are {', '.join(FORMATS)}"
    found = [f"{what} are left out: {names}{formats}" for what, names in findings.items() if names]
    if empty:
        found.append(f"folders with no picture are left out: {name_some(empty)}")
    return [f"{root}: {sentence}" for sentence in found]


def labelled_in(class_folders: Iterable[Path]) -> list[tuple[str, Path]]:
    return [(folder.name, path) for folder in class_folders for path in pictures_in(folder)]


def refuse_splits(root: Path, pictures: list[Path], advice: str = "") -> None:
    """Classes too may be called "train" or "steam_train", but they hold their own pictures."""
    tops = sorted({path.relative_to(root).parts[0] for path in pictures})
    splits = {root / name: found[1] for name in tops if (found := _SPLIT.search(name.lower()))}
    differ = len(set(splits.values())) > 1
    if 2 * len(splits) >= len(tops) and (differ or not all(map(own_pictures, splits))):
        first = min(splits, key=lambda split: "train" not in split.name.lower())
        raise InputError(f"{root}: is divided into splits; name one, such as {first}{advice}")


def inner_folders(root: Path, pictures: Iterable[Path]) -> list[str]:
    """Those below the top ones that may be classes. One name, as in `<class>/images`, cannot."""
    places = {path.parent.relative_to(root) for path in pictures}
    if len(places) > 1 and len({place.parts[1:] for place in places}) == 1:
        return []
    return sorted(place.as_posix() for place in places if len(place.parts) > 1)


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
    refuse_splits(root, paths := [path for _, path in labelled])
    if inner := inner_folders(root, paths):
        sentence = f"{root}: the top folders are the classes, and include {name_some(inner)}"
        warn_caller(sentence, GuessWarning)
    split_of = split_by_hash({label for label, _ in labelled})
    pictures = [(split_of[label], label, path) for label, path in labelled if split_of]
    pictures += [("all", label, path) for label, path in labelled]
    return divided("class folders", root, folders, pictures)
