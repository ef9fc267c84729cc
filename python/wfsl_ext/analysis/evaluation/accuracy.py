"""The accuracy of the nearest prototype, or of another head, over random episodes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_count, as_share
from wfsl_ext._core.pool import Pool, as_pool
from wfsl_ext._core.tail_bounds import binomial_hinge
from wfsl_ext.analysis.evaluation.answers import Head, as_head, by_head, by_kernel
from wfsl_ext.analysis.evaluation.intervals import Interval, class_interval, episode_interval
from wfsl_ext.analysis.evaluation.repeats import RepeatedRows
from wfsl_ext.analysis.evaluation.sampling import (
    Settings,
    as_imbalance,
    episode_settings,
    require_episodes,
)
from wfsl_ext.errors import EvidenceWarning, warn_caller
from wfsl_ext.guarantees.copies import LEAK, first_repeats_if_likely, repeats_within

# The share of the new-class floor's risk that pays for sampling the episodes.
_EPISODES_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The few-shot accuracy of an embedding over random episodes, as `evaluate` returns it.

    Attributes:
        accuracy: the share of queries that were classified correctly.
        episode_interval: a 95% interval, (low, high), for the accuracy on this very pool.
        class_interval: a 95% interval for the accuracy on the population that the pool's classes
            came from. It is None when every episode uses every class.
        episode_accuracy: `[episodes]`, the accuracy of each episode.
        class_accuracy: the accuracy of each label's queries. NaN for a class that had none.
        class_queries: how many queries each label had.
        classes: `[C]`, the pool's labels, in `numpy.unique` order.

    Example:
        >>> import wfsl_ext
        >>> points = [[0.0], [1.0], [2.0], [9.0], [8.0], [10.0], [11.0], [12.0]]
        >>> labels = ["cat"] * 4 + ["dog"] * 4
        >>> result = wfsl_ext.evaluate(points, labels, ways=2, shots=3, queries=1, episodes=100)
        >>> round(result.accuracy, 3), result.class_queries
        (0.855, {'cat': 100, 'dog': 100})
        >>> result.confusion.tolist()
        [[71, 29], [0, 100]]
        >>> result.most_confused(1)
        [('cat', 'dog', 29)]
    """

    __module__ = "wfsl_ext"

    accuracy: float
    episode_interval: Interval
    class_interval: Interval | None
    episode_accuracy: NDArray[np.float64] = field(repr=False)
    class_accuracy: dict[Any, float] = field(repr=False)
    class_queries: dict[Any, int] = field(repr=False)
    classes: NDArray[Any] = field(repr=False)
    _drawn: NDArray[np.int32] = field(repr=False)  # [episodes, ways]
    # [episodes, ways, queries]. It stays on the pool's device until it is needed.
    _predictions: NDArray[np.int32] | Tensor = field(repr=False)
    # Each query's true way, in the shape of `_predictions`. None where the queries are balanced.
    _targets: NDArray[np.int32] | None = field(default=None, repr=False)
    # The fields of `RepeatedRows`, if any repeat. Plain, so that no pickle names that class.
    _repeated: tuple[Any, ...] | None = field(default=None, repr=False)

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        """`[C, C]`, where `[i, j]` counts the queries of `classes[i]` given `classes[j]`."""
        size = len(self.classes)
        return np.bincount(self._confusion_cells(), minlength=size * size).reshape(size, size)

    def most_confused(self, count: int = 10) -> list[tuple[Any, Any, int]]:
        """The `count` commonest mistakes, the commonest first.

        Returns:
            A list of (true label, label given, number of queries).
        """
        count = as_count("count", count, least=0)
        size, labels, cells = len(self.classes), self.classes.tolist(), self._confusion_cells()
        mistakes, counts = np.unique(cells[cells % (size + 1) != 0], return_counts=True)
        return [
            (labels[mistakes[i] // size], labels[mistakes[i] % size], int(counts[i]))
            for i in np.argsort(-counts, kind="stable")[:count]
        ]

    def new_class_floor(self, confidence: float = 0.95) -> float:
        """A lower bound on the mean accuracy of such episodes on classes that were never seen.

        It holds for any number of classes and episodes. The pool's classes must be independent
        draws from the population that the new ones come from, their points must be independent
        too, and neither may have had a part in training or choosing the embedding or the head. A
        head must score each episode from that episode alone. A pool of C classes counts as only
        `C // ways` independent tasks, so few classes prove little.

        Args:
            confidence: the chance, over the pool and the episodes, that the bound is true.

        Returns:
            An accuracy from 0 to 1. A query that repeats a shot of its episode counts as wrong in
            it, and a class that repeats another does not count.

        Example:
            >>> import numpy as np
            >>> import wfsl_ext
            >>> labels = np.arange(100).repeat(2)
            >>> points = np.eye(100)[labels] + np.random.default_rng(0).normal(0, 0.05, (200, 100))
            >>> result = wfsl_ext.evaluate(points, labels, shots=1, queries=1, episodes=1000)
            >>> result.accuracy, round(result.new_class_floor(), 2)
            (1.0, 0.85)
        """
        risk = 1 - as_share("confidence", confidence)
        if vars(self).get("_repeats"):
            warn_caller(
                "The release that pickled this evaluation gave credit to its duplicate rows, so "
                "the floor may be too high. Evaluate again.",
                EvidenceWarning,
            )
        episodes, ways = self._drawn.shape
        accuracy, classes = self.accuracy, len(self.classes)
        if self._repeated:
            rows = RepeatedRows(*self._repeated)
            accuracy = rows.credited_accuracy(self._fetch_predictions())
            classes = rows.distinct_classes()
        if classes < ways:
            return 0.0
        on_this_pool = binomial_hinge(accuracy, episodes, _EPISODES_SHARE * risk)
        return binomial_hinge(on_this_pool, classes // ways, (1 - _EPISODES_SHARE) * risk)

    def __getstate__(self) -> dict[str, Any]:
        self._fetch_predictions()  # So that a pickle loads where there is no GPU.
        return vars(self)

    def _fetch_predictions(self) -> NDArray[np.int32]:
        predictions = self._predictions
        if isinstance(predictions, Tensor):
            predictions = predictions.cpu().numpy()
            object.__setattr__(self, "_predictions", predictions)
        return predictions

    def _confusion_cells(self) -> NDArray[np.int64]:
        given = np.take_along_axis(self._drawn[:, None, :], self._fetch_predictions(), -1)
        true = self._drawn[..., None]
        if self._targets is not None:
            true = np.take_along_axis(self._drawn[:, None, :], self._targets, -1)
        return (true.astype(np.int64) * len(self.classes) + given).ravel()


def evaluate_pool(
    pool: Pool,
    ways: int,
    shots: int,
    queries: int,
    episodes: int,
    seed: int,
    head: Head | None = None,
    imbalance: float | None = None,
    first: NDArray[np.int64] | None = None,
) -> Evaluation:
    """The floor for new classes needs `first`, the first row that each row repeats."""
    settings, classes = Settings(ways, shots, queries, episodes, seed), pool.grouping.classes
    require_episodes(pool.grouping, settings, imbalance)
    drawn, right_by_episode, right, asked, predictions, targets = (
        by_kernel(pool, settings)
        if head is None and imbalance is None
        else by_head(pool, settings, head, imbalance)
    )
    accuracies = right_by_episode / (ways * queries)
    by_class = np.divide(right, asked, out=np.full(len(classes), np.nan), where=asked > 0)
    has_repeats = first is not None and (first != np.arange(len(first))).any()
    return Evaluation(
        float(accuracies.mean()),
        episode_interval(accuracies),
        class_interval(accuracies, drawn, len(classes), ways * queries),
        accuracies,
        dict(zip(classes.tolist(), by_class.tolist(), strict=True)),
        dict(zip(classes.tolist(), asked.tolist(), strict=True)),
        classes,
        drawn,
        predictions,
        targets,
        (first, pool.positions(), tuple(settings), imbalance) if has_repeats else None,
    )


def evaluate(
    embeddings: TensorLike,
    labels: Any,
    *,
    ways: int = 5,
    shots: int = 5,
    queries: int = 15,
    episodes: int = 10_000,
    seed: int = 0,
    head: Head | None = None,
    imbalance: float | None = None,
) -> Evaluation:
    """Measures few-shot accuracy on random episodes from a pool of labelled embeddings.

    Each episode draws `ways` classes, and then `shots + queries` distinct points from each. The
    mean of a class's shots is its prototype, and every query gets the class of the nearest one.
    Rows that repeat within a class get an `EvidenceWarning`, since one may be a shot while its copy
    is a query.

    Args:
        embeddings: `[M, D]`, the pool. Every class needs at least `shots + queries` points.
        labels: `M` labels, which are numbers or strings.
        ways: the number of classes in an episode.
        shots: the number of points per class that make its prototype.
        queries: the number of points per class that are classified.
        episodes: how many episodes to draw.
        seed: gives the same episodes for any thread count and device.
        head: a classifier in place of the nearest prototype, such as those of `wfsl_ext.heads`. It
            takes tensors of shots `[B, ways, shots, D]` and queries `[B, ways * queries, D]`, for B
            episodes at a time, and returns scores `[B, ways * queries, ways]`. The highest wins.
        imbalance: the alpha of a Dirichlet distribution, which shares each episode's queries among
            its classes; 2 is usual. Every class then needs `shots + ways * queries` points.

    Returns:
        An `Evaluation`, with the accuracy, its 95% intervals and the results for each class.

    Example:
        >>> import wfsl_ext
        >>> from sklearn.datasets import load_digits
        >>> points, labels = load_digits(return_X_y=True)
        >>> result = wfsl_ext.evaluate(points, labels, ways=5, shots=1, episodes=200)
        >>> round(result.accuracy, 2), [round(end, 2) for end in result.episode_interval]
        (0.74, [0.73, 0.76])
    """
    settings = episode_settings(ways, shots, queries, episodes, seed)
    head, imbalance = as_head("head", head), as_imbalance(imbalance)
    pool = as_pool(embeddings, labels)
    first = first_repeats_if_likely(pool)
    result = evaluate_pool(pool, *settings, head, imbalance, first)
    for sentence in repeats_within(pool, first, LEAK):
        warn_caller(sentence, EvidenceWarning)
    return result
