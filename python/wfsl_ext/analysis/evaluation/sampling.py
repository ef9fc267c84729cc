"""The rows of `evaluate`'s episodes, with balanced or unbalanced queries."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext._core.arguments import as_count, as_integer, as_positive
from wfsl_ext._core.labels import Grouping, as_labels, group
from wfsl_ext.errors import InputError
from wfsl_ext.reference.episodes import random_bits, sample, shuffle_keys

Indices = NDArray[np.int64]

_ROWS_AT_ONCE = 2**17
# Past this, the shares differ from equal ones by less than a millionth.
_MOST_ALPHA = 1e12


class Episodes(NamedTuple):
    """The rows of E episodes of N ways, as `sample_episodes` returns them.

    Attributes:
        support: `[E, N, K]`, the rows of each way's shots.
        query: `[E, N * Q]`, the rows of the queries, way by way.
        targets: `[E, N * Q]`, each query's way, from 0 to N - 1.

    Example:
        >>> import wfsl_ext
        >>> drawn = wfsl_ext.sample_episodes(list("aaabbb"), ways=2, shots=1, queries=2, episodes=7)
        >>> drawn.support.shape, drawn.query.shape, drawn.targets[0].tolist()
        ((7, 2, 1), (7, 4), [0, 0, 1, 1])
    """

    support: Indices
    query: Indices
    targets: Indices


Episodes.__module__ = "wfsl_ext"


class Settings(NamedTuple):
    ways: int
    shots: int
    queries: int
    episodes: int
    seed: int


def episode_settings(ways: Any, shots: Any, queries: Any, episodes: Any, seed: Any) -> Settings:
    return Settings(
        as_count("ways", ways, least=2),
        as_count("shots", shots),
        as_count("queries", queries),
        as_count("episodes", episodes),
        as_integer("seed", seed),
    )


def as_imbalance(value: Any) -> float | None:
    return None if value is None else as_positive("imbalance", value)


def require_episodes(grouping: Grouping, settings: Settings, imbalance: float | None) -> None:
    """Raises an error unless every episode that might be drawn has enough rows."""
    ways, shots, queries, _, _ = settings
    if ways > len(grouping.sizes):
        raise InputError(f"ways is {ways}, but labels has only {len(grouping.sizes)} classes")
    if imbalance is None:
        return grouping.require_points(shots + queries, f"shots={shots} plus queries={queries}")
    most = (min(grouping.sizes) - shots) // ways
    return grouping.require_points(
        shots + ways * queries,
        f"shots={shots} plus ways={ways} times queries={queries}, since with imbalance one class "
        "may get all the queries",
        f"; queries={most} would fit" if most > 0 else "; not even queries=1 would fit",
    )


def _dirichlet_counts(keys: NDArray[np.uint64], ways: int, total: int, alpha: float) -> Indices:
    """`[episodes, ways]`: Dirichlet shares of `total`. The largest remainders are rounded up."""
    from scipy.special import gammaincinv, softmax

    bits = random_bits(keys[:, None], np.arange(2 * ways)) >> np.uint64(12)
    quantiles, boosts = np.split((bits + 0.5) * 2.0**-52, 2, axis=1)
    # Gamma(alpha) is Gamma(alpha + 1) U^(1 / alpha), whose logarithm does not underflow.
    alpha = min(alpha, _MOST_ALPHA)
    with np.errstate(over="ignore"):
        logs = np.log(boosts / boosts.max(1, keepdims=True)) / alpha
    wanted = total * softmax(logs + np.log(gammaincinv(alpha + 1, quantiles)), axis=1)
    counts = wanted.astype(np.int64)
    ranks = np.argsort(counts - wanted, axis=1, kind="stable").argsort(1)
    return counts + (ranks < total - counts.sum(1, keepdims=True))


def draw_episodes(
    grouping: Grouping, settings: Settings, imbalance: float | None
) -> Iterator[tuple[Indices, Episodes]]:
    """Some episodes at a time, with their classes `[episodes, ways]` as positions."""
    ways, shots, queries, episodes, seed = settings
    order, starts = grouping.order.cpu().numpy(), grouping.starts.cpu().numpy()
    at_once = max(1, _ROWS_AT_ONCE // (ways * (shots + queries)))
    for first in range(0, episodes, at_once):
        count = min(at_once, episodes - first)
        counts = np.full((count, ways), queries)
        if imbalance is not None:
            keys = shuffle_keys(seed, first, count, 2 + ways)[:, -1]
            counts = _dirichlet_counts(keys, ways, ways * queries, imbalance)
        # A longer shuffle starts as a shorter one does, so the counts change no class and no shot.
        most = int(counts.max())
        classes, places = sample(starts, ways, shots + most, seed, first, count)
        asked = places[..., shots:][np.arange(most) < counts[..., None]].reshape(count, -1)
        targets = np.tile(np.arange(ways), count).repeat(counts.ravel()).reshape(count, -1)
        yield classes, Episodes(order[places[..., :shots]], order[asked], targets)


def sample_episodes(
    labels: Any,
    *,
    ways: int = 5,
    shots: int = 5,
    queries: int = 15,
    episodes: int = 10_000,
    seed: int = 0,
    imbalance: float | None = None,
) -> Episodes:
    """The rows of the episodes that `evaluate` draws with the same arguments.

    No row comes twice in an episode. Asking for more episodes leaves the first ones as they were.

    Args:
        labels: `M` labels, which are numbers or strings.
        ways: the number of classes in an episode.
        shots: the number of labelled rows per class.
        queries: the number of queries per class, or with `imbalance` their mean number.
        episodes: how many episodes to draw.
        seed: gives the same episodes for any thread count and device.
        imbalance: the alpha of a Dirichlet distribution, which shares each episode's
            `ways * queries` queries among its classes. The smaller, the more uneven. Every class
            then needs `shots + ways * queries` rows. The classes and shots stay the same.

    Returns:
        `Episodes`, which holds NumPy arrays of row numbers.

    Example:
        >>> import numpy as np
        >>> import wfsl_ext
        >>> labels = np.arange(10).repeat(80)
        >>> drawn = wfsl_ext.sample_episodes(labels, episodes=3, imbalance=2)
        >>> drawn.query.shape, len(set(np.bincount(drawn.targets[0]))) > 1
        ((3, 75), True)
    """
    settings = episode_settings(ways, shots, queries, episodes, seed)
    imbalance, array = as_imbalance(imbalance), as_labels(labels)
    grouping = group(array, torch.empty(0, device="cpu"))
    require_episodes(grouping, settings, imbalance)
    parts = [part for _, part in draw_episodes(grouping, settings, imbalance)]
    return Episodes(*map(np.concatenate, zip(*parts, strict=True)))
