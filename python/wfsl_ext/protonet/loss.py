"""The loss that a ProtoNet is trained on."""

import torch
from torch import Tensor
from torch.nn import functional

from wfsl_ext.errors import InputError
from wfsl_ext.ops.distances import distances


def episode_loss(embeddings: Tensor, shots: int, *, rotate_roles: bool = False) -> Tensor:
    """The mean of -log Eq. 2 over the queries of one episode.

    Args:
        embeddings: `[ways, pictures, D]`. A class's first `shots` pictures make its prototype.
        shots: fewer than `pictures`.
        rotate_roles: average over every cyclic shift of the pictures.
    """
    if embeddings.dim() != 3 or not 0 < shots < embeddings.shape[1]:
        raise InputError(
            f"embeddings must have shape [ways, pictures, width] with more pictures than the "
            f"{shots} shots, got {list(embeddings.shape)}"
        )
    ways, pictures, _ = embeddings.shape
    turns = range(pictures if rotate_roles else 1)
    tasks = torch.stack([embeddings.roll(turn, 1) for turn in turns])
    scores = -distances(tasks[:, :, shots:].flatten(1, 2), tasks[:, :, :shots].mean(2))
    targets = torch.arange(ways, device=scores.device).repeat_interleave(pictures - shots)
    return functional.cross_entropy(scores.flatten(0, 1), targets.repeat(len(tasks)))
