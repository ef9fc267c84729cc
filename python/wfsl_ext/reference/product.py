"""A product whose gradient never waits for the device."""

import torch
from torch import Tensor


def product(factors: Tensor) -> Tensor:
    """Of the last dimension, in pairs.

    The backward pass of `Tensor.prod` counts the zeros on the host, which stalls a GPU and breaks
    the capture of a graph. Plain multiplications need no special case for a zero.
    """
    if isinstance(factors.shape[-1], torch.SymInt) or factors.shape[-1] == 0:
        return factors.prod(-1)  # Traced, it counts nothing, and the loop would fix the size.
    while factors.shape[-1] > 1:
        if factors.shape[-1] % 2:
            factors = torch.nn.functional.pad(factors, (0, 1), value=1)
        first_half, second_half = factors.chunk(2, -1)
        factors = first_half * second_half
    return factors.squeeze(-1)
