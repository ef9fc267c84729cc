"""Finds equal rows. When one is a shot and its twin a query, the accuracy is not honest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext.analysis.pool import Pool

_VALUES_AT_ONCE = 2**17
_MOST_NAMED = 5


def _words(pool: Pool, rows: NDArray[np.int64]) -> Iterator[NDArray[np.uint32]]:
    """The rows' bits, a few rows at a time, equal exactly when their values are."""
    points = pool.embeddings
    wide = torch.promote_types(points.dtype, torch.float32)
    step = max(1, _VALUES_AT_ONCE // points.shape[1])
    for start in range(0, len(rows), step):
        chunk = points[torch.from_numpy(rows[start : start + step])].to("cpu", wide).numpy()
        yield np.add(chunk, 0.0, order="C").view(np.uint32)  # Adding 0 turns -0 into 0.


def _hashes(pool: Pool, rows: NDArray[np.int64], seed: int) -> NDArray[np.uint64]:
    """A random linear hash: two different rows collide with probability under 2^-32."""
    random = np.random.default_rng(seed)
    weights = random.integers(2**64, size=2 * pool.embeddings.shape[1], dtype=np.uint64)
    return np.concatenate([words @ weights[: words.shape[1]] for words in _words(pool, rows)])


def first_copies(pool: Pool) -> NDArray[np.int64]:
    """For each row, the first row that equals it: itself, unless it is a duplicate."""
    first = np.arange(len(pool.embeddings))
    unsettled, seed = first.copy(), 0
    while len(unsettled):
        hashes = _hashes(pool, unsettled, seed)
        _, leader, group = np.unique(hashes, return_index=True, return_inverse=True)
        leaders = unsettled[leader[group]]
        rows, leaders = unsettled[leaders != unsettled], leaders[leaders != unsettled]
        pairs = zip(_words(pool, rows), _words(pool, leaders), strict=True)
        equal = np.concatenate([np.empty(0, bool), *((a == b).all(1) for a, b in pairs)])
        first[rows[equal]] = leaders[equal]
        unsettled, seed = rows[~equal], seed + 1
    return first


def _listed(items: list[str], total: int, separator: str) -> str:
    more = total - len(items)
    return separator.join([*items, f"and {more:,} more"] if more else items)


def _examples(rows: NDArray[np.int64], twins: NDArray[np.int64], labels: NDArray[Any]) -> str:
    examples = []
    for row, twin in zip(rows[:_MOST_NAMED], twins, strict=False):
        label, twin_label = labels[[row, twin]].tolist()
        other = "" if label == twin_label else f" (class {twin_label!r})"
        examples.append(f"row {row} (class {label!r}) equals row {twin}{other}")
    return _listed(examples, len(rows), "; ")


def duplicate_notes(pool: Pool) -> list[str]:
    """Sentences that name the duplicate rows, counted from 0, and their classes."""
    first = first_copies(pool)
    rows = np.arange(len(first))
    if (first == rows).all():
        return []
    classes, order, _, sizes = pool.grouping
    positions = np.empty_like(rows)
    positions[order.cpu().numpy()] = np.repeat(np.arange(len(sizes)), sizes)
    _, leader, group = np.unique(
        first * len(sizes) + positions, return_index=True, return_inverse=True
    )
    first_in_class, labels = leader[group], classes[positions]

    notes = []
    repeated = np.flatnonzero(first_in_class != rows)
    if len(repeated):
        affected = classes[np.unique(positions[repeated])].tolist()
        named = _listed([repr(label) for label in affected[:_MOST_NAMED]], len(affected), ", ")
        notes.append(
            f"Duplicate rows within a class ({len(repeated):,}, in {named}) leak from shots to "
            "queries and flatter every figure. Counting from 0: "
            f"{_examples(repeated, first_in_class[repeated], labels)}."
        )
    disputed = np.flatnonzero(positions != positions[first])
    if len(disputed):
        notes.append(
            f"Duplicate rows under different labels ({len(disputed):,}) cannot all be classified "
            f"right. Counting from 0: {_examples(disputed, first[disputed], labels)}."
        )
    return notes
