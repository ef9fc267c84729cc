"""Finds the held-out rows that may be copies, which a promise must give no credit."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.pool import as_pool
from wfsl_ext.guarantees.copies import first_repeats
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.texts import Digests


class Repeats(NamedTuple):
    of_a_shot: Mask  # [Q]
    of_an_earlier_row: Mask  # [Q] No row is in both.
    notes: list[str]  # A sentence for each kind that there is.

    @property
    def doubtful(self) -> Mask:
        return self.of_a_shot | self.of_an_earlier_row


def count_rows(chosen: Mask, name: str) -> str:
    """The subject of a sentence about the `chosen` rows of the argument `name`."""
    count, first = np.count_nonzero(chosen), chosen.argmax()
    return f"{count:,} of the {len(chosen):,} rows of {name}, starting with row {first},"


def find_repeats(
    shots: Tensor,
    shot_targets: NDArray[np.int64],
    embeds: Tensor,
    targets: NDArray[np.int64],
    digests: Digests | None,
    name: str,
    shots_name: str = "rows that were given to fit",
) -> Repeats:
    """`digests` are those of the shots' texts, and then of the held-out ones, called `name`."""
    # In the coarser type, a row that was only cast still counts as the same.
    coarser = min(shots.dtype, embeds.dtype, key=lambda dtype: dtype.itemsize)
    rows = torch.cat([shots.to(coarser), embeds.to(coarser)]).nan_to_num_()
    pool = as_pool(rows, np.concatenate([shot_targets, targets]))
    first = first_repeats(pool, digests)[len(shots) :] - len(shots)
    kinds = {shots_name: first < 0, "earlier rows": (first >= 0) & (first != np.arange(len(first)))}
    notes = [
        f"{count_rows(chosen, name)} are duplicates or near copies of {originals}, and earn no "
        "credit: they are left out if they are right, and counted if they are wrong. If they "
        "were copied, and did not truly come again, remove them."
        for originals, chosen in kinds.items()
        if chosen.any()
    ]
    return Repeats(kinds[shots_name], kinds["earlier rows"], notes)
