"""Prediction sets and rejection from a classifier's shots. Each test is made when first needed."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.listing import name_some
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.errors import InputError, warn_of
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.shots import Shots
from wfsl_ext.guarantees.swap.class_points import ClassPoints, fewest_with
from wfsl_ext.guarantees.swap.class_rejection import ClassRejection, points_needed
from wfsl_ext.guarantees.swap.own_distance_rejection import OwnDistanceRejection
from wfsl_ext.guarantees.swap.rejection import SplitRejection, SwapRejection, rejection_test
from wfsl_ext.guarantees.swap.sets import SplitTest, SwapTest, class_test

_Rejection = ClassRejection | OwnDistanceRejection | SwapRejection | SplitRejection


class ShotPromises:
    """With `by_own_distance`, rejection is that of classifiers stored by release 0.2."""

    def __init__(
        self,
        shots: Shots,
        reject: float | None,
        reject_scope: str = "overall",
        by_own_distance: bool = False,
    ) -> None:
        self._shots, self._reject = shots, reject
        self._reject_scope, self._by_own_distance = reject_scope, by_own_distance

    def _points(self, rows: Mask | None = None) -> ClassPoints:
        return ClassPoints(self._shots.points, self._shots.positions, rows)

    @cached_property
    def _readings(self) -> list[ClassPoints]:
        """Every point that `suggest` did not choose, and then each distinct fair one once.

        A repeated point may be a copy or a true repeat, so a promise must hold for both readings.
        """
        kinds = self._shots.kinds
        every, once = kinds.unsuggested, kinds.fair & kinds.distinct
        return list(map(self._points, [every] if (once == every).all() else [every, once]))

    @property
    def _is_single(self) -> Mask:
        return self._readings[-1].sizes.numpy() == 1

    @cached_property
    def _class_tests(self) -> list[SwapTest | SplitTest]:
        """None at all if a reading has only classes of one, which are in every set."""
        if np.bincount(self._shots.positions).max() < 2:
            raise InputError(
                "a prediction set needs a class with two points or more, but every class has only "
                "1 sample"
            )
        fewest = self._readings[-1]
        return [] if fewest.singles == fewest.total else list(map(class_test, self._readings))

    @cached_property
    def _rejections(self) -> list[_Rejection]:
        """A query is rejected if each of them rejects it. There are none if nothing can be."""
        if self._reject is None:
            return []
        readings = [self._points()] if self._by_own_distance else self._readings
        if self._reject_scope == "class":
            can_reject = int(readings[-1].sizes.min()) >= points_needed(self._reject)
            return [ClassRejection(shots, self._reject) for shots in readings if can_reject]
        if self._by_own_distance:
            return [OwnDistanceRejection(readings[0], self._reject)]
        tests = [rejection_test(shots, self._reject) for shots in readings]
        return [*tests] if all(test.least_p <= self._reject for test in tests) else []

    @property
    def can_reject(self) -> bool:
        return bool(self._rejections)

    @property
    def can_be_traced(self) -> bool:
        """The other tests choose their work by the queries' values."""
        return all(isinstance(test, (SwapRejection, SplitRejection)) for test in self._rejections)

    def p_values(self, queries: Tensor) -> NDArray[np.float64]:
        values = np.zeros((len(queries), len(self._is_single)))
        for test in self._class_tests:
            for block in row_blocks(len(queries), test.values_per_query):
                found = test.p_values(test.shots.in_frame(queries[block])).numpy()
                np.maximum(values[block], found, out=values[block])
        values[:, self._is_single] = 1
        return values

    def sets(self, queries: Tensor, error: float) -> Mask:
        sets = np.tile(self._is_single, (len(queries), 1))
        for test in self._class_tests:
            for block in row_blocks(len(queries), test.values_per_query):
                sets[block] |= test.above(test.shots.in_frame(queries[block]), error).numpy()
        return sets

    def rejects(self, queries: Tensor) -> Tensor:
        rejected = torch.full(queries.shape[:1], self.can_reject)
        for test in self._rejections:
            blocks = row_blocks(queries.shape[0], test.values_per_query)
            rejected &= torch.cat([test.rejects(test.shots.in_frame(queries[b])) for b in blocks])
        return rejected

    def _points_in_words(self) -> str:
        has_all = self._readings[-1].total == len(self._shots.points)
        return "points" if has_all else "distinct, unsuggested points"

    def warn_of_weak_sets(self, classes: NDArray[Any], error: float | None) -> None:
        least_p, fewest = max((t.least_p for t in self._class_tests), default=0), self._readings[-1]
        points = self._points_in_words()
        if singles := classes[self._is_single].tolist():
            warn_of(
                f"A class needs two {points} before it can be ruled out, so these are in "
                f"every prediction set. Label more points of class {name_some(singles)}."
            )
        if error is not None and error < least_p:
            warn_of(
                f"With these {fewest.total:,} {points}, an error under {least_p:.3g} "
                f"cannot rule out every class, so at {error:g} some classes are in every set. "
                "Label more points, or allow more errors."
            )

    def warn_of_weak_rejection(self, classes: NDArray[Any]) -> None:
        if (share := self._reject) is None:
            return
        promise = keyword("reject", share)
        if self._by_own_distance and not self._shots.kinds.distinct.all():
            warn_of(
                "This classifier rejects as the release that saved it did, so its duplicate rows "
                f"may break the promise of {promise}. Fit it again."
            )
        if self.can_reject:
            return
        fewest, points = self._readings[-1], self._points_in_words()
        if self._reject_scope == "class":
            small = name_some(classes[fewest.sizes.numpy() < points_needed(share)].tolist())
            shortfall = (
                f"{points_needed(share)} {points} in every class, and these have fewer: "
                f"{small}. Label more points, raise reject, or leave reject_scope at 'overall'."
            )
        else:
            needed = fewest_with(round(rejection_test(fewest, share).least_p * fewest.total), share)
            shortfall = (
                f"{needed:,} {points} in all, and there are {fewest.total:,}. Label more "
                f"points, or raise {argument('reject')}."
            )
        warn_of(
            f"too few points to promise {promise}, so nothing will be rejected: that takes "
            + shortfall
        )
