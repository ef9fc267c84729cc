"""Finds the held-out rows that may be copies, which a promise must give no credit."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.spelling import argument
from wfsl_ext.guarantees.copies import first_repeats
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.texts import Digests, joined_digests


class Compared(NamedTuple):
    """Rows to compare. A class only says how far a row's true neighbours lie."""

    points: Tensor
    classes: NDArray[np.intp]
    digests: Digests | None = None


class Repeats(NamedTuple):
    first: NDArray[np.int64]  # [Q] The first row that each repeats, or under 0 for a fitted one.
    notes: list[str]  # A sentence for each kind that there is.

    @property
    def of_a_shot(self) -> Mask:
        """Or of an unlabelled row that the classifier has learned from."""
        return self.first < 0

    @property
    def of_an_earlier_row(self) -> Mask:
        return self.doubtful & ~self.of_a_shot

    @property
    def doubtful(self) -> Mask:
        return self.first != np.arange(len(self.first))

    def doubtful_in(self, order: NDArray[np.intp]) -> Mask:
        """As `doubtful`, if the rows had come in this order."""
        doubtful = np.ones(len(order), dtype=bool)
        doubtful[order[np.unique(self.first[order], return_index=True)[1]]] = False
        return doubtful | self.of_a_shot


def count_rows(chosen: Mask, name: str) -> str:
    """The subject of a sentence about the `chosen` rows of the argument `name`."""
    count, first = np.count_nonzero(chosen), chosen.argmax()
    return f"{count:,} of the {len(chosen):,} rows of {name}, starting with row {first},"


def find_repeats(
    shots: Compared,
    rows: Compared,
    name: str,
    shots_name: str = "rows that were given to fit",
    unlabelled: Compared | None = None,
) -> Repeats:
    """Among the held-out `rows`, which a message calls `name`."""
    parts = [part for part in (shots, unlabelled, rows) if part is not None]
    # In the coarser type, a row that was only cast still counts as the same.
    coarser = min((part.points.dtype for part in parts), key=lambda dtype: dtype.itemsize)
    points = torch.cat([part.points.to(coarser) for part in parts]).nan_to_num_()
    pool = as_pool(points, np.concatenate([part.classes for part in parts]))
    digests = joined_digests(*((part.digests, len(part.points)) for part in parts))
    fitted = len(points) - len(rows.points)
    first = first_repeats(pool, digests)[fitted:]
    copied = "If they were copied, and did not truly come again, remove them."
    apart = f"To keep them out of those, fit again and give these rows as {argument('held_out')}."
    kinds = [
        (first < len(shots.points), shots_name, copied),
        ((first >= len(shots.points)) & (first < fitted), "unlabelled rows given to fit", apart),
        ((first >= fitted) & (first != np.arange(fitted, len(points))), "earlier rows", copied),
    ]
    notes = [
        f"{count_rows(chosen, name)} are duplicates or near copies of {originals}, and earn no "
        f"credit: they are left out if they are right, and counted if they are wrong. {advice}"
        for chosen, originals, advice in kinds
        if chosen.any()
    ]
    return Repeats(first - fitted, notes)
