"""Exact Wasserstein distances. Plans are found on the host with NumPy, and costed in torch."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext.reference.distances import distances
from wfsl_ext.reference.precision import unit_scale

Floats = NDArray[np.float64]
# How many units of mass each pair moves. Sets of n and m points have lcm(n, m) units in all.
Plan = NDArray[np.int32]

# A solver compares costs to within a rounding of the largest, so that must not dwarf the answer.
_WIDEST_COST_RATIO = 1e3


def _cheapest_chain(
    costs: Floats, plan: Plan, prices: Floats, row: int, capacity: int
) -> list[tuple[int, int]]:
    """Dijkstra's search for a column with room, which also moves the prices.

    It gives the pairs that gain mass, from that column back. Each pair's row loses as much in the
    next pair's column.
    """
    labels, is_open = costs[row] - prices, np.ones(len(prices), bool)
    via = np.full((len(prices), 2), (row, -1))
    while plan[:, column := int(np.where(is_open, labels, np.inf).argmin())].sum() == capacity:
        is_open[column] = False
        for displaced in plan[:, column].nonzero()[0]:
            reduced = costs[displaced] - prices
            offers = reduced - reduced[column] + labels[column]
            is_better = is_open & (offers < labels)
            labels[is_better], via[is_better] = offers[is_better], (displaced, column)
    prices[~is_open] += labels[~is_open] - labels[column]
    chain = []
    while column >= 0:
        chain.append((via[column, 0], column))
        column = via[column, 1]
    return chain


def by_shortest_paths(costs: Floats) -> Plan:
    """Needs no other library, so that any machine can check a GPU's kernel."""
    rows, columns = costs.shape
    supply, capacity = (math.lcm(rows, columns) // count for count in (rows, columns))
    plan, prices = np.zeros(costs.shape, np.int32), np.zeros(columns)
    for row in range(rows):
        while left := supply - plan[row].sum():
            to_rows, to_columns = np.array(_cheapest_chain(costs, plan, prices, row, capacity)).T
            losers = to_rows[:-1], to_columns[1:]
            units = min(left, capacity - plan[:, to_columns[0]].sum(), *plan[losers])
            plan[to_rows, to_columns] += units
            plan[losers] -= units
    return plan


def optimal_plan(lengths: Floats, p: float, solve: Callable[[Floats], Plan]) -> Plan:
    """Solves again, with the lengths cut off, for as long as the longest dwarf the answer."""
    best, least, cap = np.zeros(lengths.shape, np.int32), math.inf, float(lengths.max())
    total = math.lcm(*lengths.shape)
    while math.isfinite(cap):
        plan = solve((np.minimum(lengths, cap) / (cap or 1)) ** p)
        used = lengths[plan > 0]
        if not (longest := used.max()):
            return plan
        distance = longest * (plan[plan > 0] @ (used / longest) ** p / total) ** (1 / p)
        if distance < least:
            best, least = plan, distance
        # A pair in use carries at least one unit, so no optimal plan has one this long.
        useless = least * (2 * total) ** (1 / p)
        if useless * _WIDEST_COST_RATIO ** (1 / p) >= cap:
            break
        cap = useless
    return best


def common_scale(a: Tensor, b: Tensor) -> Tensor:
    """`[..., 1, 1]`, a power of two that brings each episode's largest coordinate near 1."""
    sizes = [points.detach().abs().amax((-2, -1), keepdim=True) for points in (a, b)]
    return unit_scale(torch.maximum(*sizes))


def relative_lengths(lengths: Tensor, plan: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Which pairs move mass some way, their lengths over the longest, and that longest.

    The other pairs get 1, at which any power has a finite slope.
    """
    moves = (plan > 0) & (lengths != 0)
    longest = torch.where(moves, lengths, 0).detach().amax((-2, -1), keepdim=True)
    return moves, torch.where(moves, lengths, 1) / torch.where(moves, longest, 1), longest


def distance_of_plan(lengths: Tensor, plan: Tensor, p: float) -> Tensor:
    """`[..., 1, 1]`. Its gradient is 0 where it is 0, and it is NaN for an empty plan."""
    moves, ratios, longest = relative_lengths(lengths, plan)
    sums = (plan * moves * ratios**p).sum((-2, -1), keepdim=True)
    means = torch.where(longest == 0, 1, sums) / plan.sum((-2, -1), keepdim=True)
    return longest * means ** (1 / p)


def wasserstein(
    a: Tensor, b: Tensor, p: float, ground_cost: str, with_plan: bool
) -> tuple[Tensor, Tensor]:
    x, y = widen(a), widen(b)
    scale = common_scale(x, y)
    lengths = distances(x * scale, y * scale, ground_cost)
    tables = lengths.detach().cpu().double().numpy()
    plans = np.empty(tables.shape, np.int32)
    for index in np.ndindex(tables.shape[:-2]):
        plans[index] = optimal_plan(tables[index], p, by_shortest_paths)
    plan = torch.from_numpy(plans).to(a.device)
    values = (distance_of_plan(lengths, plan, p) / scale)[..., 0, 0].to(result_dtype(a, b))
    return values, plan if with_plan else plan[..., :0, :0]
