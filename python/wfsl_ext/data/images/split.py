"""The decoded pictures of one split, as a network takes them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext.data.images.cache import Decoded
from wfsl_ext.data.images.catalog import Kind

Rows = NDArray[np.int64]

_QUARTER_TURNS = 4


def as_batch(pixels: NDArray[np.uint8], kind: Kind, device: torch.device | str) -> Tensor:
    """`[B, size, size, channels]` pixels, as a network for this kind of data takes them."""
    if kind.inverted:
        pixels = 255 - pixels
    return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2).contiguous() / 255


@dataclass(frozen=True, eq=False)
class ImageSplit:
    """The labelled pictures of one split, as `ImageDataset.split` returns them.

    `len(split)` is its number of rows. On Omniglot, each quarter turn of a character is a class of
    its own: with M stored pictures, row `view * M + i` is picture `i`, turned `view` times.

    Attributes:
        name: `train`, `val`, `test` or `all`.
        kind: what is known of the data set, such as its published sizes.
        layout: the name of the arrangement of files that it was read from.
        stored: the decoded pictures, mapped from the cache on disk.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import protonet
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> data = protonet.open_dataset("folder", "shades", size=16, cache="cache")
        >>> split = data.split("all")
        >>> split.labels[:4].tolist(), list(split.batch(split.members[0]).shape)
        (['0', '0', '0', '1'], [3, 3, 16, 16])
    """

    name: str
    kind: Kind = field(repr=False)
    layout: str
    stored: Decoded = field(repr=False)

    @property
    def views(self) -> int:
        """How many rows each stored picture gives: 4 on Omniglot, and otherwise 1."""
        return _QUARTER_TURNS if self.kind.strokes else 1

    def __len__(self) -> int:
        return self.views * len(self.stored.labels)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        if not self.kind.strokes:
            return self.stored.classes
        angles = range(0, 360, 360 // self.views)
        return tuple(f"{name}/rot{angle:03}" for angle in angles for name in self.stored.classes)

    @cached_property
    def targets(self) -> Rows:
        """`[rows]`, each row's position in `classes`."""
        firsts = np.arange(self.views)[:, None] * len(self.stored.classes)
        return (firsts + self.stored.labels).ravel()

    @property
    def labels(self) -> NDArray[np.str_]:
        """`[rows]`, the name of each row's class."""
        return np.array(self.classes)[self.targets]

    @cached_property
    def members(self) -> list[Rows]:
        """The rows of each class, in the order of `classes`."""
        ends = np.bincount(self.targets).cumsum()
        return np.split(np.argsort(self.targets, kind="stable"), ends[:-1])

    @property
    def smallest_class(self) -> tuple[str, int]:
        """The name of the class with the fewest pictures, and how many it has."""
        sizes = np.bincount(self.stored.labels)
        return self.stored.classes[sizes.argmin()], int(sizes.min())

    @property
    def is_standard(self) -> bool:
        """Whether it has the published numbers of classes and pictures."""
        found = len(self.stored.classes), len(self.stored.labels)
        return self.kind.standard.get(self.name, found) == found

    def batch(self, rows: Rows, device: torch.device | str = "cpu") -> Tensor:
        """The pictures of these rows, as `[len(rows), channels, size, size]` floats in [0, 1].

        On Omniglot the strokes are 1 and the background is 0.
        """
        views, stored = np.divmod(rows, len(self.stored.labels))
        pixels = np.array(self.stored.pixels[stored])
        for turns in range(1, self.views):
            pixels[views == turns] = np.rot90(pixels[views == turns], turns, (1, 2))
        return as_batch(pixels, self.kind, device)
