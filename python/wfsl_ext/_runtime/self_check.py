"""Tries each kernel on a tiny input before a CUDA device is trusted with real ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _sample_arguments(op: str) -> tuple[Any, ...]:
    # No random numbers: the user's generator must not move.
    noise = torch.arange(72, dtype=torch.float32, device="cpu").square().sin().view(3, 4, 6)
    support = noise + 2 * torch.arange(3, device="cpu")[:, None, None]
    embeds, protos, sizes = support[:, 0], support.mean(1), support.std((1, 2))
    rows = torch.arange(13, device="cpu")
    exactly = True, 35, 0.5, 0  # Four shots of four points have 35 distinct redraws.
    samples = {
        "prototypes": (support, None, None, ()),
        "radii": (support, None, None, ()),
        "distances": (embeds, protos, "sqeuclidean"),
        "distances_backward": (embeds[:, :3], embeds, protos, embeds[:, :3], "sqeuclidean"),
        "log_probabilities": (embeds, protos),
        "bound": (embeds, protos, support, None, None, (), None, None, False),
        "stability": (embeds, protos, support, None, None, (), None, None, *exactly, False),
        "ball_bound": (embeds, protos, sizes, None, None, False),
        "paper_bound": (embeds, protos, sizes, None, 100.0, 1, True, False),
        "episodes": (support.view(12, 6), rows[:12], rows[::4].contiguous(), 2, 2, 2, 0, 0, 4),
    }
    return samples[op]


def find_fault(
    op: str, kernel: Callable[..., Any], twin: Callable[..., Any], device: torch.device
) -> str | None:
    """Why the op's kernel cannot be used on the device, or None if it agrees with its twin."""
    with torch.no_grad():
        arguments = _sample_arguments(op)
        moved = [value.to(device) if isinstance(value, Tensor) else value for value in arguments]
        expected = twin(*arguments)
        try:
            found = kernel(*moved)
            pairs = [(found, expected)] if isinstance(found, Tensor) else zip(found, expected)  # noqa: B905
            agree = all(torch.allclose(a.cpu(), b, rtol=1e-4, atol=1e-4) for a, b in pairs)
        except torch.OutOfMemoryError:
            raise  # It says nothing of the kernel.
        except RuntimeError as error:
            return str(error)
    return None if agree else f"the {op} kernel disagrees with plain torch"
