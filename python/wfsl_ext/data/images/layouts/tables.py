"""miniImageNet, as Ravi and easyfsl distribute it: a table of picture files for each split."""

from pathlib import Path

from wfsl_ext.data.images.layouts.source import Source, Sources, file_source, files_by_split
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.texts import column_names, read_texts
from wfsl_ext.errors import InputError

_COLUMNS = {"Ravi": ("label", "filename"), "easyfsl": ("class_name", "image_name")}


def _table(path: Path) -> Source | None:
    header = {name.lower(): name for name in column_names(str(path), Choices())}
    layout = next((name for name, need in _COLUMNS.items() if set(need) <= set(header)), None)
    if layout is None:
        return None
    labels, names = (
        read_texts(str(path), Choices(text_column=header[column], labelled=False)).items
        for column in _COLUMNS[layout]
    )
    pairs = list(zip(labels, names, strict=True))
    for number, pair in enumerate(pairs, 2):
        if Path(*pair).is_absolute() or ".." in Path(*pair).parts:
            raise InputError(f"{path}: row {number} names a file outside the data set's folder")

    # The tables give no folder, and easyfsl's give no suffix.
    places = [
        f"{folder}{inner}{{1}}{suffix}"
        for folder in ("images/", "")
        for inner in ("", "{0}/")
        for suffix in ("", ".JPEG", ".jpg")
    ]
    for place in places:
        if (path.parent / place.format(*pairs[0])).is_file():
            source = file_source(layout, [(p[0], path.parent / place.format(*p)) for p in pairs])
            return source._replace(files=[path, *source.files])
    raise InputError(f"{path}: {names[0]} is neither in images/ nor in {labels[0]}/ beside it")


def find(root: Path) -> Sources:
    tables = files_by_split(root, "{}.csv")
    return {split: source for split, path in tables.items() if (source := _table(path))}
