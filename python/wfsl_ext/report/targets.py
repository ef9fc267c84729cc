"""Where the classifier that would be saved stands against each target accuracy.

The table of targets and the verdict both read these, so they cannot disagree. Where the report's
own figures lie on both sides of a target, it says that it cannot tell.
"""

from enum import Enum
from typing import NamedTuple

from wfsl_ext.analysis.diagnostics.held_out import points_to_certify
from wfsl_ext.analysis.evaluation.intervals import count_interval
from wfsl_ext.report.figures import Figures, LabelsNeeded
from wfsl_ext.report.formatting import counted

# The nearest mean has all the labels that it can use, if more would add less than this.
_LEVELLED = 0.04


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


def falls_short(report: Figures, accuracy: float) -> bool:
    """Whether the held-out points fared worse than `accuracy` by more than luck."""
    if not (held := report.tested):
        return False
    # Right rows that the certificate left out count here, or repeats would look like a drift.
    right = held.rows_given - round(held.samples * (1 - held.observed))
    return count_interval(right, held.rows_given)[1] < accuracy


def has_levelled(report: Figures) -> bool:
    """Whether the nearest mean's ceiling stands for the saved rule's too.

    That rule can go far above it. It is taken not to if it does no better with so many labels that
    the nearest mean has stopped gaining.
    """
    forecast, rule, held = report.forecast, report.classifier, report.tested
    return (
        (report.ways, rule.fitted_rows) == (report.classes, report.samples)
        and not forecast.heavy_tails
        and forecast.ceiling_interval[1] - forecast.accuracy < _LEVELLED
        and max(rule.accuracy, held.observed if held else 0) <= forecast.ceiling
    )


def _judge(report: Figures, need: LabelsNeeded) -> Target:
    rule, held, forecast, target = report.classifier, report.tested, report.forecast, need.accuracy
    if held and held.lower >= target:
        return Target(need, Status.CERTIFIED, "nothing more")
    if falls_short(report, min(target, rule.interval[0])):
        return Target(need, Status.NOT_MET, "labelled points like the held-out ones")
    accuracy, present = (held.observed, held.samples) if held else (rule.accuracy, 0)
    if points := points_to_certify(target, accuracy, present):
        status = Status.LIKELY_MET if rule.interval[0] >= target else Status.UNCLEAR
        takes = f"about {counted(points, 'held-out point')} to certify it"
        return Target(need, status, takes, points)
    # The saved rule is seldom behind the nearest mean, so what is enough for that is enough for it.
    if need.more_labels and report.ways == report.classes and accuracy < target:
        sure = target <= forecast.ceiling_interval[0] and not forecast.heavy_tails
        return Target(need, Status.IN_REACH if sure else Status.PERHAPS_IN_REACH, "more labels")
    if target <= max(rule.interval[1], accuracy) and not falls_short(report, target):
        return Target(need, Status.UNCLEAR, "more evidence")
    if has_levelled(report) and target > forecast.ceiling_interval[1]:
        return Target(need, Status.OUT_OF_REACH, "a better embedding, or fewer classes")
    return Target(need, Status.NOT_MET, "more labels, or a better embedding")


def judge_targets(report: Figures) -> list[Target]:
    """One for each target, the lowest first."""
    return [_judge(report, need) for need in report.labels_needed]
