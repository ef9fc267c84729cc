"""Lists a folder's pictures for an encoder."""

import dataclasses
import unicodedata
from pathlib import Path

import numpy as np

from wfsl_ext._core.listing import name_some
from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.images.layouts.folders import (
    inner_folders,
    omissions,
    pictures_in,
    refuse_splits,
)
from wfsl_ext.data.images.layouts.source import children
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.names import is_label
from wfsl_ext.data.readers.texts import column_names, read_texts
from wfsl_ext.errors import InputError

_FOR_FOLDERS = {"labelled", "dimensions", "limits", "guesses", "class_folders"}
_TABLES, _FILE = ("metadata.csv", "metadata.jsonl", "metadata.parquet"), "file_name"


def _table_in(folder: Path, choices: Choices) -> Path | None:
    """Hugging Face's table of a folder's pictures, unless it gives only captions or the like."""
    for path in filter(Path.is_file, (folder / name for name in _TABLES)):
        names = column_names(str(path), Choices(limits=choices.limits))
        if _FILE in names and (choices.label_column or any(map(is_label, names))):
            return path
    return None


def _from_table(table: Path, paths: list[Path], choices: Choices) -> Inputs[list[Path]]:
    rows = read_texts(str(table), dataclasses.replace(choices, text_column=_FILE))
    listed = [table.parent / name.replace("\\", "/") for name in rows.items]
    if absent := [str(path) for path in listed if not path.is_file()]:
        raise InputError(f"{table}: lists pictures that are not there: {name_some(absent)}")
    choices.guesses.append(f"{table.parent}: the labels are taken from {table.name}")
    if others := [path.name for path in sorted(set(paths) - set(listed))]:
        choices.guesses.append(f"{table}: pictures not listed are left out: {name_some(others)}")
    return Inputs(listed, rows.labels, class_names=rows.class_names)


def _refuse_other_readings(root: Path, paths: list[Path], choices: Choices) -> None:
    top, deepest = (keyword("class_folders", level) for level in ("top", "deepest"))
    refuse_splits(root, paths, f", or give {top} if they are classes")
    for folder in children(root, folders=True):
        if table := _table_in(folder, choices):
            raise InputError(
                f"{root}: {table} has labels of its own; name {folder}, or give {top} to ignore it"
            )
    if inner := inner_folders(root, paths):
        raise InputError(
            f"{root}: has pictures in folders within folders, {name_some(inner)}; say which are "
            f"the classes, with {top} or {deepest}"
        )


def _from_folders(root: Path, paths: list[Path], choices: Choices) -> Inputs[list[Path]]:
    if loose := [path.name for path in paths if path.parent == root]:
        paths = paths[len(loose) :]
        names = name_some(loose)
        choices.guesses.append(f"{root}: pictures in no class folder are left out: {names}")
    if not paths:
        raise InputError(
            f"{root}: has no class folders; put each picture in one named for its class, or list "
            f"them in {_TABLES[0]}, with the columns {_FILE} and label"
        )
    if choices.class_folders is None:
        _refuse_other_readings(root, paths, choices)
    level = -2 if choices.class_folders == "deepest" else len(root.parts)
    # macOS stores an accent apart from its letter.
    labels = [unicodedata.normalize("NFC", path.parts[level]) for path in paths]
    choices.limits.check_classes(len(set(labels)))
    return Inputs(paths, np.array(labels))


def list_pictures(root: Path, choices: Choices) -> Inputs[list[Path]]:
    """Class folders, a table of labels or, where no labels are needed, any folder."""
    if (level := choices.class_folders) not in (None, "top", "deepest"):
        raise InputError(f"{argument('class_folders')} must be 'top' or 'deepest', got {level!r}")
    table = _table_in(root, choices) if choices.labelled and level is None else None
    for field in () if table else dataclasses.fields(choices):
        if field.name not in _FOR_FOLDERS and getattr(choices, field.name) != field.default:
            choices.refuse(field.name, because=f"{root} is a folder of pictures")
    paths = pictures_in(root)
    left_out = omissions(root, children(root, folders=True), paths)
    if not paths:
        raise InputError(". ".join([f"{root}: holds no pictures", *left_out]))
    for path in paths:
        choices.limits.check_file(path)
    choices.guesses.extend(left_out)
    if choices.labelled:
        return _from_table(table, paths, choices) if table else _from_folders(root, paths, choices)
    return Inputs(paths, None, [("file", [path.relative_to(root).as_posix() for path in paths])])
