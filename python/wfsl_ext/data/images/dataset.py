"""A data set, whose splits are decoded when they are asked for."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wfsl_ext._core.arguments import as_count
from wfsl_ext._core.spelling import keyword
from wfsl_ext._core.storage import PathLike
from wfsl_ext.data.embeddings import GuessWarning
from wfsl_ext.data.images.cache import Decoding, decoded, default_folder
from wfsl_ext.data.images.catalog import KINDS, SPLITS, Kind, kind_named
from wfsl_ext.data.images.download import download as fetch
from wfsl_ext.data.images.finding import find_dataset, named_folders
from wfsl_ext.data.images.layouts.folders import omissions
from wfsl_ext.data.images.layouts.source import Sources, children
from wfsl_ext.data.images.levels import as_white_level, range_warning
from wfsl_ext.data.images.pictures import deep_extremes
from wfsl_ext.data.images.split import ImageSplit
from wfsl_ext.data.limits import Limits
from wfsl_ext.errors import InputError, warn_caller
from wfsl_ext.progress import Progress


class MissingDataError(InputError):
    """A folder does not hold the data set."""


@dataclass(eq=False, repr=False)
class ImageDataset:
    """A data set that `open_dataset` found. Each split is decoded when it is first asked for.

    Attributes:
        root: the folder that holds its files.
        size: the side of its square pictures, in pixels.
        white_level: the value of white in pictures with more than 8 bits, if one was given.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import protonet
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> data = protonet.open_dataset("folder", "shades", size=16, cache="cache")
        >>> data.channels, [len(data.split(name).classes) for name in ("train", "val", "test")]
        (3, [6, 2, 2])
    """

    kind: Kind
    root: Path
    _sources: Sources
    size: int
    _cache: Path
    _limits: Limits
    _progress: Progress
    white_level: float | None = None

    def __post_init__(self) -> None:
        self._splits: dict[str, ImageSplit] = {}
        self._split_of: dict[str, str] = {}
        for name, source in self._sources.items():
            self._keep_apart(name, source.classes)

    @property
    def channels(self) -> int:
        """1 for grey pictures, and 3 for colour."""
        return 1 if self.kind.grey else 3

    def split(self, name: str) -> ImageSplit:
        """The `ImageSplit` called `"train"`, `"val"` or `"test"`.

        A plain folder of class folders also has `"all"`, which holds every class.
        """
        if name not in self._splits:
            self._splits[name] = self._decode(name)
        return self._splits[name]

    def _keep_apart(self, split: str, classes: Iterable[str]) -> None:
        for label in sorted(classes) if split in SPLITS else ():
            if (other := self._split_of.setdefault(label, split)) != split:
                raise InputError(
                    f"{self.root}: class {label!r} is in both {other} and {split}, but few-shot "
                    "splits share no class; name one folder of class folders to have it divided"
                )

    def _stem(self, split: str) -> Path:
        """The usual decoding adds nothing to the name, so that earlier caches are still found."""
        place = hashlib.sha256(os.fsencode(self.root.resolve()))
        if self.white_level is not None or self.kind.grey != KINDS[self.kind.name].grey:
            place.update(ascii((self.kind.grey, self.white_level)).encode())
        return self._cache / f"{self.kind.name}-{split}-{self.size}px-{place.hexdigest()[:12]}"

    def _decode(self, name: str) -> ImageSplit:
        if name not in self._sources:
            advice = f"expected {self.kind.where}"
            if list(self._sources) == ["all"]:
                advice = "dividing it takes six classes or more"
            raise InputError(
                f"{self.root}: has no split {name!r}, only {', '.join(self._sources)}; {advice}"
            )
        source, stem = self._sources[name], self._stem(name)
        how = Decoding(self.size, self.kind.grey, self.white_level, not self.kind.standard)
        stored = decoded(stem, source, how, self._limits, self._progress)
        if how.may_be_deep:
            extremes = deep_extremes(source.files) if stored.extremes is None else stored.extremes
            if sentence := range_warning(self.root, extremes, self.white_level):
                warn_caller(sentence, GuessWarning)
        if not source.numbered:
            self._keep_apart(name, stored.classes)
        split = ImageSplit(name, self.kind, source.layout, stored)
        if not split.is_standard:
            classes, pictures = self.kind.standard[name]
            self._progress.note(
                f"{self.kind.title}'s {name} split has {len(stored.labels):,} pictures in "
                f"{len(stored.classes):,} classes here, and {pictures:,} in {classes:,} as "
                "published, so results cannot be compared with published ones."
            )
        return split


def _missing(kind: Kind, folder: Path) -> MissingDataError:
    sentences = [
        f"{folder}: {'found no' if folder.is_dir() else 'no such folder for'} {kind.title}; "
        f"it should hold {kind.where}"
        + (f"; {keyword('download', True)} fetches that" if kind.remotes else "")
    ]
    if folder.is_dir() and not kind.standard:
        sentences += omissions(folder, children(folder, folders=True), ())
    return MissingDataError(". ".join(sentences))


def open_dataset(
    name: str,
    folder: PathLike,
    *,
    size: int | None = None,
    download: bool = False,
    cache: PathLike | None = None,
    limits: Limits | None = None,
    progress: Progress | None = None,
    shared: bool = False,
    white_level: float | None = None,
    like: str | None = None,
) -> ImageDataset:
    """Finds a data set in a folder, or in a subfolder of the data set's name.

    Args:
        name: `omniglot`, `miniimagenet`, `tieredimagenet`, `cifar-fs` or `folder`.
        folder: where to look. It is only read, unless `download` is set.
        size: the pictures' side in pixels. By default the published one, or 84.
        download: fetch the files if a split is missing.
        cache: where decoded pictures are kept. By default `$WFSL_CACHE`, or `~/.cache/wfsl`.
        limits: the largest files to accept.
        progress: shows the decoding and the downloads.
        shared: the folder holds several data sets, so bare split folders belong to none of them.
        white_level: the value of white in pictures with more than 8 bits a channel, such as 4095
            for 12 bits in 16-bit files. By default 65535.
        like: prepare the pictures for a network that was trained on this other data set. With
            `omniglot` they are grey and inverted, and by default 28 pixels wide.

    Returns:
        An `ImageDataset`, whose splits share no class. For `folder`, the pictures lie at
        `<split>/<class>/<image>`, or at `<class>/<image>`. In the second case 64% of the classes
        go to training, 16% to validation and 20% to testing.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import protonet
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> data = protonet.open_dataset("folder", "shades", size=16, cache="cache")
        >>> len(data.split("all"))
        30
    """
    kind, folder = kind_named(name), Path(os.path.expanduser(folder))
    kind = kind if like is None else kind.prepared_like(kind_named(like))
    white_level = as_white_level(white_level)
    size = kind.size if size is None else as_count("size", size)
    limits, progress = limits or Limits(), progress or Progress()
    if folder.is_file():
        raise InputError(f"{folder}: is a file; name the folder that holds it")
    root, sources = find_dataset(kind, folder, shared)
    if download and kind.remotes and not sources.keys() >= set(SPLITS):
        target = root if sources else next(iter(named_folders(kind, folder)), folder)
        if shared and not sources and target == folder:
            target = folder / kind.name
        for remote in kind.remotes:
            fetch(remote, target, limits, progress)
        root, sources = find_dataset(kind, folder, shared)
    if not sources:
        raise _missing(kind, folder)
    for sentence in dict.fromkeys(s for source in sources.values() for s in source.omissions):
        warn_caller(sentence, GuessWarning)
    cache = default_folder() if cache is None else Path(os.path.expanduser(cache))
    return ImageDataset(kind, root, sources, size, cache, limits, progress, white_level)
