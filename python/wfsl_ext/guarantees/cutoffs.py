"""Searches for the lowest cutoff on the certainty whose answers are provably seldom wrong."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.search import least_enough
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import Repeats
from wfsl_ext.guarantees.held_out import Values

Counts = NDArray[Any]

_FEW, _MANY = 8, 64
# The many cutoffs need so many distinct rows, over the error, to answer more than the few.
_ROWS_FOR_MANY = 15
_SET_ASIDE = 10, 100  # The least and the most. Between, it is a tenth of the rows.
# The share of the risk that each of these starts with, counting from the strictest: seven eighths
# in all. A strict one has too few answers to pass often, and then its share is lost.
_FIRST_RISK = {8: 0.025, 16: 0.15, 28: 0.7}
# An input that ties with the cutoff may be a common one, such as "hello", so it must stay
# unanswered. Embedded in another batch or on another device, its certainty differs slightly.
_MARGIN, _ROUNDING = 1e-3, 1e-9
_MOST_ROWS_NAMED = 10**12


def _few_cutoffs(certainty: Values) -> Values:
    """They leave an eighth, two eighths, ..., and all above them. Each depends on one row."""
    left_out = np.arange(_FEW - 1, -1, -1) * len(certainty) // _FEW
    return np.array([-math.inf, *np.sort(certainty)])[left_out] * (1 + _MARGIN) + _ROUNDING


def _many_cutoffs(certainty: Values) -> Values:
    """The same in finer steps, which may lie between the rows."""
    left_out = np.arange(_MANY - 1, 0, -1) / _MANY
    steps = np.quantile(certainty if len(certainty) else [0], left_out, method="weibull")
    return np.append(steps * (1 + _MARGIN) + _ROUNDING, -math.inf)


def _tail(wrong: Counts, answers: Counts, error: float) -> Values:
    """The chance of so few wrong answers, if their true share were `error`."""
    from scipy.special import betainc

    right = answers - wrong
    return np.where(right > 0, betainc(np.maximum(right, 1), wrong + 1, 1 - error), 1)


class CutoffSearch:
    """On held-out rows. Those that are not `accepted` get no class, and so are never answered."""

    def __init__(
        self, certainty: Values, accepted: Mask, right: Mask, repeats: Repeats, risk: float
    ) -> None:
        self._certainty, self._accepted, self._right = certainty, accepted, right
        self._repeats, self._risk = repeats, risk
        self.counted = ~(repeats.doubtful & right)  # A copy must earn no credit.

    def tally(self, cutoffs: Values, rows: Mask) -> tuple[Counts, Counts]:
        """How many of these rows each cutoff gets wrong, and how many it answers."""
        answerable = rows & self._accepted
        kinds = (np.sort(self._certainty[k]) for k in (answerable & ~self._right, answerable))
        wrong, answers = (len(kind) - np.searchsorted(kind, cutoffs, "right") for kind in kinds)
        return wrong, answers

    def _among_few(self, error: float) -> Values:
        """Whichever a cutoff is, the rows above it are independent draws of its answers."""
        cutoffs = _few_cutoffs(self._certainty[self._accepted])
        return cutoffs[_tail(*self.tally(cutoffs, self.counted), error) <= self._risk / _FEW]

    def _among_many(self, error: float) -> Values:
        """Wiens's fallback procedure, whose cutoffs must not depend on the rows that test them.

        To answer all depends on no row, so that first gets the same test as among the few.
        """
        everything = np.array([-math.inf])
        if _tail(*self.tally(everything, self.counted), error)[0] <= self._risk / _FEW:
            return everything
        order = np.random.default_rng(0).permutation(len(self._right))
        aside = order[: np.clip(len(order) // 10, *_SET_ASIDE)]
        tested = ~(self._repeats.doubtful_in(order) & self._right)
        tested[aside] = False
        cutoffs = _many_cutoffs(self._certainty[aside][self._accepted[aside]])
        passed, held = [], 0.0
        for place, chance in enumerate(_tail(*self.tally(cutoffs, tested), error), 1):
            held += _FIRST_RISK.get(place, 0) * self._risk
            passed.append(held > 0 and chance <= held)
            held *= passed[-1]
        return cutoffs[passed]

    def lowest(self, error: float) -> float | None:
        has_many = np.count_nonzero(~self._repeats.doubtful) * error >= _ROWS_FOR_MANY
        passed = self._among_many(error) if has_many else self._among_few(error)
        return float(passed[-1]) if len(passed) else None

    def least_error(self, refused: float) -> float | None:
        """A whole percentage that passes. The few cutoffs' test holds for all errors at once."""
        errors = (percent / 100 for percent in range(math.floor(refused * 100) + 1, 51))
        passing = (e for e in errors if len(self._among_few(e)) and self.lowest(e) is not None)
        return next(passing, None)

    def rows_needed(self, error: float) -> int | None:
        """How many rows would pass, if they fared as these did."""
        present = int(self.counted.sum())
        wrong, answers = self.tally(_few_cutoffs(self._certainty[self._accepted]), self.counted)

        def is_enough(rows: int) -> bool:
            chances = _tail(wrong * (rows / present), answers * (rows / present), error)
            return rows > present and chances.min() <= self._risk / _FEW

        can_pass = (wrong < error * answers).any()
        return least_enough(is_enough, present, _MOST_ROWS_NAMED) if can_pass else None
