"""What a classifier works out from its points, each part when it is first needed."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import as_floats, finite_magnitude
from wfsl_ext._core.duplicates import repeat_warnings
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.analysis.classifier.calibration import confidence_scale
from wfsl_ext.analysis.classifier.membership import could_belong
from wfsl_ext.analysis.classifier.overall_rejection import OverallTest
from wfsl_ext.analysis.classifier.prediction_sets import SplitTest, SwapTest, class_test
from wfsl_ext.analysis.classifier.shots import Shots, require_spread
from wfsl_ext.errors import EvidenceWarning, warn_caller


class Fitted:
    """It is never stored: a pickle or a file holds the points, and the scale if it is known."""

    def __init__(
        self,
        points: NDArray[Any],
        positions: NDArray[np.intp],
        reject: float | None,
        reject_scope: str,
    ) -> None:
        self._points, self._positions = points, positions
        self._reject, self._reject_scope = reject, reject_scope
        self._counts = np.bincount(positions)
        self.known_scale: float | None = None
        self._repeats: list[str] | None = None

    @cached_property
    def _shots(self) -> Shots:
        return Shots(self._points, self._positions)

    @cached_property
    def _class_test(self) -> SwapTest | SplitTest:
        require_spread(self._counts, "a prediction set")
        return class_test(self._shots)

    @cached_property
    def _overall_test(self) -> OverallTest:
        assert self._reject is not None
        return OverallTest(self._shots, self._reject)

    def scale(self) -> float:
        """The length whose square divides the squared distances in the calibrated softmax."""
        if self.known_scale is None:
            require_spread(self._counts, "a calibrated confidence")
            self.known_scale = confidence_scale(self._shots)
        return self.known_scale

    def p_values(self, queries: Tensor) -> NDArray[np.float64]:
        test, values = self._class_test, np.empty((len(queries), len(self._counts)))
        for block in row_blocks(len(queries), test.values_per_query):
            values[block] = test.p_values(self._shots.in_frame(queries[block])).numpy()
        return values

    def sets(self, queries: Tensor, error: float) -> NDArray[np.bool_]:
        test, sets = self._class_test, np.empty((len(queries), len(self._counts)), dtype=bool)
        for block in row_blocks(len(queries), test.values_per_query):
            sets[block] = test.above(self._shots.in_frame(queries[block]), error).numpy()
        return sets

    def warn_of_copies(self, classes: NDArray[Any]) -> None:
        if self._repeats is None:
            harm = (
                "make the confidences too high and break the promise of the prediction sets, if "
                "they are copies. Fit on each row once"
            )
            self._repeats = repeat_warnings(as_pool(self._points, classes[self._positions]), harm)
        for sentence in self._repeats:
            warn_caller(sentence, EvidenceWarning)

    def warn_of_weak_sets(self, classes: NDArray[Any], error: float | None) -> None:
        least_p, total = self._class_test.least_p, len(self._points)
        self.warn_of_copies(classes)
        if singles := classes[self._counts == 1].tolist():
            warn_caller(
                "A class of one point has no measured spread, so it is in no prediction set or, "
                "when there are many, every set is full. Label more points of class "
                f"{name_some(singles)}.",
                EvidenceWarning,
            )
        if error is not None and error < least_p:
            warn_caller(
                f"With these {total:,} labelled points, an error under {least_p:.3g} cannot rule "
                f"out every class, so at {error:g} some classes are in every set. Label more "
                "points, or allow more errors.",
                EvidenceWarning,
            )

    def rejects(self, queries: Tensor) -> NDArray[np.bool_]:
        if self._reject is None:
            return np.zeros(len(queries), dtype=bool)
        if self._reject_scope == "class":
            return self._refused_by_each_class(queries, self._reject)
        test, rejected = self._overall_test, np.empty(len(queries), dtype=bool)
        for block in row_blocks(len(queries), test.values_per_query):
            rejected[block] = test.rejects(self._shots.in_frame(queries[block])).numpy()
        return rejected

    def _refused_by_each_class(self, queries: Tensor, share: float) -> NDArray[np.bool_]:
        (points,) = as_floats(X=self._points)
        unit = unit_of(finite_magnitude("X", points))
        by_class = torch.from_numpy(np.argsort(self._positions, kind="stable"))
        rejected = torch.ones(len(queries), dtype=torch.bool)
        for rows in by_class.split(self._counts.tolist()):
            members, open_rows = in_units(points[rows], unit), rejected.nonzero()[:, 0]
            for block in row_blocks(len(open_rows), queries.shape[1]):
                asked = in_units(queries[open_rows[block]], unit)
                rejected[open_rows[block]] = ~could_belong(asked, members, share)
        return rejected.numpy()
