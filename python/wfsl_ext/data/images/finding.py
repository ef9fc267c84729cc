"""Finds a data set in a folder, whatever its layout."""

from collections.abc import Callable, Iterator
from pathlib import Path

from wfsl_ext.data.images.catalog import Kind, plain
from wfsl_ext.data.images.layouts import cifar, folders, omniglot, split_files, tables
from wfsl_ext.data.images.layouts.source import Sources, children
from wfsl_ext.errors import InputError

# In the order that they are tried.
_LAYOUTS: dict[str, tuple[Callable[[Path], Sources], ...]] = {
    "omniglot": (omniglot.alphabets, folders.by_split),
    "miniimagenet": (split_files.MINI_REN, split_files.MINI_GIDARIS, tables.find, folders.by_split),
    "tieredimagenet": (split_files.TIERED_REN, split_files.TIERED_NPZ, folders.by_split),
    "cifar-fs": (split_files.CIFAR_PICKLES, cifar.batches, cifar.class_folders, folders.by_split),
    "folder": (folders.by_split, folders.by_class),
}
_ANONYMOUS = (folders.by_split, tables.find)  # These do not show which data set they hold.
_OTHER_FOLDER_NAMES = {"cifar-fs": ("cifar100",), "omniglot": ("omniglotpy", "omniglotmaster")}
_WRAPPERS = ("data", "python")


def named_folders(kind: Kind, folder: Path) -> list[Path]:
    names = (plain(kind.name), *_OTHER_FOLDER_NAMES.get(kind.name, ()))
    inside = children(folder, folders=True) if folder.is_dir() and kind.standard else []
    return [child for child in inside if plain(child.name) in names]


def _roots(kind: Kind, folder: Path, is_own: bool, depth: int = 3) -> Iterator[Path]:
    """The folder, and those inside that a download or another tool may have put the files in."""
    named = named_folders(kind, folder) if depth else []
    for child in named:
        yield from _roots(kind, child, True, depth - 1)
    yield folder
    for wrapper in _WRAPPERS if is_own and depth and kind.standard else ():
        if (folder / wrapper).is_dir():
            yield from _roots(kind, folder / wrapper, True, depth - 1)


def find_dataset(kind: Kind, folder: Path, shared: bool) -> tuple[Path, Sources]:
    faults = []
    for root in _roots(kind, folder, not shared) if folder.is_dir() else ():
        for layout in _LAYOUTS[kind.name]:
            if shared and root == folder and layout in _ANONYMOUS:
                continue
            try:
                if sources := layout(root):
                    return root, sources
            except InputError as fault:  # It matters only if no other layout is there.
                faults.append(fault)
    if faults:
        raise faults[0]
    return folder, {}
