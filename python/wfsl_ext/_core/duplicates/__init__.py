"""Finds repeated rows. When one is a shot and its copy a query, the accuracy is not honest."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext._core.duplicates.close_rows import Layout, column_cells, layout_of, sharing_a_cell
from wfsl_ext._core.duplicates.near_copies import near_copies
from wfsl_ext._core.listing import first_few, name_some
from wfsl_ext._core.pool import Pool

_VALUES_AT_ONCE = 2**17
_GRIDS = 4
_FEW_SUSPECTS = 2_000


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


def first_copies(pool: Pool, among: NDArray[np.int64] | None = None) -> NDArray[np.int64]:
    """For each row, the first row that equals it: itself, unless it is a duplicate.

    With `among`, only those rows are compared.
    """
    first = np.arange(len(pool.embeddings))
    unsettled, seed = first.copy() if among is None else among, 0
    while len(unsettled):
        leaders = unsettled[_first_equal(_hashes(pool, unsettled, seed))]
        rows, leaders = unsettled[leaders != unsettled], leaders[leaders != unsettled]
        pairs = zip(_row_bits(pool, rows), _row_bits(pool, leaders), strict=True)
        equal = np.concatenate([np.empty(0, bool), *((a == b).all(1) for a, b in pairs)])
        first[rows[equal]] = leaders[equal]
        unsettled, seed = rows[~equal], seed + 1
    return first


def _first_in_cells(pool: Pool, layout: Layout, cells: NDArray[np.int64]) -> NDArray[np.int64]:
    suspects = sharing_a_cell(cells)
    first = first_copies(pool, suspects)
    suspects = suspects[first[suspects] == suspects]
    suspects = suspects[sharing_a_cell(cells[:, suspects])]
    if not len(suspects):
        return first
    distinct = np.flatnonzero(first == np.arange(len(first)))
    return _first_equal(near_copies(pool, layout, suspects, distinct))[first]


def first_repeats(pool: Pool) -> NDArray[np.int64]:
    """As `first_copies`, where near copies count as equal too."""
    layout = layout_of(pool)
    return _first_in_cells(pool, layout, column_cells(pool, layout, _GRIDS))


def _looks_clean(pool: Pool) -> bool:
    """A quick look through one grid. It misses no equal rows, but may miss a lone near copy."""
    layout = layout_of(pool)
    cells = column_cells(pool, layout, grids=1)
    suspects = sharing_a_cell(cells)
    if not 0 < len(suspects) <= _FEW_SUSPECTS:
        return len(suspects) == 0
    return bool((_first_in_cells(pool, layout, cells)[suspects] == suspects).all())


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


def describe_repeats(pool: Pool, harm: str) -> tuple[list[str], list[str]]:
    """A sentence on the rows that repeat within a class, and one on those that do across classes.

    Each list is empty if there are no such rows. `harm` says what repeats within a class do, and
    follows the words "Duplicate rows".
    """
    if _looks_clean(pool):
        return [], []
    first, positions, classes = first_repeats(pool), pool.positions(), pool.grouping.classes
    first_in_class = _first_equal(first * len(classes) + positions)

    within, across = [], []
    repeated = np.flatnonzero(first_in_class != np.arange(len(first)))
    if len(repeated):
        named = name_some(classes[np.unique(positions[repeated])].tolist())
        within.append(
            f"Duplicate rows within a class ({len(repeated):,}, in {named}) {harm}. "
            + _examples(pool, repeated, first_in_class[repeated])
        )
    disputed = np.flatnonzero(positions != positions[first])
    if len(disputed):
        across.append(
            f"Duplicate rows under different labels ({len(disputed):,}) cannot all be classified "
            f"right. {_examples(pool, disputed, first[disputed])}"
        )
    return within, across


def duplicate_notes(pool: Pool) -> list[str]:
    """Sentences that name the duplicate rows, counted from 0, and their classes."""
    within, across = describe_repeats(pool, "leak from shots to queries and flatter the accuracy")
    return [*within, *across]


def repeat_warnings(pool: Pool, harm: str) -> list[str]:
    """A sentence on the rows that repeat within a class, which says their `harm`, or none."""
    return describe_repeats(pool, harm)[0]
