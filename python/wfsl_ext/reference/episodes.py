"""Samples episodes from a pool and classifies their queries.

The draws are those of csrc/core/episodes.h, bit for bit.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext.reference.chunks import MOST_ELEMENTS
from wfsl_ext.reference.distances import distances
from wfsl_ext.reference.prototypes import prototypes

Indices = NDArray[np.int64]


def random_bits(keys: NDArray[np.uint64], counters: Indices) -> NDArray[np.uint64]:
    z = keys + (counters.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def _shuffled(keys: NDArray[np.uint64], sizes: Indices | int, count: int) -> Indices:
    """The first `count` items of a Fisher-Yates shuffle for each key."""
    steps = np.arange(count, dtype=np.int64)
    fractions = (random_bits(keys[..., None], steps) >> np.uint64(32)).astype(np.int64)
    partners = steps + (fractions * (np.asarray(sizes)[..., None] - steps) >> 32)
    # Follows each item back through the earlier swaps, so that no deck is needed.
    items = partners.copy()
    for step in reversed(range(count - 1)):
        later = items[..., step + 1 :]
        later[later == partners[..., step, None]] = step
    return items


def shuffle_keys(seed: int, first_episode: int, count: int, shuffles: int) -> NDArray[np.uint64]:
    """`[count, shuffles]`. An episode's first draws its classes, and the next ones their points."""
    root = random_bits(np.array([seed % 2**64], dtype=np.uint64), np.zeros(1, dtype=np.int64))
    episode_keys = random_bits(root, np.arange(first_episode, first_episode + count))
    return random_bits(episode_keys[:, None], np.arange(shuffles))


def sample(
    starts: Indices, ways: int, points: int, seed: int, first_episode: int, count: int
) -> tuple[Indices, Indices]:
    """The classes `[count, ways]`, and their points `[count, ways, points]` within `order`."""
    keys = shuffle_keys(seed, first_episode, count, 1 + ways)
    classes = _shuffled(keys[:, 0], len(starts) - 1, ways)
    members = _shuffled(keys[:, 1:], np.diff(starts)[classes], points)
    return classes, starts[classes][..., None] + members


def episodes(
    pool: Tensor,
    order: Tensor,
    starts: Tensor,
    ways: int,
    shots: int,
    queries: int,
    seed: int,
    first_episode: int,
    count: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the classes drawn, each one's right answers, and every query's predicted way."""
    classes, places = sample(
        starts.cpu().numpy(), ways, shots + queries, seed, first_episode, count
    )
    rows = order[torch.from_numpy(places).to(order.device)]
    at_once = max(1, MOST_ELEMENTS // (ways * (shots + queries) * pool.shape[-1]))
    nearest = [
        distances(pool[part[..., shots:]].flatten(1, 2), prototypes(pool[part[..., :shots]]))
        .argmin(-1)
        .int()
        for part in rows.split(at_once)
    ]
    predictions = torch.cat(nearest).view(count, ways, queries)
    hits = (predictions == torch.arange(ways, device=pool.device)[:, None]).sum(-1)
    return torch.from_numpy(classes).int().to(pool.device), hits.int(), predictions
