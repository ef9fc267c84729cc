"""The part of every classifier that turns a rule's scores into scikit-learn's answers."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wfsl_ext._core.arrays import as_array, on_host
from wfsl_ext._core.rows import row_blocks, spaced
from wfsl_ext.classifiers.inputs import (
    as_class_labels,
    class_positions,
)
from wfsl_ext.classifiers.learner import Learned, Learner
from wfsl_ext.guarantees.calibration import confidence_scale, one_shot_scale
from wfsl_ext.guarantees.ranking import Ranking

SCALE = "confidence_scale"  # Its key among the learned arrays.
_MOST_MEANS_MEASURED = 512


class Estimator(Learner):
    _unit = 1.0  # A rule whose scores could overflow gives them in squares of this length.

    def _scores(self, learned: Learned, queries: Tensor) -> Tensor:
        """A rule's second method: `[Q, N]` finite scores. The class with the highest is chosen.

        The `[Q, D]` queries are in float64, and must stay as they are. A row's scores must depend
        on no other row.
        """
        raise NotImplementedError

    def predict(self, X: Any) -> NDArray[Any]:
        """`[Q]`, each input's best class, or `unknown_label_` if it is rejected."""
        return self._label_of(*self._read(self._rows(X).vectors, attrgetter("given")))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """`[Q, N]`, the rule's scores, which rank well even where the chances saturate.

        With two classes it is `[Q]`, the second column less the first, as in scikit-learn.
        """
        scores = self._columns(self._rows(X).vectors, self._known_scores, -np.inf)
        scores = scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores
        with np.errstate(over="ignore"):
            return scores * self._unit * self._unit

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """`[Q, N]`, the logarithm of `predict_proba`."""
        queries = self._rows(X).vectors
        scale = self.confidence_scale_ if self._options.get("calibrate", True) else 1
        return self._columns(queries, lambda ranking: self._log_chances(ranking, scale), -np.inf)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """`[Q, N]`, each class's estimated chance, from the scores and `confidence_scale_`."""
        scores = self.predict_log_proba(X)
        return np.exp(scores, out=scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of `predict`'s answers that equal `y`, which may hold `unknown_label_`."""
        queries = self._rows(X).vectors
        labels = as_class_labels(y, len(queries), self.unknown_label_)
        if sample_weight is not None:
            sample_weight = on_host(as_array("sample_weight", sample_weight))
        (given,) = self._read(queries, attrgetter("given"))
        if self.unknown_label_ is None:
            return float(accuracy_score(labels, self._classes[given], sample_weight=sample_weight))
        targets = class_positions(labels, self._classes, True, self.unknown_label_)
        targets[labels.astype(object) == self.unknown_label_] = -1
        return float(accuracy_score(targets, given, sample_weight=sample_weight))

    @property
    def confidence_scale_(self) -> float:
        """The `s` for which the softmax of `scores / s^2` is calibrated."""
        check_is_fitted(self)
        if SCALE not in self._learned:  # It needs a search for copies, so it waits until now.
            self._learned[SCALE] = np.array(self._find_scale())
        return float(self._learned[SCALE])

    def _mapped(self, queries: Tensor) -> Tensor:
        """The queries as the rule's scores and the test of rejection take them."""
        return queries

    def _values_per_query(self) -> int:
        return sum(self._means.shape)

    def _rank(self, queries: Tensor) -> Ranking:
        points = self._mapped(queries.double())

        def refused(best: Tensor) -> Tensor:
            return (best == len(self._classes)) | self._promises.rejects(points)

        may_refuse = self.unknown_label_ is not None
        return Ranking(self._scores(self._learned, points), refused if may_refuse else None)

    def _read(self, queries: Tensor, *readers: Callable[[Ranking], Any]) -> list[NDArray[Any]]:
        """What each reader finds in the queries' scores, of which only a block is ever held."""
        found: list[NDArray[Any]] = []
        for block in row_blocks(len(queries), self._values_per_query()):
            ranking = self._rank(queries[block])
            parts = [np.asarray(read(ranking)) for read in readers]
            found = found or [np.empty((len(queries), *p.shape[1:]), p.dtype) for p in parts]
            for whole, part in zip(found, parts, strict=True):
                whole[block] = part
        return found

    def _columns(self, queries: Tensor, read: Callable[[Ranking], Any], fill: Any) -> NDArray[Any]:
        return self._widened(self._read(queries, read)[0], fill)

    def _known_scores(self, ranking: Ranking) -> Tensor:
        return ranking.scores[:, : len(self._classes)]

    def _label_of(self, given: NDArray[np.intp]) -> NDArray[Any]:
        if self.unknown_label_ is None:
            return self._classes[given]
        labels = [*self._classes.tolist(), self.unknown_label_]
        common = np.array(labels)  # Its type must change none of them.
        is_faithful = common.tolist() == labels and self._classes.dtype != bool
        return (common if is_faithful else np.array(labels, dtype=object))[given]

    def _logits(self, leads: Tensor, scale: float) -> Tensor:
        """Changes differences of scores, in place, to the logarithms of their odds."""
        ratio = self._unit / scale
        return leads.mul_(ratio).mul_(ratio)

    def _log_chances(self, ranking: Ranking, scale: float) -> Tensor:
        leads = self._known_scores(ranking) - ranking.top[:, None]
        return self._logits(leads, scale).log_softmax(1)

    def _rehearsal(self) -> tuple[Tensor, Tensor] | None:
        """Some shots' scores as if they were new, and their classes. None if no class has two."""
        points, classes = self._points().double(), torch.tensor(self._shots.positions)
        folds = (map(torch.from_numpy, masks) for masks in self._shots.folds())
        found = [
            (self._scores(self._learn(points[~out], classes[~out]), points[rows]), classes[rows])
            for rows, out in folds
        ]
        return (
            (torch.cat([s for s, _ in found]), torch.cat([c for _, c in found])) if found else None
        )

    def _find_scale(self) -> float:
        if (rehearsal := self._rehearsal()) is not None:
            return self._unit * confidence_scale(*rehearsal)
        means = torch.tensor(self._means)[spaced(len(self._classes), _MOST_MEANS_MEASURED)]
        return self._unit * one_shot_scale(self._scores(self._learned, means))
