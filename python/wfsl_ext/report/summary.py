"""The numbers of a report."""

import dataclasses
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wfsl_ext.analysis.evaluation import evaluate_pool
from wfsl_ext.analysis.intervals import Interval
from wfsl_ext.analysis.pool import as_pool
from wfsl_ext.ops.arguments import TensorLike
from wfsl_ext.ops.radii import measure
from wfsl_ext.report.bounds import held_out_bounds
from wfsl_ext.report.plan import make_plan

_CONFUSIONS = 10
_MOST_CLASSES_NAMED = 5


@dataclass(frozen=True)
class PaperSummary:
    median: float
    probabilities: int  # How many values lay in [0, 1].
    values: int


@dataclass(frozen=True)
class ClassSummary:
    label: Any
    samples: int
    accuracy: float
    w1: float
    w2: float
    winf: float


@dataclass(frozen=True)
class Confusion:
    label: Any
    mistaken_for: Any
    count: int
    share: float  # Of the label's queries.


@dataclass(frozen=True)
class Report:
    """Its fields are the keys of `wfsl report --json`."""

    source: str
    classes: int
    samples: int
    dim: int
    ways: int
    shots: int
    queries: int
    episodes: int
    seed: int
    accuracy: float
    episode_interval: Interval
    class_interval: Interval | None
    bound: float
    bound_queries: int
    bound_tasks: int
    paper: PaperSummary
    per_class: list[ClassSummary]
    most_confused: list[Confusion]
    notes: list[str]

    def to_json(self) -> str:
        fields = _finite_or_null(dataclasses.asdict(self))
        return json.dumps(fields, indent=2, allow_nan=False, default=float)


def _finite_or_null(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite_or_null(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite_or_null(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _no_spread_note(labels: list[Any]) -> str:
    more = len(labels) - _MOST_CLASSES_NAMED
    named = ", ".join(map(repr, labels[:_MOST_CLASSES_NAMED]))
    return (
        f"The bound is 0 in tasks where a class had no spread (one point, or equal points): {named}"
        f"{f' and {more} more' if more > 0 else ''}. More distinct points would give it a value."
    )


def build_report(
    embeddings: TensorLike,
    labels: Any,
    *,
    source: str,
    ways: int | None = None,
    shots: int | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    pool = as_pool(embeddings, labels)
    plan = make_plan(pool, ways, shots)
    names = pool.grouping.classes.tolist()

    progress(f"Scoring {plan.episodes:,} episodes")
    result = evaluate_pool(pool, plan.ways, plan.shots, plan.queries, plan.episodes, seed)
    progress("Bounding held-out queries")
    bounds = held_out_bounds(pool, plan, seed)
    _, order, starts, sizes = pool.grouping
    measured = measure(pool.embeddings, order, starts, sizes, tuple(names))

    printed = bounds.paper_values
    columns = (field.tolist() for field in (measured.w1, measured.w2, measured.winf))
    rows = zip(names, sizes, result.class_accuracy.values(), *columns, strict=True)
    notes = list(plan.choices)
    if bounds.without_spread:
        notes.append(_no_spread_note([names[i] for i in bounds.without_spread]))
    return Report(
        source=source,
        classes=len(names),
        samples=pool.embeddings.shape[0],
        dim=pool.embeddings.shape[1],
        ways=plan.ways,
        shots=plan.shots,
        queries=plan.queries,
        episodes=plan.episodes,
        seed=seed,
        accuracy=result.accuracy,
        episode_interval=result.episode_interval,
        class_interval=result.class_interval,
        bound=bounds.mean,
        bound_queries=len(printed),
        bound_tasks=plan.bound_tasks,
        paper=PaperSummary(
            float(np.sort(printed)[len(printed) // 2]),  # An average of infinities would be NaN.
            int(np.count_nonzero((printed >= 0) & (printed <= 1))),
            len(printed),
        ),
        per_class=[ClassSummary(*row) for row in rows],
        most_confused=[
            Confusion(label, other, count, count / result.class_queries[label])
            for label, other, count in result.most_confused(_CONFUSIONS)
        ],
        notes=notes,
    )
