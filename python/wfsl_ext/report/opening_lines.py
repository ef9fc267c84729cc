"""The four plain lines that open a report. They are for the classifier that would be saved."""

import math
from dataclasses import dataclass

from wfsl_ext._core.spelling import argument
from wfsl_ext.report.figures import Figures
from wfsl_ext.report.formatting import counted, percent, printable, quoted, span
from wfsl_ext.report.next_step import next_step

_CLASSES_NAMED = 3
_LEAST_TO_RANK = 3  # Tested points for each class.


@dataclass(frozen=True)
class Verdict:
    accuracy: str
    guarantee: str
    weakest_classes: str
    next_step: str


def _accuracy(report: Figures) -> str:
    held, rule = report.tested, report.classifier
    classifier = f"The classifier that `wfsl fit` would make from these {report.samples:,} points"
    classifier += " and the classes' names" if rule.names else ""
    if held:
        source = f" of {printable(held.held_out_source)}" if held.held_out_source else ""
        return (
            f"{classifier} is right on {percent(held.observed)} of the "
            f"{counted(held.samples, 'held-out point')}{source}"
            f"{' that were counted' if held.samples < held.rows_given else ''}."
        )
    if math.isnan(rule.accuracy):
        return f"{classifier} cannot be measured, since no class has two distinct points."
    if rule.fitted_rows < report.samples:
        return (
            f"{classifier} should be right on {span(rule.interval)} of new points. One made from "
            f"only {rule.fitted_rows:,} of them gets {percent(rule.accuracy)}, and the "
            f"{report.ways:,}-way nearest mean of all is forecast to get "
            f"{percent(report.forecast.accuracy)}."
        )
    return (
        f"{classifier} should be right on about {percent(rule.accuracy)} of new points "
        f"({span(rule.interval)}), by cross-validation."
    )


def _guarantee(report: Figures) -> str:
    held = report.certificate
    if held is None:
        return (
            "Nothing yet. To certify that classifier, give new labelled points as "
            f"{argument('held_out')}."
        )
    if not report.tested:
        return "Nothing, since every held-out point repeats one that the classifier was made from."
    floor, confidence = percent(held.lower, math.floor), f"{held.confidence:.0%} confidence"
    sentence = (
        f"At {confidence}, that classifier is right on at least {floor} of new points that are "
        "drawn as the held-out ones were."
    )
    if held.classes_missing:
        classes = counted(held.classes_missing, "class")
        sentence += f" It says nothing of the {classes} with no held-out point."
    return sentence


def _weakest_classes(report: Figures) -> str:
    held = report.tested
    drawn, task = report.classifier.per_class, "In cross-validation"
    if held and len(held.per_class) > 1:
        drawn, task = held.per_class, "Among the held-out points of its classes"
    tested = sum(c.samples for c in drawn)
    if len(drawn) < 2 or tested < _LEAST_TO_RANK * len(drawn):
        return f"{task}, too few points of each class were tested to tell."
    overall = sum(c.accuracy * c.samples for c in drawn) / tested
    ranked = sorted(drawn, key=lambda row: row.accuracy)
    weakest = [row for row in ranked[: min(_CLASSES_NAMED, len(drawn) // 2)] if row.accuracy < 1]
    if not weakest:
        return f"{task}, no point was given the wrong class."
    named = (f"{quoted(c.label)} at {percent(c.accuracy)} ({span(c.interval, 0)})" for c in weakest)
    sentence = f"{task}: {', '.join(named)}."
    if all(row.interval[1] >= overall for row in weakest):
        sentence += " With so few points, that may be luck."
    return sentence


def verdict_of(report: Figures) -> Verdict:
    return Verdict(
        _accuracy(report), _guarantee(report), _weakest_classes(report), next_step(report)
    )
