"""Which of two embeddings of the same rows, or which of two heads, is better at few-shot tasks."""

from dataclasses import dataclass
from typing import Any

from wfsl_ext._core.arguments import TensorLike
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.spelling import data_name
from wfsl_ext.analysis.evaluation import evaluate_pool
from wfsl_ext.analysis.evaluation.answers import Head, as_head
from wfsl_ext.analysis.evaluation.intervals import (
    Interval,
    episode_interval,
    paired_class_interval,
)
from wfsl_ext.analysis.evaluation.sampling import as_imbalance, episode_settings
from wfsl_ext.errors import EvidenceWarning, warn_caller
from wfsl_ext.guarantees.copies import LEAK, first_repeats_if_likely, repeats_within


@dataclass(frozen=True)
class Comparison:
    """Two embeddings' accuracies on the same episodes, as `compare` returns them.

    Attributes:
        difference: the first one's accuracy less the second's.
        episode_interval: a 95% interval, (low, high), for the difference on this very pool. More
            episodes make it as narrow as you like, so it cannot say which is better on new data.
        class_interval: a 95% interval for the difference on the population that the pool's classes
            came from. If it holds 0, the data cannot tell which is better. It is None when every
            episode uses every class.
        accuracies: the first one's accuracy, and the second's.

    Example:
        >>> import wfsl_ext
        >>> from sklearn.datasets import load_digits
        >>> pixels, labels = load_digits(return_X_y=True)
        >>> result = wfsl_ext.compare(pixels, pixels.clip(8), labels, episodes=500)
        >>> [round(accuracy, 2) for accuracy in result.accuracies]
        [0.89, 0.86]
    """

    __module__ = "wfsl_ext"

    difference: float
    episode_interval: Interval
    class_interval: Interval | None
    accuracies: tuple[float, float]


def compare(
    a: TensorLike,
    b: TensorLike,
    labels: Any,
    *,
    ways: int = 5,
    shots: int = 5,
    queries: int = 15,
    episodes: int = 10_000,
    seed: int = 0,
    heads: tuple[Head | None, Head | None] = (None, None),
    imbalance: float | None = None,
) -> Comparison:
    """Measures how much better one embedding is than another, on the same random episodes.

    Both meet the same easy and hard classes, so the interval for their difference is narrower than
    two calls of `evaluate` would suggest. The episodes are those that `evaluate` draws.

    Args:
        a: `[M, D]`, a pool. Every class needs at least `shots + queries` points.
        b: `[M, E]`, the same rows in the same order, embedded in another way.
        labels: `M` labels, which are numbers or strings.
        ways: the number of classes in an episode.
        shots: the number of points per class that make its prototype.
        queries: the number of points per class that are classified.
        episodes: how many episodes to draw.
        seed: gives the same episodes for any thread count and device.
        heads: a head for `a` and one for `b`, as `evaluate` takes it. To compare two heads, pass
            the same embedding twice.
        imbalance: unbalances the queries, as in `evaluate`.

    Returns:
        A `Comparison`, whose `difference` is the accuracy of `a` less that of `b`.

    Example:
        >>> import wfsl_ext
        >>> from sklearn.datasets import load_digits
        >>> pixels, labels = load_digits(return_X_y=True)
        >>> result = wfsl_ext.compare(pixels, pixels[:, :32], labels, episodes=500)
        >>> round(result.difference, 2), [round(end, 2) for end in result.class_interval]
        (0.1, [0.01, 0.18])
    """
    settings = episode_settings(ways, shots, queries, episodes, seed)
    if not isinstance(heads, (tuple, list)) or len(heads) != 2:
        raise TypeError(
            f"heads must be a pair, with a head or None for each of a and b, got {heads!r}"
        )
    chosen, imbalance = [as_head("each of heads", head) for head in heads], as_imbalance(imbalance)
    pools = {"a": as_pool(a, labels, "a"), "b": as_pool(b, labels, "b")}
    first, second = (
        evaluate_pool(pool, *settings, head, imbalance)
        for pool, head in zip(pools.values(), chosen, strict=True)
    )
    for name, pool in pools.items():
        first_rows = first_repeats_if_likely(pool)
        for sentence in repeats_within(pool, first_rows, f"{LEAK} of {data_name(name)}"):
            warn_caller(sentence, EvidenceWarning)
    accuracies = first.episode_accuracy, second.episode_accuracy
    return Comparison(
        first.accuracy - second.accuracy,
        episode_interval(accuracies[0] - accuracies[1], least=-1.0),
        paired_class_interval(*accuracies, first._drawn, len(first.classes)),
        (first.accuracy, second.accuracy),
    )
