"""A classifier's labelled points, and what is known of them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.pool import as_pool
from wfsl_ext.guarantees.copies import first_repeats
from wfsl_ext.guarantees.copies.evidence import Mask, RowKinds, row_kinds
from wfsl_ext.guarantees.copies.texts import Digests

_MOST_FOLDS = 10


@dataclass
class Shots:
    """A saved classifier stores every field."""

    points: NDArray[Any]  # [M, D]
    positions: NDArray[np.intp]  # [M] Each one's class.
    suggested: Mask | None = None  # [M] Those that `suggest` chose.
    digests: Digests | None = None  # [M, 15] Of their texts.
    # [M] The first point that each repeats. Stored promises rest on it, so it is found only once.
    originals: NDArray[np.int64] | None = None
    origins: NDArray[np.str_] | None = None  # [M] Where the user can find each one, if known.

    def arrays(self) -> dict[str, NDArray[Any]]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in named.items() if array is not None}

    def find_originals(self) -> NDArray[np.int64]:
        if self.originals is None:
            self.originals = first_repeats(as_pool(self.points, self.positions), self.digests)
        return self.originals

    @cached_property
    def kinds(self) -> RowKinds:
        return row_kinds(self.positions, self.find_originals(), self.suggested)

    def some(self, rows: Mask, moved: NDArray[Any]) -> "Shots":
        """These rows, at the places that `moved` gives. They keep their copies."""
        _, first, groups = np.unique(self.find_originals()[rows], True, True)
        suggested = None if self.suggested is None else self.suggested[rows]
        return Shots(moved[rows], self.positions[rows], suggested, originals=first[groups])

    def testable(self, classes: int) -> float:
        """The share of the fair points, in the first so many classes, whose class has another."""
        fair = self.positions[self.kinds.counted & self.kinds.fair & (self.positions < classes)]
        return float(np.mean(np.bincount(self.positions[self.kinds.distinct])[fair] > 1))

    def folds(self) -> Iterator[tuple[Mask, Mask]]:
        """The points to test, and those to leave out meanwhile: they and their copies.

        A fold takes from every class, since leaving out one point would handicap only its own.
        """
        originals, classes = self.find_originals(), self.positions.max() + 1
        rows = np.flatnonzero(self.kinds.counted & self.kinds.fair)
        rows = rows[np.argsort(self.positions[rows], kind="stable")]
        own = self.positions[rows]
        turns = (np.arange(len(rows)) - np.searchsorted(own, own)) % _MOST_FOLDS
        for turn in np.unique(turns):
            tested = np.isin(np.arange(len(originals)), rows[turns == turn])
            left_out = np.isin(originals, originals[tested])
            is_emptied = np.bincount(self.positions[~left_out], minlength=classes) == 0
            left_out &= ~np.isin(originals, originals[is_emptied[self.positions]])
            if (tested & left_out).any():
                yield tested & left_out, left_out
