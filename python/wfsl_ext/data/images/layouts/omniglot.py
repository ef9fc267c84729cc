"""Omniglot: `<Alphabet>/characterNN/*.png`, zipped, unpacked, or with both sets merged."""

import itertools
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from wfsl_ext.data.images.class_splits import omniglot_split
from wfsl_ext.data.images.layouts.contents import unzipped
from wfsl_ext.data.images.layouts.folders import divided, pictures_in
from wfsl_ext.data.images.layouts.source import Listing, Source, Sources, children, is_hidden
from wfsl_ext.data.images.pictures import Encoded
from wfsl_ext.data.limits import Limits

_SETS = ("images_background", "images_evaluation")

_Member = tuple[str, Path, zipfile.ZipInfo]  # Label, archive, entry.


def _characters(folder: Path, depth: int = 2) -> Iterator[Path]:
    for child in children(folder, folders=True):
        if child.name in _SETS and depth:  # Unpacking may put a set in a folder of its own name.
            yield from _characters(child, depth - 1)
        elif omniglot_split(child.name, ""):
            yield from children(child, folders=True)


def _unpacked(root: Path) -> Sources:
    characters = {f"{path.parent.name}/{path.name}": path for path in _characters(root)}
    pictures = [
        (split, label, path)
        for label, folder in characters.items()
        if (split := omniglot_split(*label.split("/")))
        for path in pictures_in(folder)
    ]
    return divided("alphabet folders", root, characters.values(), pictures)


def _pictures(members: list[_Member], limits: Limits) -> Iterator[Encoded]:
    for path, run in itertools.groupby(members, key=lambda member: member[1]):
        limits.check_file(path)
        with unzipped(path) as archive:
            for _, _, entry in run:
                limits.check_unpacked(entry.file_size, entry.filename)
                yield Encoded(f"{path}: {entry.filename}", archive.read(entry))


def _read(members: list[_Member], limits: Limits) -> Listing:
    ordered = sorted(members, key=lambda member: (member[0], member[2].filename))
    return Listing([label for label, _, _ in ordered], _pictures(ordered, limits))


def _zipped(archives: list[Path]) -> Sources:
    found: dict[str, list[_Member]] = {}
    for path in archives:
        with unzipped(path) as archive:
            for entry in archive.infolist():
                parts = entry.filename.split("/")
                is_picture = parts[-1].lower().endswith(".png") and not any(map(is_hidden, parts))
                if len(parts) < 3 or not is_picture:
                    continue
                if split := omniglot_split(*parts[-3:-1]):
                    found.setdefault(split, []).append(("/".join(parts[-3:-1]), path, entry))
    return {
        split: Source("zip", archives, partial(_read, members), frozenset(m[0] for m in members))
        for split, members in found.items()
    }


def alphabets(root: Path) -> Sources:
    archives = [path for name in _SETS if (path := root / f"{name}.zip").is_file()]
    # Each split draws on both sets, so one archive alone is not the data set.
    return _zipped(archives) if len(archives) == len(_SETS) else _unpacked(root)
