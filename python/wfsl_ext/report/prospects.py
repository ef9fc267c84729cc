"""Where the classifier made from the whole file stands against each target accuracy.

The table of targets and the verdict both read these, so they cannot disagree. Where the report's
own figures lie on both sides of a target, it says that it cannot tell.
"""

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from wfsl_ext._core.search import least_enough
from wfsl_ext._core.tail_bounds import binomial_quantile, clopper_pearson
from wfsl_ext.report.outlook import LabelsNeeded
from wfsl_ext.report.phrases import counted

if TYPE_CHECKING:
    from wfsl_ext.report.summary import Report

# A target that takes more points than this to certify is, in practice, the accuracy itself.
_MOST_HELD_OUT = 20_000
_TAIL = 0.025
# Planning for the expected count of right answers would fail every other time.
_BAD_LUCK = 0.2
_MORE_EVIDENCE = "more evidence, or a better embedding"


class Status(Enum):
    CERTIFIED = "certified"
    LIKELY_MET = "likely met"
    UNCLEAR = "cannot tell"
    NOT_MET = "not met"
    IN_REACH = "in reach"
    PERHAPS_IN_REACH = "perhaps in reach"
    OUT_OF_REACH = "out of reach"


class Prospect(NamedTuple):
    need: LabelsNeeded
    status: Status
    takes: str  # What it would take, in words.
    held_out: int | None = None  # The points that could certify it.


def _held_out_fits_the_task(report: "Report") -> bool:
    """The certificate is for every class at once, but the forecast is for tasks of `ways`."""
    return report.certificate.measures_whole_file and report.ways == report.classes


def _held_out_at_most(report: "Report") -> float:
    """Right rows that the certificate left out count here, or repeats would look like a drift."""
    held = report.certificate
    return 1 - clopper_pearson(round(held.samples * (1 - held.observed)), held.rows_given, _TAIL)


def falls_short_of_forecast(report: "Report") -> bool:
    """Whether the held-out points fared worse than the forecast by more than luck."""
    low = report.forecast.interval[0]
    return _held_out_fits_the_task(report) and _held_out_at_most(report) < low


def _points_to_certify(report: "Report", target: float) -> int | None:
    """How many held-out points would probably certify `target`, if the best estimate is right."""
    held = report.certificate
    accuracy = held.observed if held.measures_whole_file else report.forecast.accuracy
    if report.ways < report.classes or accuracy <= target:
        return None

    def certifies(points: int) -> bool:
        right = binomial_quantile(_BAD_LUCK, points, accuracy)
        too_few = held.measures_whole_file and points <= held.samples
        return not too_few and clopper_pearson(right, points, 1 - held.confidence) >= target

    return least_enough(certifies, 1, _MOST_HELD_OUT)


def _perhaps_met(report: "Report", need: LabelsNeeded) -> Prospect:
    likely = report.forecast.interval[0] >= need.accuracy and not report.forecast.heavy_tails
    if _held_out_fits_the_task(report):
        likely = likely and report.certificate.observed >= need.accuracy
    if points := _points_to_certify(report, need.accuracy):
        takes = f"about {counted(points, 'held-out point')} to certify it"
    else:
        takes = "no more shots" if likely else _MORE_EVIDENCE
    return Prospect(need, Status.LIKELY_MET if likely else Status.UNCLEAR, takes, points)


def _by_forecast(report: "Report", need: LabelsNeeded) -> Prospect:
    """For a target that is above every accuracy in the report."""
    forecast = report.forecast
    if need.shots and need.more_labels:
        sure = need.accuracy <= forecast.ceiling_interval[0] and not forecast.heavy_tails
        takes = f"about {need.shots:,} points per class, or {need.more_labels:,} more in all"
        return Prospect(need, Status.IN_REACH if sure else Status.PERHAPS_IN_REACH, takes)
    if need.shots:
        return Prospect(need, Status.UNCLEAR, _MORE_EVIDENCE)
    highest = max(forecast.interval[1], forecast.ceiling_interval[1])
    if need.accuracy > highest and not forecast.heavy_tails:
        return Prospect(need, Status.OUT_OF_REACH, "a better embedding, or fewer classes")
    return Prospect(need, Status.UNCLEAR, "probably a better embedding")


def _prospect(report: "Report", need: LabelsNeeded) -> Prospect:
    certificate, target = report.certificate, need.accuracy
    shown = [report.accuracy, report.bound, report.tight_bound, report.forecast.accuracy]
    shown.append(certificate.observed if certificate.measures_whole_file else certificate.lower)
    if _held_out_fits_the_task(report) and certificate.lower >= target:
        return Prospect(need, Status.CERTIFIED, "nothing more")
    reached = any(value >= target for value in shown)
    found = _perhaps_met(report, need) if reached else _by_forecast(report, need)
    missed = falls_short_of_forecast(report) and _held_out_at_most(report) < target
    if missed and found.status is not Status.OUT_OF_REACH:
        return Prospect(need, Status.NOT_MET, "labelled points like the held-out ones")
    return found


def prospects(report: "Report") -> list[Prospect]:
    """One for each target, the lowest first."""
    return [_prospect(report, need) for need in report.labels_needed]
