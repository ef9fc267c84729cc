"""Finds rows that lie close together without comparing every pair, by sorting them into grids."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wfsl_ext._core.pool import Pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.units import in_units, unit_of

Rows = NDArray[np.int64]

_AXES = 8  # Of a grid: enough that distinct rows seldom share a cell.
_CELL = 0.15  # A cell's side, in spreads: wide enough that a wall seldom parts two copies.
_SAMPLED_PAIRS = 48
_LEAST_COLUMN_REACH = 3e-5  # In spreads: noise in a constant column is no difference.
_PLACE_BITS = 24
_PROJECTED_GRIDS = 4
# Stands for the spread when every sampled distance is 0. Any other distance is larger.
_LEAST_SPREAD = 2.0**-540


class Layout(NamedTuple):
    """Where a pool's rows lie. Its lengths are multiples of `unit`."""

    unit: float
    origin: NDArray[np.float64]  # [D] One of the rows.
    spread: float  # The upper quartile of the distances between distinct rows.
    columns: slice  # A few adjacent ones, which vary the most and are quick to read.
    column_spread: float  # The same quartile in one of those columns.
    column_steps: NDArray[np.float64]  # [D] The RMS difference of two rows in each column.


def _rows(pool: Pool, rows: Rows, unit: float) -> NDArray[np.float64]:
    return in_units(pool.embeddings[torch.from_numpy(rows)], unit).numpy()


def _upper_quartile(lengths: NDArray[np.float64]) -> float:
    measured = np.sort(lengths[lengths > 0])
    return float(measured[3 * len(measured) // 4]) if len(measured) else _LEAST_SPREAD


def layout_of(pool: Pool) -> Layout:
    size, width = pool.embeddings.shape
    unit, axes = unit_of(pool.magnitude), min(width, _AXES)
    sample = _rows(pool, np.random.default_rng(0).integers(size, size=_SAMPLED_PAIRS + 1), unit)
    squares = np.diff(sample, axis=0) ** 2
    first = int(sliding_window_view(squares.sum(0), axes).sum(1).argmax())
    columns = slice(first, first + axes)
    spread = _upper_quartile(np.sqrt(squares.sum(1)))
    column_spread = max(_upper_quartile(np.sqrt(squares[:, columns].mean(1))), spread / width)
    return Layout(unit, sample[0], spread, columns, column_spread, np.sqrt(squares.mean(0)))


def row_distances(pool: Pool, layout: Layout, rows: Rows, others: Rows) -> NDArray[np.float64]:
    """From each of `rows` to the matching one of `others`, in spreads."""
    lengths = np.empty(len(rows))
    for block in row_blocks(len(rows), 4 * pool.embeddings.shape[1]):
        steps = _rows(pool, rows[block], layout.unit) - _rows(pool, others[block], layout.unit)
        lengths[block] = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    return lengths / layout.spread


def compare_columns(pool: Pool, layout: Layout, rows: Rows, others: Rows) -> NDArray[np.bool_]:
    """`[2, pairs]`: whether two rows are close in most columns, and whether one is the other cast.

    Each column is on its own scale, since one that dwarfs the rest would make all rows look close.
    """
    reach = np.maximum(layout.column_steps / 10, _LEAST_COLUMN_REACH * layout.spread)
    most_apart = np.count_nonzero(layout.column_steps) / 4
    found = np.zeros((2, len(rows)), dtype=bool)
    for block in row_blocks(len(rows), 4 * pool.embeddings.shape[1]):
        a, b = (in_units(pool.embeddings[torch.from_numpy(r[block])], 1) for r in (rows, others))
        apart = ((a - b).abs() / layout.unit).numpy() > reach
        found[0, block] = apart.sum(1) <= most_apart
        for half in (torch.float16, torch.bfloat16):
            found[1, block] |= ((a.to(half) == b).all(1) | (b.to(half) == a).all(1)).numpy()
    return found


@cache
def _grid(number: int, axes: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A random shift of the walls along each axis, and each axis's weight in the hash."""
    random = np.random.default_rng(number)
    return random.random((axes, 1)), random.integers(2**36, size=axes).astype(np.float64)


def _cell_keys(places: NDArray[np.float64], grid: int) -> NDArray[np.int64]:
    """A hash of the cell that holds each of the `[axes, rows]` places."""
    shifts, weights = _grid(grid, len(places))
    cells = places + shifts
    np.floor(cells, out=cells).clip(-(2**13), 2**13, out=cells)
    # Whole numbers this small add up exactly, so equal cells get equal keys.
    return (weights @ cells).astype(np.int64)


def column_cells(pool: Pool, layout: Layout, grids: int) -> NDArray[np.int64]:
    """`[grids, M]`, each row's cell in grids over a few columns. Equal rows share every cell."""
    wide = torch.promote_types(pool.embeddings.dtype, torch.float32)
    columns = pool.embeddings[:, layout.columns].to("cpu", wide).numpy()
    keys = np.empty((grids, len(columns)), dtype=np.int64)
    for block in row_blocks(len(columns), 32 * _AXES):  # Small blocks stay in the cache.
        places = columns[block].T.astype(np.float64, order="C")
        places /= layout.unit
        places -= layout.origin[layout.columns, None]
        places *= 1 / (_CELL * layout.column_spread)
        keys[:, block] = [_cell_keys(places, grid) for grid in range(grids)]
    return keys


def sharing_a_cell(cells: NDArray[np.int64]) -> Rows:
    """The rows that share one of their `[grids, rows]` cells with another. Most data has few."""
    shares = np.zeros(cells.shape[1], dtype=bool)
    for keys in cells:
        ordered = np.sort(keys)
        shares |= np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])
    return np.flatnonzero(shares)


def close_pairs(pool: Pool, layout: Layout, rows: Rows, reach: float) -> tuple[Rows, Rows]:
    """Pairs among `rows` that may lie within `reach` spreads. There are at most four for a row.

    Each is adjacent along one axis of a cell, in a grid over random directions, so a crowd of
    close rows comes out as a chain.
    """
    width = pool.embeddings.shape[1]
    directions = np.random.default_rng(0).normal(size=(width, _PROJECTED_GRIDS * _AXES))
    directions /= _CELL * layout.spread
    keys = np.empty((_PROJECTED_GRIDS, len(rows)), dtype=np.int64)
    for block in row_blocks(len(rows), 2 * max(directions.shape)):
        projected = (_rows(pool, rows[block], layout.unit) - layout.origin) @ directions
        for grid, places in enumerate(np.split(projected.T, _PROJECTED_GRIDS)):
            shifts, _ = _grid(grid, _AXES)
            along = ((places[0] + shifts[0]) % 1 * 2**_PLACE_BITS).astype(np.int64)
            keys[grid, block] = (_cell_keys(places, grid) << _PLACE_BITS) + along

    size, pairs = len(pool.embeddings), []
    for grid_keys in keys.view(np.uint64):
        order = np.argsort(grid_keys, kind="stable")
        # A step's projection is seldom more than twice its length.
        close = np.diff(grid_keys[order]) <= 2 * reach / _CELL * 2**_PLACE_BITS
        ends = rows[order[:-1][close]], rows[order[1:][close]]
        pairs.append(np.maximum(*ends) * size + np.minimum(*ends))
    return np.divmod(np.unique(np.concatenate(pairs)), size)
