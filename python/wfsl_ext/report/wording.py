"""A report in words and tables, as plain text. The terminal and the page both show these."""

import math
from typing import NamedTuple

from wfsl_ext._core.spelling import argument
from wfsl_ext.report.outlook import ForecastSummary
from wfsl_ext.report.phrases import as_typed, percent, printable, shown, span
from wfsl_ext.report.prospects import prospects
from wfsl_ext.report.summary import Report
from wfsl_ext.report.verdict import verdict_of


class Line(NamedTuple):
    name: str
    value: str
    meaning: str
    is_detail: bool = False  # Of the line above.


class Section(NamedTuple):
    title: str
    meaning: str
    header: tuple[str, ...]
    label_columns: int  # So many come first.
    rows: list[tuple[str, ...]]
    has_numbers: bool = True  # In the other columns, in place of words.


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
        else (span(report.class_interval), "95%, for other classes like these")
    )
    return [
        Line("Accuracy", percent(report.accuracy), "share of queries given the right class"),
        Line("episode interval", span(report.episode_interval), "95%, for these points", True),
        Line("class interval", *across_classes, True),
    ]


def _forecast_lines(forecast: ForecastSummary) -> list[Line]:
    if math.isnan(forecast.accuracy):
        return [Line("Forecast", "unknown", "no class has two distinct points")]
    meaning = f"estimate for new points, with every label as a shot ({span(forecast.interval)})"
    unlimited = f"with unlimited shots ({span(forecast.ceiling_interval)})"
    if forecast.ceiling < forecast.accuracy:
        unlimited += "; it is below the forecast, so more labels are unlikely to help"
    return [
        Line("Forecast", percent(forecast.accuracy), meaning),
        Line("ceiling", percent(forecast.ceiling), unlimited, True),
    ]


def _new_class_lines(report: Report) -> list[Line]:
    if report.new_class_floor is None:
        return []
    meaning = (
        f"floor at 95% confidence for {report.ways:,}-way tasks of classes never seen, if these "
        f"{report.classes:,} were drawn independently and did not train the embedding"
    )
    return [Line("New classes", percent(report.new_class_floor, math.floor), meaning)]


def _bound_line(report: Report) -> Line:
    value, queries, tasks = report.tight_bound, report.tight_bound_queries, report.tight_bound_tasks
    if math.isnan(value):  # The first release made reports without it.
        value, queries, tasks = report.bound, report.bound_queries, report.bound_tasks
    meaning = (
        "floor on the expected accuracy of queries from this file, with shots redrawn from its "
        f"other points; no guarantee for new data (queries: {queries:,}, random splits: {tasks})"
    )
    if value > report.accuracy:
        meaning += "; it is above the accuracy, which is measured on other draws"
    return Line("Bound", percent(value, math.floor), meaning)


def _certificate_line(report: Report) -> Line:
    held = report.certificate
    classifier = (
        f"the classifier made from all {report.samples:,} points"
        if held.whole_file
        else f"one random {report.shots:,}-shot classifier of {held.classes:,} classes"
    )
    observed = f", of which {percent(held.observed)} were right" if held.samples else ""
    meaning = (
        f"floor for unseen data at {held.confidence:.0%} confidence, for {classifier} (held-out "
        f"points: {held.samples:,}{observed})"
    )
    if held.lower > (report.forecast.accuracy if held.whole_file else report.accuracy):
        other = "forecast" if held.whole_file else "accuracy, a mean over many classifiers"
        meaning += f"; it can exceed the {other}, where every class counts equally"
    return Line("Certificate", percent(held.lower, math.floor), meaning)


def verdict(report: Report) -> list[tuple[str, str]]:
    """Each line's name and its sentences."""
    lines = verdict_of(report)
    return [
        ("How accurate", lines.accuracy),
        ("Guaranteed", lines.guarantee),
        ("Weakest classes", lines.weakest_classes),
        ("Next step", lines.next_step),
    ]


def headline(report: Report) -> list[Line]:
    return [
        *_accuracy_lines(report),
        *_forecast_lines(report.forecast),
        _certificate_line(report),
        *_new_class_lines(report),
        _bound_line(report),
    ]


def papers_formula(report: Report) -> tuple[str, str]:
    """A title and a sentence."""
    paper = report.paper
    return "Paper's formula", (
        f"Eq. 26 as printed is not a probability. Its median here is {paper.median:.3g}, and "
        f"{paper.probabilities:,} of {paper.values:,} values lay in [0, 1]."
    )


def labels_to_collect(report: Report) -> Section:
    subject = "the classifier made from all the points"
    if report.ways < report.classes:
        subject = f"{report.ways:,}-way tasks, with all the points as shots"
    return Section(
        "Labels to collect",
        f"for {subject}; every count is a forecast",
        ("target", "outlook", "what it takes"),
        0,
        [(as_typed(row.need.accuracy), row.status.value, row.takes) for row in prospects(report)],
        has_numbers=False,
    )


def classes(report: Report) -> Section:
    ranked = sorted(report.per_class, key=lambda row: (math.isnan(row.accuracy), row.accuracy))
    return Section(
        "Classes",
        f"weakest first, in {report.ways:,}-way {report.shots:,}-shot episodes; the radius is w2, "
        "the RMS distance from the mean, and the margin is half the distance to the nearest other "
        "mean",
        ("class", "accuracy", "95% interval", "points", "radius", "margin"),
        1,
        [
            (
                shown(row.label),
                percent(row.accuracy),
                "" if row.interval is None else span(row.interval, 0),
                f"{row.samples:,}",
                f"{row.w2:#.4g}",
                "" if math.isnan(row.margin) else f"{row.margin:#.4g}",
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
                shown(pair.label),
                shown(pair.mistaken_for),
                percent(pair.share),
                f"{pair.distance:#.4g}",
            )
            for pair in report.most_confused
        ],
    )
