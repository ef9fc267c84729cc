"""The nearest-prototype rule."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wfsl_ext._core.arguments import finite_magnitude
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.rows import spaced
from wfsl_ext._core.spelling import data_name
from wfsl_ext._core.storage import PathLike
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.analysis.forecasting import Forecast, forecast_shots
from wfsl_ext.analysis.nearest_mean import closeness
from wfsl_ext.classifiers.base import MOST_CERTAIN, Classifier
from wfsl_ext.classifiers.learner import Learned
from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.errors import InputError, warn_of
from wfsl_ext.guarantees.copies.held_out import count_rows
from wfsl_ext.guarantees.ranking import Ranking
from wfsl_ext.guarantees.swap.class_points import ClassPoints
from wfsl_ext.guarantees.swap.promises import ShotPromises
from wfsl_ext.ops.bound import bound
from wfsl_ext.ops.radii import Radii, radii

_MOST_SCORES_REHEARSED, _LEAST_POINTS_REHEARSED = 2**19, 512
_ORDINARY = 2.0**32  # Points of up to this size need no other unit, which would take a pass.


class PrototypeClassifier(Classifier):
    """Gives each point the class of the nearest mean, and says how far to trust that.

    Classes may differ in size. A tie goes to the first class. It keeps a copy of its points, from
    which it works out confidences, sets and rejection. `X` is an array, a tensor, a list or a data
    frame, with one point in each row. The methods return NumPy arrays.

    Args:
        encoder: a model's name or folder, or an `Encoder`. With it, `X` may also be a list of
            texts, of paths of pictures, or of Pillow images.
        reject: makes `predict` answer "none of these classes" for a point that is too far from
            them all. It is the largest share of true members that may get that answer.
        unknown_label: that answer. By default it is -1, or "unknown" if the labels are text.
        reject_scope: with `"overall"` the promise holds for members that come in the fitted
            proportions, and needs `1 / reject` points in all. With `"class"` it holds for each
            class, and every class needs `1 / reject - 1` points.
        calibrate: makes `predict_proba` estimate each class's chance, whatever the embedding's
            unit. Without it, that is the plain softmax of the negative squared distances.

    Attributes:
        classes_: `[N]`, the labels in `numpy.unique` order.
        counts_: `[N]`, the number of points in each class.
        prototypes_: `[N, D]`, the class means, in float64.
        unknown_label_: what `predict` gives a rejected point. None without `reject`.
        threshold_: the `Threshold` that `fit_threshold` found, or None.
        encoder_: None, or a dict of strings that says what made the embeddings. It is saved with
            the classifier, and `fit` sets it from `encoder`.

    Example:
        >>> from wfsl_ext import PrototypeClassifier
        >>> X, y = [[0.0], [2.0], [4.0], [5.0], [7.0], [9.0]], ["cat"] * 3 + ["dog"] * 3
        >>> classifier = PrototypeClassifier(reject=0.25).fit(X, y)
        >>> classifier.predict([[1.0], [30.0]]).tolist(), classifier.rejects([[30.0]]).tolist()
        (['cat', 'unknown'], [True])
        >>> classifier.predict_proba([[4.4]]).round(2).tolist()
        [[0.79, 0.21]]
        >>> classifier.predict_log_proba([[4.4]]).round(2).tolist()
        [[-0.24, -1.54]]
        >>> classifier.confidence([[1.0], [4.4]]).round(2).tolist()
        [1.0, 0.79]
        >>> classifier.predict_set([[1.0], [4.4]], error=0.2).tolist()
        [[True, False], [True, False]]
        >>> classifier.suggest([[0.5], [4.3], [8.0], [4.9]], 2).tolist()
        [1, 3]
        >>> classifier.radii_.winf.tolist()
        [2.0, 2.0]
        >>> classifier.bound([[1.0], [4.0]], tight=True).round(2).tolist()
        [1.0, 0.77]
        >>> round(classifier.forecast(shots=10).accuracy, 2)
        0.87
        >>> round(classifier.certify([[1.0], [3.0], [6.0]], ["cat", "cat", "dog"]).lower, 2)
        0.37
        >>> classifier.save("pets.safetensors")
        >>> PrototypeClassifier.load("pets.safetensors").predict([[8.0]]).tolist()
        ['dog']
    """

    __module__ = "wfsl_ext"
    _is_nearest_mean = True

    def __init__(
        self,
        *,
        encoder: PathLike | Encoder | None = None,
        reject: float | None = None,
        unknown_label: Any = None,
        reject_scope: str = "overall",
        calibrate: bool = True,
    ) -> None:
        super().__init__(encoder=encoder, reject=reject, unknown_label=unknown_label)
        self.reject_scope = reject_scope
        self.calibrate = calibrate

    @property
    def radii_(self) -> Radii:
        """A `Radii`, which says how far each class's fitted points lie from their prototype."""
        check_is_fitted(self)
        return radii(self._shots.points, self._labels())

    def bound(
        self, X: Any, y: Any = None, *, shots: Any = None, tight: bool = False
    ) -> NDArray[Any]:
        """`[Q]`, a floor on the chance that each query gets its class from redrawn shots.

        The shots are drawn from the fitted points, with replacement. Rejection plays no part.
        With `y`, rows that were given to `fit` get a warning, since they are not held out.

        Args:
            X: `[Q, D]`, the queries.
            y: their `Q` true labels. By default a query's class is the nearest one, so the result
                says how stable the prediction is, and not whether it is right.
            shots: how many to draw, as one count or `[N]` of them. By default each class's number
                of distinct points.
            tight: gives the lower end of `wfsl_ext.stability`, which is higher but takes longer.
        """
        rows, fitted = self._rows(X), self._shots
        targets = None if y is None else self._targets(y, len(rows), strangers=False)
        if shots is None and not fitted.kinds.distinct.all():
            shots = np.bincount(fitted.positions[fitted.kinds.distinct])
        arrays = rows.vectors, self._means, self.radii_
        bounds = bound(*arrays, shots=shots, targets=targets, tight=tight)
        if targets is not None and (seen := self._repeats(rows, targets).of_a_shot).any():
            warn_of(
                f"{count_rows(seen, data_name('X'))} were given to fit, or are near copies of rows "
                "that were, so their bounds say nothing of new data."
            )
        return bounds.numpy()

    def forecast(self, *, shots: int | None = None) -> Forecast:
        """A `Forecast` of the nearest class's accuracy on new points, from the fitted points.

        With `shots` it is for new prototypes of that many shots per class.
        """
        check_is_fitted(self)
        pool, fitted = as_pool(self._shots.points, self._labels()), self._shots
        return forecast_shots(pool, shots, fitted.find_originals(), fitted.suggested)

    def _learn(self, points: Tensor, classes: Tensor) -> Learned:
        return {}  # Every classifier has `prototypes_`.

    def _scores(self, learned: Learned, queries: Tensor) -> Tensor:
        if self._unit == 1:
            return closeness(queries, torch.tensor(self._means))
        return closeness(queries / self._unit, in_units(torch.tensor(self._means), self._unit))

    def _certainty(self, ranking: Ranking) -> Tensor:
        """`-log(1 - p)`, for the chance `p` that the shots alone give. It does not saturate."""
        rivals = self._logits(ranking.rivals - ranking.top[:, None], self.confidence_scale_)
        against = rivals.clamp(min=-MOST_CERTAIN).logsumexp(1)
        return (1 + against.exp()).log() - against

    def _checked_options(self) -> dict[str, Any]:
        if not (isinstance(self.reject_scope, str) and self.reject_scope in ("class", "overall")):
            raise InputError(
                f"reject_scope must be 'class' or 'overall', got {self.reject_scope!r}"
            )
        if not isinstance(self.calibrate, (bool, np.bool_)):
            raise TypeError(f"calibrate must be True or False, got {self.calibrate!r}")
        return super()._checked_options()

    def _prepare(self) -> None:
        unit = unit_of(finite_magnitude("prototypes_", torch.tensor(self._means)))
        self._unit = 1.0 if 1 / _ORDINARY < unit < _ORDINARY else unit
        options = self._options["reject"], self._options["reject_scope"]
        self._promises = ShotPromises(self._shots, *options, "by_own_distance" in self._learned)

    def _rehearsal(self) -> tuple[Tensor, Tensor] | None:
        """A mean needs no folds: each shot is as far from its class as a new point would be."""
        shots = self._shots
        counted = shots.kinds.counted | ("by_own_distance" in self._learned)
        points = ClassPoints(shots.points, shots.positions, counted)
        is_fair = torch.from_numpy(shots.kinds.fair[counted])[points.rows]
        rows = (points.own.isfinite() & is_fair).nonzero()[:, 0]
        if not len(rows):
            return None
        most = max(_LEAST_POINTS_REHEARSED, _MOST_SCORES_REHEARSED // len(self._classes))
        rows = rows[spaced(len(rows), most)]
        own, scores = points.classes[rows], closeness(points.points(rows), points.means)
        scores.scatter_(1, own[:, None], -points.own[rows, None])
        return scores * (points.unit / self._unit) ** 2, own
