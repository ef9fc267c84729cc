"""Finds repeated rows. When one is a shot and its copy a query, the accuracy is not honest."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext._core.listing import first_few, name_some
from wfsl_ext._core.pool import Pool
from wfsl_ext.guarantees.copies.close_rows import pairs_in_columns
from wfsl_ext.guarantees.copies.near_copies import near_copies
from wfsl_ext.guarantees.copies.spreads import REACH, layout_of, row_distances
from wfsl_ext.guarantees.copies.texts import Digests, repeated_texts

LEAK = "leak from shots to queries and flatter the accuracy"

_VALUES_AT_ONCE = 2**17
_FEW_ROWS = 2_000


def _row_bits(pool: Pool, rows: NDArray[np.int64]) -> Iterator[NDArray[np.uint32]]:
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
    return np.concatenate([bits @ weights[: bits.shape[1]] for bits in _row_bits(pool, rows)])


def _first_equal(keys: NDArray[np.int64 | np.uint64]) -> NDArray[np.intp]:
    """For each key, the position of the first key that equals it."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first[group]


def first_copies(pool: Pool) -> NDArray[np.int64]:
    """For each row, the first row that equals it: itself, unless it is a duplicate."""
    first = np.arange(len(pool.embeddings))
    unsettled, seed = first.copy(), 0
    while len(unsettled):
        leaders = unsettled[_first_equal(_hashes(pool, unsettled, seed))]
        rows, leaders = unsettled[leaders != unsettled], leaders[leaders != unsettled]
        pairs = zip(_row_bits(pool, rows), _row_bits(pool, leaders), strict=True)
        equal = np.concatenate([np.empty(0, bool), *((a == b).all(1) for a, b in pairs)])
        first[rows[equal]] = leaders[equal]
        unsettled, seed = rows[~equal], seed + 1
    return first


def first_repeats(pool: Pool, digests: Digests | None = None) -> NDArray[np.int64]:
    """As `first_copies`, where near copies count as equal too, and so do the same texts."""
    first = first_copies(pool)
    every = np.arange(len(first))
    links = [(every, first), near_copies(pool, layout_of(pool), np.flatnonzero(first == every))]
    links += [] if digests is None else [repeated_texts(digests)]
    rows, others = np.concatenate(links, axis=1)
    if (rows == others).all():
        return first
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(rows), dtype=bool), (rows, others)), shape=(len(first),) * 2)
    return _first_equal(connected_components(graph, directed=False)[1])


def first_repeats_if_likely(pool: Pool) -> NDArray[np.int64]:
    """Gives a large pool a quick look first, which misses no equal rows but may miss a few near."""
    if len(pool.embeddings) > _FEW_ROWS:
        layout = layout_of(pool)
        rows, others = pairs_in_columns(pool, layout)
        if len(rows) <= _FEW_ROWS and (row_distances(pool, layout, rows, others) > REACH).all():
            return np.arange(len(pool.embeddings))
    return first_repeats(pool)


def first_in_class(positions: NDArray[np.intp], first: NDArray[np.int64]) -> NDArray[np.intp]:
    """For each row, the first row of its own class that it repeats, given the `first` of any."""
    return _first_equal(first * (positions.max() + 1) + positions)


def _examples(pool: Pool, rows: NDArray[np.int64], originals: NDArray[np.int64]) -> str:
    positions = pool.positions()

    def example(row: int, original: int) -> str:
        label, original_label = pool.grouping.classes[positions[[row, original]]].tolist()
        other = "" if label == original_label else f" (class {original_label!r})"
        equal = torch.equal(pool.embeddings[row], pool.embeddings[original])
        verb = "equals" if equal else "nearly equals"
        return f"row {row} (class {label!r}) {verb} row {original}{other}"

    examples = first_few(map(example, rows, originals), len(rows), separator="; ")
    return f"Counting from 0: {examples}."


def repeats_within(pool: Pool, first: NDArray[np.int64], effect: str) -> list[str]:
    """A sentence on the rows that repeat within a class, which says their `effect`, or none."""
    if (first == np.arange(len(first))).all():
        return []
    originals, classes = first_in_class(pool.positions(), first), pool.grouping.classes
    repeated = np.flatnonzero(originals != np.arange(len(first)))
    if not len(repeated):
        return []
    named = name_some(classes[np.unique(pool.positions()[repeated])].tolist())
    examples = _examples(pool, repeated, originals[repeated])
    return [f"Duplicate rows within a class ({len(repeated):,}, in {named}) {effect}. {examples}"]


def duplicate_notes(pool: Pool, first: NDArray[np.int64]) -> list[str]:
    """Sentences that name the duplicate rows, counted from 0, and their classes."""
    notes, positions = repeats_within(pool, first, LEAK), pool.positions()
    if len(disputed := np.flatnonzero(positions != positions[first])):
        notes.append(
            f"Duplicate rows under different labels ({len(disputed):,}) cannot all be classified "
            f"right. {_examples(pool, disputed, first[disputed])}"
        )
    return notes
