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


@dataclass(frozen=True, eq=False)
class ImageSplit:
    """Labelled pictures. On Omniglot, each quarter turn of a character is a class of its own.

    Row `view * M + i` is stored picture `i` of `M`, turned `view` times.
    """

    name: str
    kind: Kind = field(repr=False)
    layout: str
    stored: Decoded = field(repr=False)

    @property
    def views(self) -> int:
        return _QUARTER_TURNS if self.kind.strokes else 1

    def __len__(self) -> int:
        return self.views * len(self.stored.labels)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        if not self.kind.strokes:
            return self.stored.classes
        angles = range(0, 360, 360 // self.views)
        return tuple(f"{name}/rot{angle:03}" for angle in angles for name in self.stored.classes)

    @cached_property
    def targets(self) -> Rows:
        """Each row's position in `classes`."""
        firsts = np.arange(self.views)[:, None] * len(self.stored.classes)
        return (firsts + self.stored.labels).ravel()

    @property
    def labels(self) -> NDArray[np.str_]:
        return np.array(self.classes)[self.targets]

    @cached_property
    def members(self) -> list[Rows]:
        """The rows of each class."""
        ends = np.bincount(self.targets).cumsum()
        return np.split(np.argsort(self.targets, kind="stable"), ends[:-1])

    @property
    def smallest_class(self) -> tuple[str, int]:
        sizes = np.bincount(self.stored.labels)
        return self.stored.classes[sizes.argmin()], int(sizes.min())

    @property
    def is_standard(self) -> bool:
        """Whether it has the published numbers of classes and pictures."""
        found = len(self.stored.classes), len(self.stored.labels)
        return self.kind.standard.get(self.name, found) == found

    def batch(self, rows: Rows, device: torch.device | str = "cpu") -> Tensor:
        """`[len(rows), channels, size, size]` in [0, 1]. Strokes are 1 on a ground of 0."""
        views, stored = np.divmod(rows, len(self.stored.labels))
        pixels = np.array(self.stored.pixels[stored])
        for turns in range(1, self.views):
            pixels[views == turns] = np.rot90(pixels[views == turns], turns, (1, 2))
        if self.kind.strokes:
            pixels = 255 - pixels
        return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2).contiguous() / 255
