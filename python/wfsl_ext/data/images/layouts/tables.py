"""miniImageNet, as Ravi and easyfsl distribute it: a table of picture files for each split."""

import csv
from pathlib import Path

from wfsl_ext.data.damage import naming
from wfsl_ext.data.images.layouts.source import Source, Sources, file_source, files_by_split
from wfsl_ext.errors import InputError

_COLUMNS = {"Ravi": ("label", "filename"), "easyfsl": ("class_name", "image_name")}


def _table(path: Path) -> Source | None:
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        try:
            rows = [[cell.strip() for cell in row] for row in csv.reader(file) if any(row)]
        except csv.Error as error:
            raise InputError(str(error)) from None
    header = [name.lower() for name in rows[0]] if rows else []
    layout = next((name for name, need in _COLUMNS.items() if set(need) <= set(header)), None)
    if layout is None or len(rows) < 2:
        return None
    pairs = []
    for number, row in enumerate(rows[1:], 2):
        if len(row) != len(header):
            raise InputError(f"row {number} has {len(row)} cells, not {len(header)}")
        label, name = (row[header.index(column)] for column in _COLUMNS[layout])
        if Path(label, name).is_absolute() or ".." in Path(label, name).parts:
            raise InputError(f"row {number} names a file outside the data set's folder")
        pairs.append((label, name))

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
    label, name = pairs[0]
    raise InputError(f"its first picture, {name}, is neither in images/ nor in {label}/ beside it")


def find(root: Path) -> Sources:
    sources = {}
    for split, path in files_by_split(root, "{}.csv").items():
        with naming(path):
            if source := _table(path):
                sources[split] = source
    return sources
