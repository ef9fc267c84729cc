"""Finds the held-out rows that may be copies, which a promise must give no credit."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.duplicates import first_repeats
from wfsl_ext._core.duplicates.evidence import Mask
from wfsl_ext._core.duplicates.texts import Digests
from wfsl_ext._core.pool import as_pool


class Repeats(NamedTuple):
    """`[Q]` each. No row is in both."""

    of_a_shot: Mask
    of_an_earlier_row: Mask

    @property
    def doubtful(self) -> Mask:
        return self.of_a_shot | self.of_an_earlier_row

    def notes(self, name: str, shots: str = "rows that were given to fit") -> list[str]:
        """A sentence for each kind that the rows of the argument `name` have."""
        return [
            f"{count_rows(rows, name)} are duplicates or near copies of {originals}, and earn no "
            "credit: they are left out if they are right, and counted if they are wrong. If they "
            "were copied, and did not truly come again, remove them."
            for rows, originals in zip(self, (shots, "earlier rows"), strict=True)
            if rows.any()
        ]


def count_rows(chosen: Mask, name: str) -> str:
    """The subject of a sentence about the `chosen` rows of the argument `name`."""
    count, first = np.count_nonzero(chosen), chosen.argmax()
    return f"{count:,} of the {len(chosen):,} rows of {name}, starting with row {first},"


def find_repeats(
    shots: Tensor,
    shot_targets: NDArray[np.int64],
    embeds: Tensor,
    targets: Tensor,
    digests: Digests | None = None,
) -> Repeats:
    """`digests` are those of the shots' texts, and then of the held-out ones."""
    # In the coarser type, a row that was only cast still counts as the same.
    coarser = min(shots.dtype, embeds.dtype, key=lambda dtype: dtype.itemsize)
    rows = torch.cat([shots.to(coarser), embeds.to(coarser)]).nan_to_num_()
    pool = as_pool(rows, np.concatenate([shot_targets, targets.cpu().numpy()]))
    first = first_repeats(pool, digests)[len(shots) :] - len(shots)
    return Repeats(first < 0, (first >= 0) & (first != np.arange(len(first))))
