"""A report in words and tables, as plain text. The terminal and the page both show these."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from wfsl_ext._core.spelling import argument
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.report.outlook import ForecastSummary, LabelsNeeded
from wfsl_ext.report.summary import Report

_OUT_OF_REACH = "out of reach"


class Line(NamedTuple):
    name: str
    value: str
    meaning: str
    is_detail: bool = False  # Of the line above.


class Section(NamedTuple):
    title: str
    meaning: str
    header: tuple[str, ...]
    label_columns: int  # So many come first, and the rest are numbers.
    rows: list[tuple[str, ...]]


def printable(value: Any) -> str:
    """A user's label or path, with its control codes spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _percent(fraction: float, rounding: Callable[[float], int] = round) -> str:
    return "not drawn" if math.isnan(fraction) else f"{rounding(fraction * 1000) / 10:.1f}%"


def _span(interval: Interval) -> str:
    return f"{_percent(interval[0], math.floor)} to {_percent(interval[1], math.ceil)}"


def title(report: Report) -> str:
    size = f": {report.samples:,} points of width {report.dim:,} in {report.classes:,} classes"
    return printable(report.source + size)


def task(report: Report) -> str:
    return (
        f"{report.ways:,}-way {report.shots:,}-shot, {report.episodes:,} episodes, "
        f"{report.queries} {'query' if report.queries == 1 else 'queries'} per class, seed "
        f"{report.seed}"
    )


def _accuracy_lines(report: Report) -> list[Line]:
    across_classes = (
        ("none", f"episodes use every class; try fewer {argument('ways')}")
        if report.class_interval is None
        else (_span(report.class_interval), "95%, for other classes like these")
    )
    return [
        Line("Accuracy", _percent(report.accuracy), "share of queries given the right class"),
        Line("episode interval", _span(report.episode_interval), "95%, for these points", True),
        Line("class interval", *across_classes, True),
    ]


def _forecast_lines(forecast: ForecastSummary) -> list[Line]:
    if math.isnan(forecast.accuracy):
        return [Line("Forecast", "unknown", "no class has two distinct points")]
    meaning = f"estimate for new points, with every label as a shot ({_span(forecast.interval)})"
    unlimited = f"with unlimited shots ({_span(forecast.ceiling_interval)})"
    return [
        Line("Forecast", _percent(forecast.accuracy), meaning),
        Line("ceiling", _percent(forecast.ceiling), unlimited, True),
    ]


def _new_class_lines(report: Report) -> list[Line]:
    if report.new_class_floor is None:
        return []
    meaning = (
        f"floor at 95% confidence for {report.ways:,}-way tasks of classes never seen, if these "
        f"{report.classes:,} were drawn independently and did not train the embedding"
    )
    return [Line("New classes", _percent(report.new_class_floor, math.floor), meaning)]


def _bound_line(report: Report) -> Line:
    value, queries, tasks = report.tight_bound, report.tight_bound_queries, report.tight_bound_tasks
    if math.isnan(value):  # The first release made reports without it.
        value, queries, tasks = report.bound, report.bound_queries, report.bound_tasks
    meaning = (
        "proven floor on the expected accuracy of held-out queries, with shots redrawn from the "
        f"other points (queries: {queries:,}, random splits: {tasks})"
    )
    return Line("Bound", _percent(value, math.floor), meaning)


def _certified_classifier(report: Report) -> str:
    if report.certificate.whole_file:
        return f"the classifier made from all {report.samples:,} points"
    return f"one random {report.shots:,}-shot classifier of {report.certificate.classes:,} classes"


def headline(report: Report) -> list[Line]:
    certificate, paper = report.certificate, report.paper
    observed = f", of which {_percent(certificate.observed)} were right"
    return [
        *_accuracy_lines(report),
        *_forecast_lines(report.forecast),
        Line(
            "Certificate",
            _percent(certificate.lower, math.floor),
            f"floor for unseen data at {certificate.confidence:.0%} confidence, for "
            f"{_certified_classifier(report)} (held-out "
            f"points: {certificate.samples:,}{observed if certificate.samples else ''})",
        ),
        *_new_class_lines(report),
        _bound_line(report),
        Line(
            "Paper's formula",
            f"{paper.median:.3g}",
            f"median of Eq. 26 as printed, which is not a probability: {paper.probabilities:,} of "
            f"{paper.values:,} values lay in [0, 1]",
        ),
    ]


def _plan_row(need: LabelsNeeded, ceiling: Interval) -> tuple[str, ...]:
    # Inside the ceiling's interval, the data cannot tell whether the target can be reached.
    doubt = "?" if ceiling[0] < need.accuracy <= ceiling[1] else ""
    return (
        f"{need.accuracy * 100:.10g}%",
        (_OUT_OF_REACH if need.shots is None else f"{need.shots:,}") + doubt,
        "" if need.more_labels is None else f"{need.more_labels:,}",
        _OUT_OF_REACH if need.held_out is None else f"{need.held_out:,}",
    )


def labels_to_collect(report: Report) -> Section:
    return Section(
        "Labels to collect",
        "the shots are a forecast, and ? marks a target too near the ceiling to tell; the held-out "
        f"points are what it takes to certify {_certified_classifier(report)}",
        ("target", "shots per class", "labels to add", "held-out points"),
        0,
        [_plan_row(need, report.forecast.ceiling_interval) for need in report.labels_needed],
    )


def classes(report: Report) -> Section:
    ranked = sorted(report.per_class, key=lambda row: (math.isnan(row.accuracy), row.accuracy))
    return Section(
        "Classes",
        "weakest first; the radius is w2, the RMS distance from the mean, and the margin is half "
        "the distance to the nearest other mean",
        ("class", "points", "radius", "margin", "accuracy"),
        1,
        [
            (
                printable(row.label),
                f"{row.samples:,}",
                f"{row.w2:#.4g}",
                "" if math.isnan(row.margin) else f"{row.margin:#.4g}",
                _percent(row.accuracy),
            )
            for row in ranked
        ],
    )


def confusions(report: Report) -> Section:
    return Section(
        "Most confused",
        "share of the class's queries, and the Wasserstein-2 distance between the classes",
        ("class", "mistaken for", "share", "distance"),
        2,
        [
            (
                printable(pair.label),
                printable(pair.mistaken_for),
                _percent(pair.share),
                f"{pair.distance:#.4g}",
            )
            for pair in report.most_confused
        ],
    )
