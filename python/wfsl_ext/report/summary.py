"""The numbers of a report."""

import dataclasses
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wfsl_ext._core.arguments import TensorLike, as_fraction, as_mask
from wfsl_ext._core.pool import Pool, as_pool
from wfsl_ext._core.spelling import argument
from wfsl_ext._core.storage import finite_or_null
from wfsl_ext.analysis.evaluation import evaluate_pool
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.analysis.forecasting import forecast_pool
from wfsl_ext.guarantees.copies import duplicate_notes, first_in_class, first_repeats
from wfsl_ext.guarantees.copies.texts import Digests
from wfsl_ext.ops.radii import measure
from wfsl_ext.report.bounds import held_out_bounds, tight_bound
from wfsl_ext.report.certified import Certified, HeldOutClass, certify_split
from wfsl_ext.report.class_intervals import accuracy_intervals, effective_rows
from wfsl_ext.report.curves import Curves, Measured, by_shots, confusion_grid
from wfsl_ext.report.geometry import class_distance, nearest_rivals
from wfsl_ext.report.held_out import as_held_out, certify_whole_file
from wfsl_ext.report.outlook import (
    USUAL_TARGETS,
    ForecastSummary,
    LabelsNeeded,
    labels_needed,
    summarize_forecast,
)
from wfsl_ext.report.plan import make_plan
from wfsl_ext.report.verdict import Verdict, verdict_of

_CONFUSIONS = 10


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
    nearest: Any  # The class with the nearest mean.
    margin: float  # Half the distance to that mean.
    interval: Interval | None = None  # For the accuracy. The first release had none.


@dataclass(frozen=True)
class Confusion:
    label: Any
    mistaken_for: Any
    count: int
    share: float  # Of the label's queries.
    distance: float  # Wasserstein-2, between the two classes.


@dataclass(frozen=True)
class CertificateSummary:
    lower: float
    observed: float
    samples: int
    confidence: float
    classes: int  # Of the classifier that it is for.
    support_rows: list[int]  # That classifier's shots.
    whole_file: bool = False  # It is made from every row, and certified on rows from elsewhere.
    held_out_source: str | None = None
    rows_given: int = 0  # From elsewhere. The next three count some of these.
    seen_rows: int = 0  # They repeat a row of the file, and earn no credit.
    unknown_rows: int = 0  # They have a label that the file lacks, and so are wrong.
    repeated_rows: int = 0  # They repeat another held-out row, and earn no credit either.
    classes_missing: int = 0  # Those with no held-out point.
    per_class: tuple[HeldOutClass, ...] = ()  # On the rows from elsewhere.

    @property
    def measures_whole_file(self) -> bool:
        """Whether any new point has tested the classifier that is made from every row."""
        return self.rows_given > self.seen_rows


@dataclass(frozen=True)
class Report:
    """Its fields are the keys of the JSON object that `wfsl report` can print."""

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
    forecast: ForecastSummary
    labels_needed: list[LabelsNeeded]
    certificate: CertificateSummary
    curves: Curves | None
    tight_bound: float = math.nan
    tight_bound_queries: int = 0
    tight_bound_tasks: int = 0
    new_class_floor: float | None = None  # None when every episode uses every class.
    target: float | None = None
    duplicate_rows: int = 0  # They repeat an earlier row of their class.
    verdict: Verdict | None = None

    def to_json(self) -> str:
        fields = finite_or_null(dataclasses.asdict(self))
        return json.dumps(fields, indent=2, allow_nan=False, default=float)


def _summarize_certificate(
    certified: Certified, held_out: Pool | None, source: str | None
) -> CertificateSummary:
    proven = certified.certificate
    return CertificateSummary(
        proven.lower,
        proven.observed,
        proven.samples,
        proven.confidence,
        certified.classes,
        certified.support_rows,
        whole_file=held_out is not None,
        held_out_source=None if held_out is None else source,
        rows_given=0 if held_out is None else len(held_out.embeddings),
        seen_rows=certified.seen_rows,
        unknown_rows=certified.unknown_rows,
        repeated_rows=certified.repeated_rows,
        classes_missing=len(proven.missing_classes),
        per_class=certified.per_class,
    )


def build_report(
    embeddings: TensorLike,
    labels: Any,
    *,
    source: str,
    ways: int | None = None,
    shots: int | None = None,
    seed: int = 0,
    target: float | None = None,
    held_out: tuple[TensorLike, Any] | None = None,
    held_out_source: str | None = None,
    suggested: Any = None,
    digests: Digests | None = None,
    curves: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """`target` is one more accuracy to plan labels for. `curves` adds what only plots need.

    With `held_out`, a pair of embeddings and labels that `held_out_source` names, the certificate
    is for the classifier made from all of `embeddings`. Without it, it is for a random one.
    `digests` are those of the rows' texts, and then of the held-out ones.
    """
    target = None if target is None else as_fraction(argument("target"), target)
    targets = {*USUAL_TARGETS} if target is None else {*USUAL_TARGETS, target}
    pool = as_pool(embeddings, labels)
    plan = make_plan(pool, ways, shots)
    held = None if held_out is None else as_held_out(held_out, held_out_source, pool)
    names = pool.grouping.classes.tolist()
    chosen = as_mask("suggested", suggested, len(pool.embeddings))

    progress("Looking for duplicate rows")
    first = first_repeats(pool, None if digests is None else digests[: len(chosen)])
    originals = first_in_class(pool.positions(), first)
    progress(f"Scoring {plan.episodes:,} episodes")
    task = plan.ways, plan.shots, plan.queries, plan.episodes, seed
    result = evaluate_pool(pool, *task, first=first)
    progress("Bounding held-out queries")
    bounds = held_out_bounds(pool, plan, seed)
    tight = tight_bound(pool, plan, bounds, seed)
    _, order, starts, sizes = pool.grouping
    measured = measure(pool.embeddings, order, starts, sizes, tuple(names))
    progress("Forecasting, and certifying")
    forecast = forecast_pool(pool, plan.ways, first, chosen, seed)
    certified = (
        certify_split(pool, plan, seed, first, chosen)
        if held is None
        else certify_whole_file(pool, held, digests)
    )
    # With no spread at all there is no forecast, and so nothing to plan by.
    planned = [] if math.isnan(forecast.accuracy) else sorted(targets)
    needs = [labels_needed(goal, forecast, certified.certificate, sizes) for goal in planned]
    intervals = accuracy_intervals(result, plan.queries, effective_rows(pool, originals))
    duplicates = duplicate_notes(pool, first)
    notes = [*plan.notes, *tight.notes, *duplicates, *forecast.notes, *certified.notes]
    if chosen.any():
        notes.append(
            f"Suggested rows ({chosen.sum():,}) are hard on purpose, so they lower the episodes' "
            "accuracy. They are no evidence for the forecast, and earn no credit in a certificate."
        )
    rivals = nearest_rivals(pool, measured.centers)
    if rivals is None:
        rivals = [None] * len(names), [math.nan] * len(names)
        notes.append("Margins are left out, since this many classes would exceed the work budget.")
    notes += bounds.notes
    plotted = None
    if curves:
        progress("Measuring other shot counts")
        headline = Measured(plan.shots, result.accuracy, bounds.mean, tight.mean)
        plotted = Curves(by_shots(pool, plan, headline, seed), confusion_grid(result))

    printed = bounds.paper_values
    columns = (field.tolist() for field in (measured.w1, measured.w2, measured.winf))
    accuracies = result.class_accuracy.values()
    rows = zip(names, sizes, accuracies, *columns, *rivals, intervals, strict=True)
    queries = result.class_queries
    confusions = [
        Confusion(label, other, count, count / queries[label], class_distance(pool, label, other))
        for label, other, count in result.most_confused(_CONFUSIONS)
    ]
    report = Report(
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
        most_confused=confusions,
        notes=notes,
        forecast=summarize_forecast(forecast, plan.shots),
        labels_needed=needs,
        certificate=_summarize_certificate(certified, held, held_out_source),
        curves=plotted,
        tight_bound=tight.mean,
        tight_bound_queries=tight.queries,
        tight_bound_tasks=tight.tasks,
        new_class_floor=result.new_class_floor() if plan.ways < len(names) else None,
        target=target,
        duplicate_rows=int(np.count_nonzero(originals != np.arange(len(first)))),
    )
    return dataclasses.replace(report, verdict=verdict_of(report))
