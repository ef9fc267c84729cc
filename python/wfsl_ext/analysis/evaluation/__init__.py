"""The accuracy of the nearest-prototype classifier over random episodes."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_count, as_integer, as_seed, as_share
from wfsl_ext._core.dtypes import widen
from wfsl_ext._core.duplicates import describe_repeats
from wfsl_ext._core.pool import Pool, as_pool
from wfsl_ext._core.tail_bounds import binomial_hinge
from wfsl_ext.analysis.evaluation.counts import count_answers
from wfsl_ext.analysis.evaluation.intervals import Interval, class_interval, episode_interval
from wfsl_ext.errors import EvidenceWarning, InputError, warn_caller
from wfsl_ext.ops.episodes import episodes_op

# Multiply-adds in one kernel call: short enough for Ctrl-C to be heard.
_WORK_PER_CALL = 2e10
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
        class_accuracy: the accuracy of each label's queries. NaN for a class never drawn.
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
    _repeats: tuple[str, ...] = field(default=(), repr=False)  # Sentences on duplicate rows.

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
        too, and neither may have had a part in training or choosing the embedding. A pool of C
        classes counts as only `C // ways` independent tasks, so few classes prove little.

        Args:
            confidence: the chance, over the pool and the episodes, that the bound is true.

        Returns:
            An accuracy from 0 to 1. If the pool has repeated rows, an `EvidenceWarning` says so.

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
        if self._repeats:
            warn_caller(
                "The new-class floor needs independent classes and rows, so it may be too high if "
                f"these are copies. {' '.join(self._repeats)}",
                EvidenceWarning,
            )
        episodes, ways = self._drawn.shape
        on_this_pool = binomial_hinge(self.accuracy, episodes, _EPISODES_SHARE * risk)
        return binomial_hinge(on_this_pool, len(self.classes) // ways, (1 - _EPISODES_SHARE) * risk)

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
        return (self._drawn.astype(np.int64)[..., None] * len(self.classes) + given).ravel()


def _safe_to_square(pool: Pool) -> Tensor:
    """The embeddings, in float64 if float32 could not hold their squares, and scaled if need be."""
    if pool.magnitude == 0 or 2.0**-30 < pool.magnitude < 2.0**45:
        return pool.embeddings
    points = widen(pool.embeddings)
    # The largest value goes high in the range, which leaves the most room for the others.
    top = math.frexp(torch.finfo(points.dtype).max)[1] // 2 - 16
    half_scale = 2.0 ** ((top - math.frexp(pool.magnitude)[1]) // 2)
    return (points * half_scale).mul_(half_scale)


def episode_settings(
    ways: Any, shots: Any, queries: Any, episodes: Any, seed: Any
) -> tuple[int, int, int, int, int]:
    return (
        as_count("ways", ways, least=2),
        as_count("shots", shots),
        as_count("queries", queries),
        as_count("episodes", episodes),
        as_integer("seed", seed),
    )


def evaluate_pool(
    pool: Pool, ways: int, shots: int, queries: int, episodes: int, seed: int
) -> Evaluation:
    classes, order, starts, _ = pool.grouping
    if ways > len(classes):
        raise InputError(f"ways is {ways}, but labels has only {len(classes)} classes")
    pool.require_points(shots + queries, f"shots={shots} plus queries={queries}")

    points = _safe_to_square(pool)
    work = ways * (shots + ways * queries) * (points.shape[1] + 32)
    at_once = max(torch.get_num_threads(), int(_WORK_PER_CALL // work))
    task = points, order, starts, ways, shots, queries, as_seed(seed)
    parts = [
        episodes_op(*task, first, min(at_once, episodes - first))
        for first in range(0, episodes, at_once)
    ]
    chosen, hits, predictions = (
        torch.cat(pieces) if len(pieces) > 1 else pieces[0] for pieces in zip(*parts, strict=True)
    )
    counts = count_answers(chosen, hits, len(classes))
    # The class interval adds floats, which only the host does in a fixed order.
    drawn = chosen.cpu().numpy()

    accuracies = counts.right_by_episode / (ways * queries)
    right, asked = counts.right_by_class, queries * counts.episodes_by_class
    by_class = np.divide(right, asked, out=np.full(len(classes), np.nan), where=asked > 0)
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
    pool = as_pool(embeddings, labels)
    result = evaluate_pool(pool, *settings)
    within, across = describe_repeats(pool, "leak from shots to queries and flatter the accuracy")
    for sentence in within:
        warn_caller(sentence, EvidenceWarning)
    return replace(result, _repeats=(*within, *across))
