"""Lists a folder's pictures for an encoder."""

import dataclasses
import unicodedata
from pathlib import Path

import numpy as np

from wfsl_ext._core.listing import name_some
from wfsl_ext.data.images.layouts.folders import (
    labelled_in,
    omissions,
    own_pictures,
    pictures_in,
    split_folders,
)
from wfsl_ext.data.images.layouts.source import children
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.errors import InputError

_FOR_FOLDERS = {"labelled", "dimensions", "limits", "guesses"}


def _in_class_folders(root: Path, choices: Choices) -> Inputs[list[Path]]:
    folders = children(root, folders=True)
    splits = list(split_folders(root).values())
    if splits and not any(map(own_pictures, splits)) and any(map(pictures_in, splits)):
        raise InputError(f"{root}: is divided into splits; name one of them, such as {splits[0]}")
    labelled = labelled_in(folders)
    left_out = omissions(root, folders, (path for _, path in labelled))
    if not labelled:
        advice = "put each picture in one named for its class"
        raise InputError(". ".join([f"{root}: has no class folders; {advice}", *left_out]))
    if loose := own_pictures(root):
        names = name_some([path.name for path in loose])
        choices.guesses.append(f"{root}: pictures in no class folder are left out: {names}")
    choices.guesses.extend(left_out)
    choices.limits.check_classes(len({label for label, _ in labelled}))
    # macOS stores an accent apart from its letter.
    labels = np.array([unicodedata.normalize("NFC", label) for label, _ in labelled])
    return Inputs([path for _, path in labelled], labels)


def _unlabelled(root: Path, choices: Choices) -> Inputs[list[Path]]:
    paths = pictures_in(root)
    left_out = omissions(root, children(root, folders=True), paths)
    if not paths:
        raise InputError(". ".join([f"{root}: holds no pictures", *left_out]))
    choices.guesses.extend(left_out)
    return Inputs(paths, None, [("file", [path.relative_to(root).as_posix() for path in paths])])


def list_pictures(root: Path, choices: Choices) -> Inputs[list[Path]]:
    """Class folders or, where no labels are needed, any folder. The order is that of the names."""
    for field in dataclasses.fields(choices):
        if field.name not in _FOR_FOLDERS and getattr(choices, field.name) != field.default:
            choices.refuse(field.name, because=f"{root} is a folder of pictures")
    found = _in_class_folders(root, choices) if choices.labelled else _unlabelled(root, choices)
    for path in found.items:
        choices.limits.check_file(path)
    return found
