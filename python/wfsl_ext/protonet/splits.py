"""A split as training holds it: shortened for validation, and on the GPU if it fits."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from wfsl_ext.data.images import ImageSplit
from wfsl_ext.data.images.split import Rows

_MOST_OF_FREE_MEMORY = 0.25
_BYTES_AT_ONCE = 2**25


def shortened(split: ImageSplit, pictures: int | None) -> ImageSplit:
    """With at most so many pictures of each class, spread evenly over it."""
    if pictures is None:
        return split
    stored, kept = split.stored, []
    for rows in split.members[: len(stored.classes)]:
        kept.append(rows[np.linspace(0, len(rows) - 1, min(pictures, len(rows))).astype(int)])
    rows = np.concatenate(kept)
    fewer = stored._replace(pixels=stored.pixels[rows], labels=stored.labels[rows])
    return replace(split, stored=fewer)


@dataclass(frozen=True, eq=False)
class HeldSplit(ImageSplit):
    """Its pictures wait on the GPU, which would otherwise wait for them."""

    levels: Tensor = field(repr=False)  # [rows, channels, size, size], from 0 to 255.

    @staticmethod
    def of(split: ImageSplit, device: torch.device) -> "HeldSplit":
        _, size, _, channels = split.stored.pixels.shape
        levels = torch.empty(len(split), channels, size, size, dtype=torch.uint8, device=device)
        step = max(1, _BYTES_AT_ONCE // levels[0].numel())
        for start in range(0, len(split), step):
            rows = np.arange(start, min(start + step, len(split)))
            levels[start : start + step] = split.batch(rows, device).mul_(255).round_()
        return HeldSplit(split.name, split.kind, split.layout, split.stored, levels)

    def batch(self, rows: Rows, device: torch.device | str = "cpu") -> Tensor:
        places = torch.from_numpy(rows).to(self.levels.device, non_blocking=True)
        return self.levels[places].to(device) / 255


def held_if_it_fits(split: ImageSplit, device: torch.device) -> ImageSplit:
    if device.type != "cuda":
        return split
    free, _ = torch.cuda.mem_get_info(device)
    fits = split.views * split.stored.pixels.nbytes <= _MOST_OF_FREE_MEMORY * free
    return HeldSplit.of(split, device) if fits else split
