"""The four plain lines that open a report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wfsl_ext._core.spelling import argument
from wfsl_ext.report.advice import next_step
from wfsl_ext.report.phrases import counted, percent, printable, quoted, span

if TYPE_CHECKING:
    from wfsl_ext.report.certified import HeldOutClass
    from wfsl_ext.report.summary import ClassSummary, Report

_CLASSES_NAMED = 3


@dataclass(frozen=True)
class Verdict:
    accuracy: str
    guarantee: str
    weakest_classes: str
    next_step: str


def _accuracy(report: "Report") -> str:
    held, forecast = report.certificate, report.forecast
    classifier = f"The classifier made from all {report.samples:,} points"
    if held.measures_whole_file:
        source = f" of {printable(held.held_out_source)}" if held.held_out_source else ""
        return (
            f"{classifier} is right on {percent(held.observed)} of the "
            f"{counted(held.samples, 'held-out point')}{source}"
            f"{' that were counted' if held.samples < held.rows_given else ''}."
        )
    measured = f"In {report.shots:,}-shot episodes, the accuracy was {percent(report.accuracy)}."
    if math.isnan(forecast.accuracy):
        return f"{classifier} has no forecast, since no class has two distinct points. {measured}"
    tasks = f" in tasks of {report.ways:,} classes" if report.ways < report.classes else ""
    doubt = "a rough guess" if forecast.heavy_tails else span(forecast.interval)
    return (
        f"{classifier} should be right on about {percent(forecast.accuracy)} of new points{tasks} "
        f"({doubt}). {measured}"
    )


def _guarantee(report: "Report") -> str:
    held = report.certificate
    floor, confidence = percent(held.lower, math.floor), f"{held.confidence:.0%} confidence"
    if not held.whole_file:
        return (
            f"Nothing yet for that classifier. The certificate, {floor} at {confidence}, is for a "
            f"random {report.shots:,}-shot classifier of {held.classes:,} classes. To certify the "
            f"real one, give new labelled points as {argument('held_out')}."
        )
    if not held.measures_whole_file:
        return "Nothing, since every held-out point repeats one that the classifier was made from."
    sentence = (
        f"At {confidence}, that classifier is right on at least {floor} of new points that are "
        "drawn as the held-out ones were."
    )
    if held.classes_missing:
        classes = counted(held.classes_missing, "class", "es")
        sentence += f" It says nothing of the {classes} with no held-out point."
    return sentence


def _with_its_accuracy(row: "ClassSummary | HeldOutClass") -> str:
    interval = "" if row.interval is None else f" ({span(row.interval, 0)})"
    return f"{quoted(row.label)} at {percent(row.accuracy)}{interval}"


def _weakest_classes(report: "Report") -> str:
    """Held-out points test the real classifier, where episodes only reuse its few shots."""
    drawn: Sequence[ClassSummary | HeldOutClass]
    held = report.certificate
    if held.measures_whole_file and len(held.per_class) > 1:
        drawn, task = held.per_class, "Among the held-out points of its classes"
        overall = sum(c.accuracy * c.samples for c in drawn) / sum(c.samples for c in drawn)
    else:
        drawn = [row for row in report.per_class if not math.isnan(row.accuracy)]
        task, overall = f"In {report.ways:,}-way {report.shots:,}-shot episodes", report.accuracy
    ranked: list[ClassSummary | HeldOutClass] = sorted(drawn, key=lambda row: row.accuracy)
    weakest = [row for row in ranked[: min(_CLASSES_NAMED, len(drawn) // 2)] if row.accuracy < 1]
    if not weakest:
        return f"{task}, no query was given the wrong class."
    sentence = f"{task}: {', '.join(map(_with_its_accuracy, weakest))}."
    if all(row.interval and row.interval[1] >= overall for row in weakest):
        sentence += " With so few points, that may be luck."
    return sentence


def verdict_of(report: "Report") -> Verdict:
    """The report's own, or a new one if it has none, as those of the first release do not."""
    return report.verdict or Verdict(
        _accuracy(report), _guarantee(report), _weakest_classes(report), next_step(report)
    )
