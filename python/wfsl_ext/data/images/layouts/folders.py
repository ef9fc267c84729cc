"""Folders of class folders."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from wfsl_ext.data.images.class_splits import split_by_hash
from wfsl_ext.data.images.layouts.source import SPLIT_NAMES, Sources, children, file_source
from wfsl_ext.data.images.pictures import FORMATS

_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
# Refused by name when they are read, and not passed over in silence.
_UNSUPPORTED_SUFFIXES = {".heic", ".heif", ".avif", ".jxl"}


def is_picture(path: Path) -> bool:
    if path.suffix.lower() in _SUFFIXES | _UNSUPPORTED_SUFFIXES:
        return True
    try:
        Image.open(path, formats=FORMATS).close()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    return True


def own_pictures(folder: Path) -> list[Path]:
    return list(filter(is_picture, children(folder, folders=False)))


def pictures_in(folder: Path) -> list[Path]:
    """With those of its subfolders, but not through a link that leads back up."""
    inner = children(folder, folders=True)
    below = (child for child in inner if not folder.resolve().is_relative_to(child.resolve()))
    return own_pictures(folder) + [path for child in below for path in pictures_in(child)]


def labelled_in(class_folders: Iterable[Path]) -> list[tuple[str, Path]]:
    return [(folder.name, path) for folder in class_folders for path in pictures_in(folder)]


def split_folders(root: Path) -> dict[str, Path]:
    present = {folder.name.lower(): folder for folder in children(root, folders=True)}
    return {s: present[n] for s, names in SPLIT_NAMES.items() for n in names if n in present}


def divided(layout: str, labelled: list[tuple[str, Path]], split_of: dict[str, str]) -> Sources:
    parts: dict[str, list[tuple[str, Path]]] = {}
    for label, path in labelled:
        if label in split_of:
            parts.setdefault(split_of[label], []).append((label, path))
    return {split: file_source(layout, part) for split, part in parts.items()}


def by_split(root: Path) -> Sources:
    """`<split>/<class>/<image>`."""
    named = split_folders(root)
    if len(named) == 1 and all(map(own_pictures, children(root, folders=True))):
        return {}  # A class that happens to be called "train".
    found = {split: labelled_in(children(folder, folders=True)) for split, folder in named.items()}
    return {split: file_source("split folders", pairs) for split, pairs in found.items() if pairs}


def by_class(root: Path) -> Sources:
    """`<class>/<image>`, whose classes we divide."""
    labelled = labelled_in(children(root, folders=True))
    if not labelled:
        return {}
    whole = file_source("class folders", labelled)
    return {**divided(whole.layout, labelled, split_by_hash(whole.classes)), "all": whole}
