"""Accuracy against shots, forecast and measured, and the confusions among a few classes."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from wfsl_ext._core.pool import Pool, as_pool
from wfsl_ext.analysis.diagnostics.bounds import closed_form_bound, tight_bound
from wfsl_ext.analysis.diagnostics.plan import Plan, make_plan
from wfsl_ext.analysis.diagnostics.splits import rows_by_class
from wfsl_ext.analysis.evaluation import Evaluation, evaluate_pool
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.analysis.forecasting import Forecast

_SHOT_LADDER = (1, 2, 3, 5, 10, 20, 50, 100)
# Each further shot count gets this share of the headline's episodes and bound queries.
_EFFORT = 0.1
_POINTS_FOR_BOUNDS = 30_000
_POINTS_PER_CLASS = 30, 1000  # The least and the most.
_MOST_CLASSES_IN_GRID = 16


@dataclass(frozen=True)
class ForecastPoint:
    shots: int
    accuracy: float
    interval: Interval


@dataclass(frozen=True)
class ForecastCurve:
    accuracy: float  # With every labelled point as a shot.
    interval: Interval
    ceiling: float
    ceiling_interval: Interval
    by_shots: list[ForecastPoint]
    heavy_tails: bool  # Then the intervals cannot be trusted.


@dataclass(frozen=True)
class Measured:
    shots: int
    accuracy: float
    bound: float
    tight_bound: float


@dataclass(frozen=True)
class ConfusionGrid:
    labels: list[Any]
    shares: list[list[float]]  # [i][j] Of the queries of labels[i], those given labels[j].


@dataclass(frozen=True)
class Curves:
    by_shots: list[Measured]
    confusions: ConfusionGrid


def forecast_curve(forecast: Forecast, shots: int) -> ForecastCurve:
    """At the usual shot counts, and at `shots`."""
    curve = {k: forecast.at(k) for k in sorted({*_SHOT_LADDER, shots})}
    points = [ForecastPoint(k, point.accuracy, point.interval) for k, point in curve.items()]
    ceiling = forecast.ceiling, forecast.ceiling_interval
    return ForecastCurve(
        forecast.accuracy, forecast.interval, *ceiling, points, forecast.heavy_tails
    )


def _thinned(pool: Pool, seed: int) -> Pool:
    """A random part of each large class, since the bound's cost grows with the points."""
    sizes = pool.grouping.sizes
    most = int(np.clip(_POINTS_FOR_BOUNDS // len(sizes), *_POINTS_PER_CLASS))
    if max(sizes) <= most:
        return pool
    random = np.random.default_rng(seed % 2**64)
    kept = [random.permutation(rows)[:most] for rows in rows_by_class(pool)]
    positions = np.repeat(np.arange(len(sizes)), list(map(len, kept)))
    return as_pool(pool.embeddings[torch.from_numpy(np.concatenate(kept))], positions)


def _lighter_splits(plan: Plan, largest_class: int) -> Plan:
    tasks = math.ceil(plan.bound_tasks * _EFFORT)
    queries = math.ceil(plan.bound_queries(largest_class) * plan.bound_tasks * _EFFORT / tasks)
    return dataclasses.replace(plan, bound_tasks=tasks, bound_queries_per_class=queries)


def by_shots(pool: Pool, plan: Plan, headline: Measured, seed: int) -> list[Measured]:
    """`headline` is the report's own measurement, at its own shots."""
    thin, points = _thinned(pool, seed), [headline]
    splits = _lighter_splits(make_plan(thin, plan.ways, 1), max(thin.grouping.sizes))
    for shots in _SHOT_LADDER:
        if shots == plan.shots or shots >= min(pool.grouping.sizes):
            continue
        task = make_plan(pool, plan.ways, shots)
        episodes = math.ceil(task.episodes * _EFFORT)
        result = evaluate_pool(pool, plan.ways, shots, task.queries, episodes, seed)
        lighter = dataclasses.replace(splits, shots=shots)
        loose, _ = closed_form_bound(thin, lighter, seed)
        tight = tight_bound(thin, lighter, loose, seed, _EFFORT)
        points.append(Measured(shots, result.accuracy, loose.mean, tight.mean))
    return sorted(points, key=lambda point: point.shots)


def confusion_grid(result: Evaluation) -> ConfusionGrid:
    """Among the classes of the commonest mistakes, each next to the one that brought it in."""
    mistakes = result.most_confused(2**31 - 1)
    involved = dict.fromkeys(name for label, other, _ in mistakes for name in (label, other))
    labels = list(involved)[:_MOST_CLASSES_IN_GRID]
    counts = {(label, other): count for label, other, count in mistakes}
    shares = [
        [
            result.class_accuracy[label]
            if other == label
            else counts.get((label, other), 0) / max(result.class_queries[label], 1)
            for other in labels
        ]
        for label in labels
    ]
    return ConfusionGrid(labels, shares)
