"""The loss that a ProtoNet is trained on."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from wfsl_ext.errors import InputError
from wfsl_ext.ops.distances import distances


def episode_loss(
    embeddings: Tensor, shots: int, *, rotate_roles: bool = False, sharpness: float | None = None
) -> Tensor:
    """The loss that a ProtoNet is trained on, for one episode.

    A class's prototype is the mean of its first `shots` embeddings, and the rest are queries. The
    loss is the mean cross-entropy of a softmax over each query's negated squared distances to the
    prototypes (the paper's Eq. 2).

    Args:
        embeddings: `[ways, pictures, D]`.
        shots: how many pictures of each class are shots. It must be less than `pictures`.
        rotate_roles: average over every cyclic shift of the pictures, so each is a shot in turn.
        sharpness: multiply the squared distances by `sharpness / D`. Without it the softmax of a
            wide embedding starts far too sure, and training spends its first steps undoing that.
            The nearest prototype is the same either way.

    Returns:
        A scalar tensor, with a gradient.

    Example:
        >>> import torch
        >>> from wfsl_ext import protonet
        >>> embeddings = torch.tensor([[[0.0], [0.0]], [[1.0], [1.0]]])
        >>> round(protonet.episode_loss(embeddings, shots=1).item(), 3)  # log(1 + exp(-1))
        0.313
    """
    if embeddings.dim() != 3 or not 0 < shots < embeddings.shape[1]:
        raise InputError(
            f"embeddings must have shape [ways, pictures, width] with more pictures than the "
            f"{shots} shots, got {list(embeddings.shape)}"
        )
    if sharpness is not None and not 0 < sharpness < math.inf:
        raise InputError(f"sharpness must be a positive number, got {sharpness!r}")
    ways, pictures, width = embeddings.shape
    turns = range(pictures if rotate_roles else 1)
    tasks = torch.stack([embeddings.roll(turn, 1) for turn in turns])
    scores = -distances(tasks[:, :, shots:].flatten(1, 2), tasks[:, :, :shots].mean(2))
    if sharpness is not None:
        scores = scores * (sharpness / width)
    targets = torch.arange(ways, device=scores.device).repeat_interleave(pictures - shots)
    return functional.cross_entropy(scores.flatten(0, 1), targets.repeat(len(tasks)))
