"""The closed-form bound, the tight bound and the paper's formula, on held-out queries."""

import dataclasses
import itertools
import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfsl_ext import paper
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.pool import Pool
from wfsl_ext.errors import NoSpreadWarning
from wfsl_ext.ops.bound import bound
from wfsl_ext.ops.stability import USUAL_DRAWS, most_redraws, stability
from wfsl_ext.reference.redraws import MOST_REDRAWN_SHOTS
from wfsl_ext.report import plan as planning
from wfsl_ext.report.folds import draw_folds, match_independent
from wfsl_ext.report.plan import FOLDS, Plan
from wfsl_ext.report.splits import Split, draw_splits

# Redrawing from so many points, rather than from all, costs the bound a fraction of a point.
_POINTS_FOR_EACH_SHOT, _LEAST_POINTS_PER_CLASS, _POINTS_OF_A_SPLIT = 25, 128, 4096
_LEAST_DRAWS, _MOST_SHUFFLED_ROWS = 256, 2e7
# The least queries may cost this many budgets before draws are given up.
_OVERRUN = 4
# With fewer rows in a class, the points that a fold leaves are most of its noise.
_LEAST_ROWS_FOR_FOLDS = 24

# Work is counted in additions for one query, shot and draw. These are other steps in that unit.
_TO_DRAW_A_SHOT, _TO_PLACE_A_LISTED_REDRAW = 128, 100


class HeldOutBounds(NamedTuple):
    mean: float  # Every class counts equally, as in an episode.
    paper_values: NDArray[np.float64]
    notes: list[str]


class TightBound(NamedTuple):
    mean: float
    queries: int
    tasks: int
    notes: list[str]


class _Effort(NamedTuple):
    tasks: int
    queries_per_class: int
    draws: int


def held_out_bounds(pool: Pool, plan: Plan, seed: int) -> HeldOutBounds:
    task_means, paper_values, without_spread = [], [], set()
    for split in draw_splits(pool, plan, seed):
        embeds, measured, targets = split.embeds(pool), split.radii(pool), split.targets
        without_spread.update(split.classes[measured.winf.numpy() == 0].tolist())

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NoSpreadWarning)  # The note names the classes.
            values = bound(embeds, measured.centers, measured, shots=plan.shots, targets=targets)
        task_means.append(split.mean(values))
        printed = paper.bound(embeds.double(), measured.centers, measured, shots=plan.shots)
        paper_values.append(printed.numpy())
    labels = pool.grouping.classes[sorted(without_spread)].tolist()
    note = (
        "The bound is 0 in tasks where a class had no spread (one point, or equal points): "
        f"{name_some(labels)}. More distinct points would give it a value."
    )
    notes = [note] if labels else []
    return HeldOutBounds(float(np.mean(task_means)), np.concatenate(paper_values), notes)


def _evened_out(pool: Pool, plan: Plan, share: float) -> Plan:
    """Classes count equally, so the small ones set the mean's noise, and they need more splits."""
    typical = 1 / np.mean([1 / plan.bound_queries(size) for size in pool.grouping.sizes])
    wanted = share * planning.LEAST_BOUND_QUERIES / (plan.ways * typical)
    most = share * min(planning.MOST_BOUND_TASKS, _MOST_SHUFFLED_ROWS / len(pool.embeddings))
    return dataclasses.replace(
        plan,
        bound_tasks=max(plan.bound_tasks, int(min(wanted, most))),
        bound_queries_per_class=min(plan.bound_queries_per_class, math.ceil(4 * typical)),
    )


def _effort(split: Split, plan: Plan, width: int, share: float) -> _Effort:
    """Gives up splits first, then queries, and draws last, since only those loosen the bound."""
    budget, least_queries = share * planning.WORK_BUDGET / 4, share * planning.LEAST_BOUND_QUERIES
    sizes, queries = list(map(len, split.point_rows)), len(split.targets)
    listed = most_redraws([(size, plan.shots) for size in sizes])
    shots = plan.ways * plan.shots * USUAL_DRAWS
    redrawing = shots if listed is None else plan.ways * listed * _TO_PLACE_A_LISTED_REDRAW
    per_query = redrawing + sum(sizes) * width / 2
    averaging = width if max(sizes) > _LEAST_POINTS_PER_CLASS or plan.shots > 8 else 0
    per_split = shots * (_TO_DRAW_A_SHOT + averaging) if listed is None else 0

    affordable = budget / (per_split + queries * per_query)
    tasks = min(plan.bound_tasks, max(int(affordable), math.ceil(least_queries / queries)))
    asked = min(queries, max((budget / tasks - per_split) / per_query, least_queries / tasks))
    per_class = math.ceil(asked / plan.ways) if asked < queries else queries
    excess = tasks * (per_split + asked * per_query) / (_OVERRUN * budget)
    return _Effort(tasks, per_class, max(int(USUAL_DRAWS / max(excess, 1)), _LEAST_DRAWS))


def _folds_pay(pool: Pool, plan: Plan, effort: _Effort, points: int) -> bool:
    """They do where every split uses every row."""
    smallest, largest = min(pool.grouping.sizes), max(pool.grouping.sizes)
    return (
        plan.ways == len(pool.grouping.sizes)
        and smallest >= _LEAST_ROWS_FOR_FOLDS
        and largest // FOLDS <= min(plan.bound_queries_per_class, effort.queries_per_class)
        and largest - largest // FOLDS <= points
    )


def tight_bound(
    pool: Pool, plan: Plan, loose: HeldOutBounds, seed: int, share: float = 1
) -> TightBound:
    """On as many splits as a `share` of the usual work budget allows.

    Where `loose` is the higher, it is the result.
    """
    closed_form = TightBound(loose.mean, len(loose.paper_values), plan.bound_tasks, [])
    if plan.shots > MOST_REDRAWN_SHOTS:
        note = f"The bound is the looser, closed-form one: shots are over {MOST_REDRAWN_SHOTS:,}."
        return closed_form._replace(notes=[note])

    points = max(
        _POINTS_FOR_EACH_SHOT * plan.shots, _LEAST_POINTS_PER_CLASS, _POINTS_OF_A_SPLIT // plan.ways
    )
    plan = _evened_out(pool, plan, share)
    splits = draw_splits(pool, plan, seed)
    first = next(splits)
    effort = _effort(
        first.at_most(plan.bound_queries_per_class, points), plan, pool.embeddings.shape[1], share
    )
    by_folds = _folds_pay(pool, plan, effort, points)
    splits = draw_folds(pool, seed) if by_folds else itertools.chain([first], splits)
    task_means, rows, values, is_exact = [], [], [], True
    for task, whole in enumerate(itertools.islice(splits, effort.tasks)):
        split = whole.at_most(effort.queries_per_class, points)
        measured = split.radii(pool)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NoSpreadWarning)  # The report names the classes.
            found = stability(
                split.embeds(pool),
                measured.centers,
                measured,
                shots=plan.shots,
                targets=split.targets,
                draws=effort.draws,
                seed=seed + task,
            )
        task_means.append(split.mean(found.lower))
        rows.append(np.concatenate(split.query_rows))
        values.append(found.lower.double().numpy())
        is_exact = is_exact and found.exact
        if by_folds and match_independent(pool, rows, values, effort.tasks):
            break

    mean = float(np.mean(task_means))
    if mean < loose.mean:
        return closed_form
    note = (
        f"The bound's redraws are capped at {effort.draws:,} by the work budget, which lowers it."
    )
    is_capped = effort.draws < USUAL_DRAWS and not is_exact
    return TightBound(mean, sum(map(len, rows)), len(rows), [note] if is_capped else [])
