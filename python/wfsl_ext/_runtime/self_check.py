"""Tries each kernel on tiny inputs before a CUDA device is trusted with real ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from wfsl_ext._core.labels import group
from wfsl_ext._runtime.launch import as_tuple


class TinyEpisodes:
    """Two episodes of five queries and three classes of width 6, on the CPU."""

    def __init__(self) -> None:
        # No random numbers: the user's generator must not move.
        noise = torch.arange(204, dtype=torch.float32, device="cpu").square().sin().view(2, 17, 6)
        labels = torch.tensor([0, 0, 1, 0, 1, 2, 2, 2, 0, 1, 0, 2], device="cpu")
        self.shots, self.targets = labels[3:6] + 1, labels[1:6].clone()
        self.embeds, points = noise[:, 12:] + self.targets[:, None], noise[:, :12] + labels[:, None]
        support = noise[:, :12].unflatten(1, (3, 4)) + labels[3:6, None, None]
        self.protos, self.radii = support.mean(-2), support.std((-2, -1))
        # The classes as the ops take them: of one size, and of several.
        self.stacked = support, None, None, ()
        self.labelled = points, *group(labels, points)[1:]


# Gives an op's arguments for each of some named cases.
Samples = Callable[[TinyEpisodes], dict[str, tuple[Any, ...]]]


def find_fault(
    kernel: Callable[..., Any], twin: Callable[..., Any], samples: Samples, device: torch.device
) -> str | None:
    """Why the op's kernel cannot be used on the device, or None if it agrees with its twin."""
    for arguments in samples(TinyEpisodes()).values():
        moved = [value.to(device) if isinstance(value, Tensor) else value for value in arguments]
        try:
            found = [values.cpu() for values in as_tuple(kernel(*moved))]
        except torch.OutOfMemoryError:
            raise  # It says nothing of the kernel.
        except (RuntimeError, ValueError) as error:
            return str(error).partition("\n")[0] or type(error).__name__
        pairs = zip(found, as_tuple(twin(*arguments)), strict=True)
        if not all(torch.allclose(a, b, rtol=1e-4, atol=1e-4) for a, b in pairs):
            return "the values differ from those of plain torch"
    return None
