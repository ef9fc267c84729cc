"""Finds rows that lie close together without comparing every pair, by sorting them into grids."""

from functools import cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wfsl_ext._core.pool import Pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext.guarantees.copies.spreads import REACH, Layout, Lengths, Rows, read_rows

# With these, two rows that are 0.05 spreads apart share a cell in some grid 9,999 times in 10,000,
# and two that are a whole spread apart share a given cell once in a million.
_GRIDS, _AXES, _CELL = 12, 12, 0.8
_COLUMNS, _COLUMN_CELL = 8, 0.15
_PLACE_BITS = 20


@cache
def _grid(number: int, axes: int) -> tuple[Lengths, Lengths]:
    """A random shift of the walls along each axis, and each axis's weight in the hash."""
    random = np.random.default_rng(number)
    return random.random((axes, 1)), random.integers(2**36, size=axes).astype(np.float64)


@cache
def _directions(width: int) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(0).normal(size=(_GRIDS * _AXES, width)))


def _cell_keys(places: Lengths, grid: int) -> NDArray[np.int64]:
    """A hash of the cell that holds each of the `[axes, rows]` places."""
    shifts, weights = _grid(grid, len(places))
    cells = places + shifts
    np.floor(cells, out=cells).clip(-(2**12), 2**12, out=cells)
    # Whole numbers this small add up exactly, so equal cells get equal keys.
    return (weights @ cells).astype(np.int64)


def _neighbours(keys: NDArray[np.integer], most_apart: float) -> tuple[Rows, Rows]:
    order = np.argsort(keys)
    close = np.diff(keys[order]) <= most_apart
    return order[:-1][close], order[1:][close]


def pairs_in_columns(pool: Pool, layout: Layout) -> tuple[Rows, Rows]:
    """Rows that are close in a few adjacent columns, which vary the most and are quick to read.

    Equal rows always come out, and near copies often do.
    """
    axes = min(pool.embeddings.shape[1], _COLUMNS)
    first = int(sliding_window_view(layout.column_steps**2, axes).sum(1).argmax())
    columns = slice(first, first + axes)
    step = max(float(np.median(layout.column_steps[columns])), layout.spread / len(layout.origin))
    wide = torch.promote_types(pool.embeddings.dtype, torch.float32)
    values = pool.embeddings[:, columns].to("cpu", wide).numpy()
    keys = np.empty(len(values), dtype=np.int64)
    for block in row_blocks(len(values), 32 * axes):  # Small blocks stay in the cache.
        places = values[block].T.astype(np.float64, order="C")
        places /= layout.unit
        places -= layout.origin[columns, None]
        places *= 1 / (_COLUMN_CELL * step)
        keys[block] = _cell_keys(places, 0)
    return _neighbours(keys, 0)


def close_pairs(pool: Pool, layout: Layout, rows: Rows, spread: float) -> Rows:
    """Pairs among `rows` that may be within `REACH` of `spread`, as `later * M + earlier`.

    Each is adjacent along one axis of a cell, in a grid over random directions, so a crowd of
    close rows comes out as a chain.
    """
    directions = _directions(pool.embeddings.shape[1])
    keys = np.empty((_GRIDS, len(rows)), dtype=np.int64)
    for block in row_blocks(len(rows), sum(directions.shape)):
        offsets = torch.from_numpy(read_rows(pool, rows[block], layout.unit) - layout.origin)
        projected = (directions @ offsets.T).numpy() / (_CELL * spread * layout.spread)
        for grid, places in enumerate(np.split(projected, _GRIDS)):
            along = (places[0] + _grid(grid, _AXES)[0][0]) % 1 * 2**_PLACE_BITS
            keys[grid, block] = (_cell_keys(places, grid) << _PLACE_BITS) + along.astype(np.int64)

    size, pairs = len(pool.embeddings), []
    for grid_keys in keys.view(np.uint64):
        # A step's projection is seldom more than twice its length.
        ends = [rows[end] for end in _neighbours(grid_keys, 2 * REACH / _CELL * 2**_PLACE_BITS)]
        pairs.append(np.maximum(*ends) * size + np.minimum(*ends))
    return np.concatenate(pairs)
