"""Where the classifier made from the whole file stands against each target accuracy.

The table of targets and the verdict both read these, so they cannot disagree. Where the report's
own figures lie on both sides of a target, it says that it cannot tell.
"""

from enum import Enum
from typing import NamedTuple

from wfsl_ext.analysis.diagnostics.held_out import points_to_certify
from wfsl_ext.analysis.evaluation.intervals import count_interval
from wfsl_ext.report.figures import Figures, HeldOut, LabelsNeeded
from wfsl_ext.report.formatting import counted

_MORE_EVIDENCE = "more evidence, or a better embedding"


class Status(Enum):
    CERTIFIED = "certified"
    LIKELY_MET = "likely met"
    UNCLEAR = "cannot tell"
    NOT_MET = "not met"
    IN_REACH = "in reach"
    PERHAPS_IN_REACH = "perhaps in reach"
    OUT_OF_REACH = "out of reach"


class Target(NamedTuple):
    need: LabelsNeeded
    status: Status
    takes: str  # What it would take, in words.
    held_out: int | None = None  # The points that could certify it.


def _held_out_of_the_task(report: Figures) -> HeldOut | None:
    """The certificate is for every class at once, but the forecast is for tasks of `ways`."""
    return report.tested if report.ways == report.classes else None


def falls_short(report: Figures, accuracy: float) -> bool:
    """Whether the held-out points fared worse than `accuracy` by more than luck."""
    if not (held := _held_out_of_the_task(report)):
        return False
    # Right rows that the certificate left out count here, or repeats would look like a drift.
    right = held.rows_given - round(held.samples * (1 - held.observed))
    return count_interval(right, held.rows_given)[1] < accuracy


def _perhaps_met(report: Figures, need: LabelsNeeded) -> Target:
    forecast, held, target = report.forecast, _held_out_of_the_task(report), need.accuracy
    accuracy, present = (held.observed, held.samples) if held else (forecast.accuracy, 0)
    likely = min(forecast.interval[0], accuracy) >= target and not forecast.heavy_tails
    points = points_to_certify(target, accuracy, present) if report.ways == report.classes else None
    if points:
        takes = f"about {counted(points, 'held-out point')} to certify it"
    else:
        takes = "no more shots" if likely else _MORE_EVIDENCE
    return Target(need, Status.LIKELY_MET if likely else Status.UNCLEAR, takes, points)


def _by_forecast(report: Figures, need: LabelsNeeded) -> Target:
    """For a target that is above every accuracy in the report."""
    forecast = report.forecast
    if need.shots and need.more_labels:
        sure = need.accuracy <= forecast.ceiling_interval[0] and not forecast.heavy_tails
        takes = f"about {need.shots:,} points per class, or {need.more_labels:,} more in all"
        return Target(need, Status.IN_REACH if sure else Status.PERHAPS_IN_REACH, takes)
    if need.shots:
        return Target(need, Status.UNCLEAR, _MORE_EVIDENCE)
    highest = max(forecast.interval[1], forecast.ceiling_interval[1])
    if need.accuracy > highest and not forecast.heavy_tails:
        return Target(need, Status.OUT_OF_REACH, "a better embedding, or fewer classes")
    return Target(need, Status.UNCLEAR, "probably a better embedding")


def _judge(report: Figures, need: LabelsNeeded) -> Target:
    held, target = _held_out_of_the_task(report), need.accuracy
    if held and held.lower >= target:
        return Target(need, Status.CERTIFIED, "nothing more")
    observed = report.tested.observed if report.tested else 0
    best = max(report.accuracy, report.tight_bound, report.forecast.accuracy, observed)
    found = _perhaps_met(report, need) if best >= target else _by_forecast(report, need)
    missed = falls_short(report, min(target, report.forecast.interval[0]))
    if missed and found.status is not Status.OUT_OF_REACH:
        return Target(need, Status.NOT_MET, "labelled points like the held-out ones")
    return found


def judge_targets(report: Figures) -> list[Target]:
    """One for each target, the lowest first."""
    return [_judge(report, need) for need in report.labels_needed]
