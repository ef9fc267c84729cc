"""Checks that the rows which should be held out are new, and are not copies of each other."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.duplicates import first_repeats
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext.errors import EvidenceWarning, warn_caller

Mask = NDArray[np.bool_]


def count_rows(chosen: Mask, name: str) -> str:
    """The subject of a sentence about the `chosen` rows of the argument `name`."""
    count, first = np.count_nonzero(chosen), chosen.argmax()
    return f"{count:,} of the {len(chosen):,} rows of {name}, starting with row {first},"


def repeats_a_shot(
    shots: Tensor, shot_targets: NDArray[np.int64], embeds: Tensor, targets: Tensor
) -> Mask:
    """`[Q]`, True for a row of `embeds` that equals one of `shots`, or nearly does."""
    # In the coarser type, a row that was only cast still counts as the same.
    coarser = min(shots.dtype, embeds.dtype, key=lambda dtype: dtype.itemsize)
    rows = torch.cat([shots.to(coarser), embeds.to(coarser)]).nan_to_num_()
    first = first_repeats(as_pool(rows, np.concatenate([shot_targets, targets.numpy()])))
    return first[len(shots) :] < len(shots)


def repeats_an_earlier_row(embeds: Tensor, targets: Tensor) -> Mask:
    """`[Q]`, True for a row that equals an earlier one, or nearly does."""
    if not len(embeds):
        return np.zeros(0, dtype=bool)
    return first_repeats(as_pool(embeds, targets)) != np.arange(len(embeds))


def warn_of_repeats(repeated: Mask, name: str, promise: str = "certificate") -> None:
    if repeated.any():
        warn_caller(
            f"{count_rows(repeated, name)} are duplicates or near copies of earlier rows. The "
            f"{promise} counts each as a new point, which is right only if they were drawn "
            "independently. If they are copies, it promises too much, so remove them.",
            EvidenceWarning,
        )


def warn_of_prototypes(embeds: Tensor, protos: Tensor, targets: Tensor) -> None:
    """With one shot a prototype is that shot, so a row that equals it was not held out."""
    equal = np.zeros(len(embeds), dtype=bool)
    for block in row_blocks(*embeds.shape):
        equal[block] = (embeds[block] == protos[targets[block]]).all(1).cpu().numpy()
    if equal.any():
        warn_caller(
            f"{count_rows(equal, 'embeds')} equal their own prototype. If they are its shots, they "
            "are not held out and the certificate is too high, so remove them.",
            EvidenceWarning,
        )
