"""Passes a split's pictures through a backbone."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from wfsl_ext._core.arguments import as_count
from wfsl_ext.data.images import ImageSplit
from wfsl_ext.data.images.split import Rows
from wfsl_ext.progress import Progress

# A batch that stays in a CPU's cache, and one that fills a GPU.
_CPU_PIXELS, _GPU_PIXELS = 2**16, 2**22


@contextlib.contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Batch norm uses its stored statistics, so no picture's embedding depends on another."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode


def _device_of(model: nn.Module) -> torch.device:
    return next(itertools.chain(model.parameters(), model.buffers()), torch.empty(0)).device


def batch_size(split: ImageSplit, device: torch.device) -> int:
    pixels = _CPU_PIXELS if device.type == "cpu" else _GPU_PIXELS
    return max(1, pixels // split.stored.pixels.shape[1] ** 2)


def embed_rows(model: nn.Module, split: ImageSplit, rows: Rows) -> Tensor:
    with _evaluating(model):
        return model(split.batch(rows, _device_of(model))).flatten(1).float()


def embed_batches(
    model: nn.Module, split: ImageSplit, progress: Progress, batch: int | None = None
) -> Iterator[Tensor]:
    if batch is None:
        batch = batch_size(split, _device_of(model))
    with progress.task(f"Embedding {split.name}", len(split)) as task:
        for start in range(0, len(split), as_count("batch", batch)):
            rows = np.arange(start, min(start + batch, len(split)))
            yield embed_rows(model, split, rows)
            task.advance(len(rows))


def embed(
    model: nn.Module,
    split: ImageSplit,
    *,
    batch: int | None = None,
    progress: Progress | None = None,
) -> Tensor:
    """Passes every picture of a split through a model, in evaluation mode and with no gradient.

    The model's mode and its batch norm statistics are left as they were.

    Args:
        model: a module from `[B, C, H, W]` pictures to `[B, ...]` features.
        split: from `ImageDataset.split`.
        batch: how many pictures to pass at once. By default it suits their size and the device.
        progress: `Progress(shown=True)` reports on standard error.

    Returns:
        `[len(split), D]` in float32, on the model's device, in the order of `split.labels`.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import protonet
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> data = protonet.open_dataset("folder", "shades", size=16, cache="cache")
        >>> protonet.embed(protonet.Conv4(), data.split("test")).shape
        torch.Size([6, 64])
    """
    return torch.cat(list(embed_batches(model, split, progress or Progress(), batch)))
