"""What rows that were left out show of each class, and how many more a target would take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.search import least_enough
from wfsl_ext._core.tail_bounds import binomial_quantile, clopper_pearson
from wfsl_ext.analysis.evaluation.intervals import Interval, count_interval

# A target that takes more points than this to certify is, in practice, the accuracy itself.
_MOST_POINTS = 20_000
# Planning for the expected count of right answers would fail every other time.
_BAD_LUCK = 0.2
_RISK = 0.05


@dataclass(frozen=True)
class TestedClass:
    label: Any
    samples: int  # Its rows that were tested, and that count.
    accuracy: float
    interval: Interval


def tested_classes(
    labels: list[Any], positions: NDArray[np.intp], right: NDArray[np.bool_]
) -> list[TestedClass]:
    """One for each class among the rows' `positions` in `labels`."""
    counts = np.bincount(positions, minlength=len(labels)).tolist()
    hits = np.bincount(positions[right], minlength=len(labels)).tolist()
    rows = zip(labels, counts, hits, strict=True)
    return [TestedClass(label, n, k / n, count_interval(k, n)) for label, n, k in rows if n]


def points_to_certify(target: float, accuracy: float, present: int) -> int | None:
    """A count, above the `present` one, that would probably certify `target` at this `accuracy`."""

    def certifies(points: int) -> bool:
        right = binomial_quantile(_BAD_LUCK, points, accuracy)
        return points > present and clopper_pearson(right, points, _RISK) >= target

    return least_enough(certifies, 1, _MOST_POINTS) if accuracy > target else None
