"""Makes a report from a pool of labelled embeddings."""

import dataclasses
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wfsl_ext._core.arguments import TensorLike, as_fraction
from wfsl_ext._core.pool import as_pool
from wfsl_ext._core.spelling import argument
from wfsl_ext._core.storage import finite_or_null
from wfsl_ext.analysis.diagnostics.bounds import closed_form_bound, tight_bound
from wfsl_ext.analysis.diagnostics.classes import class_figures, most_confused
from wfsl_ext.analysis.diagnostics.curves import (
    Curves,
    Measured,
    by_shots,
    confusion_grid,
    forecast_curve,
)
from wfsl_ext.analysis.diagnostics.plan import make_plan
from wfsl_ext.analysis.evaluation import evaluate_pool
from wfsl_ext.analysis.forecasting import forecast_pool
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.guarantees.copies import (
    duplicate_notes,
    first_in_class,
    first_repeats,
    first_repeats_if_likely,
)
from wfsl_ext.report.figures import NEAREST_MEAN, Figures, LabelsNeeded
from wfsl_ext.report.opening_lines import Verdict, verdict_of
from wfsl_ext.report.saved_rule import SavedRule, certify, cross_validate

_USUAL_TARGETS = (0.8, 0.9, 0.95, 0.99)
# Among more rows than this, the few near copies that a quick look may miss change no figure.
_MOST_SEARCHED = 100_000


@dataclass(frozen=True)
class Report(Figures):
    """The figures, and the verdict that follows from them."""

    verdict: Verdict

    def to_json(self) -> str:
        fields = finite_or_null(dataclasses.asdict(self))
        return json.dumps(fields, indent=2, allow_nan=False, default=float)


def build_report(
    embeddings: TensorLike,
    labels: Any,
    *,
    source: str,
    ways: int | None = None,
    shots: int | None = None,
    seed: int = 0,
    target: float | None = None,
    held_out: tuple[Rows, Any] | None = None,
    held_out_source: str | None = None,
    rule: SavedRule | None = None,
    curves: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """`target` is one more accuracy to plan labels for. `curves` adds what only plots need.

    `rule` has the same rows, with all else that `wfsl fit` would know of them. `held_out` certifies
    it, and has other rows and their labels, which `held_out_source` names.
    """
    target = None if target is None else as_fraction(argument("target"), target)
    targets = {*_USUAL_TARGETS} if target is None else {*_USUAL_TARGETS, target}
    pool = as_pool(embeddings, labels)
    plan = make_plan(pool, ways, shots)
    if rule is None:
        rule = SavedRule(Rows(embeddings), np.asarray(labels), np.zeros(len(labels), dtype=bool))
    chosen = rule.suggested

    progress("Looking for duplicate rows")
    is_vast = len(chosen) > _MOST_SEARCHED and rule.rows.digests is None
    first = first_repeats_if_likely(pool) if is_vast else first_repeats(pool, rule.rows.digests)
    originals = first_in_class(pool.positions(), first)
    progress(f"Scoring {plan.episodes:,} episodes")
    task = plan.ways, plan.shots, plan.queries, plan.episodes, seed
    result = evaluate_pool(pool, *task, first=first)
    progress("Bounding held-out queries")
    loose, paper = closed_form_bound(pool, plan, seed)
    tight = tight_bound(pool, plan, loose, seed)
    per_class = class_figures(pool, result, plan.queries, originals)
    progress("Forecasting")
    forecast = forecast_pool(pool, plan.ways, first, chosen, seed)
    notes = [*plan.notes, *tight.notes, *duplicate_notes(pool, first), *forecast.notes]
    progress("Cross-validating")
    classifier = cross_validate(rule, pool, first, whole=held_out is not None)
    certificate = certified = None
    if held_out is not None:
        progress("Certifying")
        certificate, certified, doubts = certify(rule, pool, *held_out, held_out_source)
        notes += doubts
    if chosen.any():
        notes.append(
            f"Suggested rows ({chosen.sum():,}) are hard on purpose, so they lower the episodes' "
            "accuracy. They are no evidence for the forecast or the cross-validation."
        )
    if per_class[0].nearest is None:
        notes.append("Margins are left out, since this many classes would exceed the work budget.")
    plotted = None
    if curves:
        progress("Measuring other shot counts")
        headline = Measured(plan.shots, result.accuracy, loose.mean, tight.mean)
        plotted = Curves(by_shots(pool, plan, headline, seed), confusion_grid(result))

    def labels_needed(goal: float) -> LabelsNeeded:
        each = forecast.shots_needed(goal)
        more = None if each is None else sum(max(0, each - size) for size in pool.grouping.sizes)
        points = None if certificate is None else certificate.samples_needed(goal)
        return LabelsNeeded(goal, each, more, points)

    # With no spread at all there is no forecast, and so nothing to plan by.
    planned = [] if math.isnan(forecast.accuracy) else sorted(targets)
    figures = Figures(
        classifier=classifier,
        certificate=certified,
        rule=NEAREST_MEAN,
        source=source,
        classes=len(per_class),
        samples=pool.embeddings.shape[0],
        dim=pool.embeddings.shape[1],
        duplicate_rows=int(np.count_nonzero(originals != np.arange(len(first)))),
        ways=plan.ways,
        shots=plan.shots,
        queries=plan.queries,
        episodes=plan.episodes,
        seed=seed,
        target=target,
        accuracy=result.accuracy,
        episode_interval=result.episode_interval,
        class_interval=result.class_interval,
        bound=loose.mean,
        bound_queries=loose.queries,
        bound_tasks=loose.tasks,
        tight_bound=tight.mean,
        tight_bound_queries=tight.queries,
        tight_bound_tasks=tight.tasks,
        new_class_floor=result.new_class_floor() if plan.ways < len(per_class) else None,
        paper=paper,
        per_class=per_class,
        most_confused=most_confused(pool, result.most_confused(), result.class_queries),
        forecast=forecast_curve(forecast, plan.shots),
        labels_needed=[labels_needed(goal) for goal in planned],
        curves=plotted,
        notes=notes + loose.notes,
    )
    return Report(**vars(figures), verdict=verdict_of(figures))
