"""What is known of each data set before any file is read."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from wfsl_ext.errors import InputError

SPLITS = ("train", "val", "test")


class Remote(NamedTuple):
    url: str
    name: str  # What the file is saved as.
    md5: str | None = None


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    size: int
    where: str  # How to get it.
    grey: bool = False
    strokes: bool = False  # Dark ink on white, so that a turned or mirrored class is a new class.
    test_ways: int = 5
    standard: dict[str, tuple[int, int]] = field(default_factory=dict)  # Classes and images.
    remotes: tuple[Remote, ...] = ()
    like: str | None = None  # Another data set, for whose networks the pictures are prepared.

    @property
    def inverted(self) -> bool:
        """Whether a network sees ink as 1, and paper as 0."""
        return KINDS[self.like].strokes if self.like else self.strokes

    def prepared_like(self, other: "Kind") -> "Kind":
        if other.name == self.name:
            return self
        return replace(self, like=other.name, size=other.size, grey=other.grey)


_OMNIGLOT = "https://github.com/brendenlake/omniglot/raw/master/python/"
_ZENODO = "https://zenodo.org/record/7978538"
_CIFAR = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
_HUNDRED_CLASSES = {"train": (64, 38_400), "val": (16, 9_600), "test": (20, 12_000)}

_KINDS = (
    Kind(
        "omniglot",
        "Omniglot",
        28,
        f"images_background.zip and images_evaluation.zip from {_OMNIGLOT}, zipped or unpacked",
        grey=True,
        strokes=True,
        test_ways=20,
        standard={"train": (1028, 20_560), "val": (172, 3_440), "test": (423, 8_460)},
        remotes=tuple(
            Remote(_OMNIGLOT + name, name, md5)
            for name, md5 in (
                ("images_background.zip", "68d2efa1b9178cc56df9314c21c6e718"),
                ("images_evaluation.zip", "6b91aef0f799c5bb55b94e3f2daec811"),
            )
        ),
    ),
    Kind(
        "miniimagenet",
        "miniImageNet",
        84,
        f"the three mini-imagenet-cache-*.pkl from {_ZENODO}, or train.csv, val.csv and test.csv "
        "beside their images",
        standard=_HUNDRED_CLASSES,
        remotes=tuple(
            Remote(f"{_ZENODO}/files/{name}", name)
            for name in (f"mini-imagenet-cache-{s}.pkl" for s in ("train", "validation", "test"))
        ),
    ),
    Kind(
        "tieredimagenet",
        "tieredImageNet",
        84,
        f"each split's *_images_png.pkl and *_labels.pkl from {_ZENODO} (12 GB)",
        standard={"train": (351, 448_695), "val": (97, 124_261), "test": (160, 206_209)},
        remotes=tuple(
            Remote(f"{_ZENODO}/files/tiered-imagenet-{name}", name)
            for name in (f"{s}_{part}.pkl" for s in SPLITS for part in ("labels", "images_png"))
        ),
    ),
    Kind(
        "cifar-fs",
        "CIFAR-FS",
        32,
        f"{_CIFAR}, packed or unpacked",
        standard=_HUNDRED_CLASSES,
        remotes=(Remote(_CIFAR, "cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"),),
    ),
    Kind("folder", "Class folders", 84, "<class>/<image> or <split>/<class>/<image> folders"),
)
KINDS = {kind.name: kind for kind in _KINDS}


def plain(name: str) -> str:
    """Makes one name of mini-imagenet, mini_imagenet and miniImageNet."""
    return re.sub(r"[-_ ]", "", name.lower())


def kind_named(name: str) -> Kind:
    for kind in KINDS.values():
        if plain(kind.name) == plain(name):
            return kind
    raise InputError(f"there is no data set {name!r}; choose from {', '.join(KINDS)}")
