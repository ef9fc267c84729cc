"""The closed-form bound, the tight bound and the paper's formula, on held-out queries."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np
import torch

from wfsl_ext import paper
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.pool import Pool
from wfsl_ext.analysis.diagnostics import plan as planning
from wfsl_ext.analysis.diagnostics.folds import draw_folds, match_independent
from wfsl_ext.analysis.diagnostics.plan import FOLDS, Plan
from wfsl_ext.analysis.diagnostics.splits import Split, draw_splits
from wfsl_ext.ops.bound import bound
from wfsl_ext.ops.radii import Radii
from wfsl_ext.ops.stability import USUAL_DRAWS, most_redraws, stability
from wfsl_ext.reference.bound import LEAST_SPREAD
from wfsl_ext.reference.redraws import MOST_REDRAWN_SHOTS

# Redrawing from so many points, rather than from all, costs the bound a fraction of a point.
_POINTS_FOR_EACH_SHOT, _LEAST_POINTS_PER_CLASS, _POINTS_OF_A_SPLIT = 25, 128, 4096
_LEAST_DRAWS, _MOST_SHUFFLED_ROWS = 256, 2e7
# The least queries may cost this many budgets before draws are given up.
_OVERRUN = 4
# With fewer rows in a class, the points that a fold leaves are most of its noise.
_LEAST_ROWS_FOR_FOLDS = 24

# A trial of the closed form takes so many points of each class, if that is a small part of them.
_TRIAL_POINTS, _WORTH_A_TRIAL, _NEGLIGIBLE = 32, 8, 1e-15

# Work is counted in additions for one query, shot and draw. These are other steps in that unit.
_TO_DRAW_A_SHOT, _TO_PLACE_A_LISTED_REDRAW = 128, 100


class MeanBound(NamedTuple):
    mean: float  # Every class counts equally, as in an episode.
    queries: int
    tasks: int
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class PaperFormula:
    median: float
    probabilities: int  # How many values lay in [0, 1].
    values: int


class _Effort(NamedTuple):
    tasks: int
    queries_per_class: int
    draws: int


def _without_spread(radii: Radii) -> list[int]:
    """The classes that may be too narrow to measure. Any one makes a split's bounds 0."""
    # The ops test the largest coordinate of the offsets, where `winf` is their largest length.
    least = LEAST_SPREAD * torch.finfo(radii.winf.dtype).tiny
    return np.flatnonzero(radii.winf.numpy() < 2 * least * radii.centers.shape[1] ** 0.5).tolist()


def _vanishes(pool: Pool, split: Split, shots: int) -> bool:
    """With many rivals the closed form is often next to 0, and a few points can show that."""
    if sum(map(len, split.point_rows)) < _WORTH_A_TRIAL * _TRIAL_POINTS * len(split.classes):
        return False
    radii = split.at_most(len(split.targets), _TRIAL_POINTS).radii(pool)
    if _without_spread(radii):
        return False
    values = bound(split.embeds(pool), radii.centers, radii, shots=shots, targets=split.targets)
    return bool(values.max() < _NEGLIGIBLE)


def closed_form_bound(pool: Pool, plan: Plan, seed: int) -> tuple[MeanBound, PaperFormula]:
    task_means, paper_values, without_spread = [], [], set()
    for split in draw_splits(pool, plan, seed):
        embeds, radii = split.embeds(pool), split.radii(pool)
        if narrow := _without_spread(radii):
            without_spread.update(split.classes[narrow].tolist())
        if narrow or _vanishes(pool, split, plan.shots):
            task_means.append(0.0)
        else:
            values = bound(embeds, radii.centers, radii, shots=plan.shots, targets=split.targets)
            task_means.append(split.mean(values))
        paper_values.append(paper.bound(embeds.double(), radii.centers, radii, shots=plan.shots))
    labels = pool.grouping.classes[sorted(without_spread)].tolist()
    note = (
        "The bound is 0 in tasks where a class had no spread (one point, or equal points): "
        f"{name_some(labels)}. More distinct points would give it a value."
    )
    printed = np.sort(torch.cat(paper_values).numpy())
    count, probabilities = len(printed), int(np.count_nonzero((printed >= 0) & (printed <= 1)))
    return (
        MeanBound(float(np.mean(task_means)), count, plan.bound_tasks, [note] if labels else []),
        # An average of the two middle values could be NaN, since they may be infinite.
        PaperFormula(float(printed[count // 2]), probabilities, count),
    )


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


def tight_bound(pool: Pool, plan: Plan, loose: MeanBound, seed: int, share: float = 1) -> MeanBound:
    """On as many splits as a `share` of the usual work budget allows.

    Where `loose` is the higher, it is the result.
    """
    if plan.shots > MOST_REDRAWN_SHOTS:
        note = f"The bound is the looser, closed-form one: shots are over {MOST_REDRAWN_SHOTS:,}."
        return loose._replace(notes=[note])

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
        radii, lower = split.radii(pool), torch.zeros(len(split.targets), dtype=torch.float64)
        if not _without_spread(radii):
            lower, _, _, exact = stability(
                split.embeds(pool),
                radii.centers,
                radii,
                shots=plan.shots,
                targets=split.targets,
                draws=effort.draws,
                seed=seed + task,
            )
            is_exact = is_exact and exact
        task_means.append(split.mean(lower))
        rows.append(np.concatenate(split.query_rows))
        values.append(lower.double().numpy())
        if by_folds and match_independent(pool, rows, values, effort.tasks):
            break

    mean = float(np.mean(task_means))
    if mean < loose.mean:
        return loose._replace(notes=[])
    note = (
        f"The bound's redraws are capped at {effort.draws:,} by the work budget, which lowers it."
    )
    is_capped = effort.draws < USUAL_DRAWS and not is_exact
    return MeanBound(mean, sum(map(len, rows)), len(rows), [note] if is_capped else [])
