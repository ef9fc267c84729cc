"""The sections of a report, as plain text. The terminal and the page both show these."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from wfsl_ext._core.spelling import argument
from wfsl_ext.report.build import Report
from wfsl_ext.report.formatting import as_typed, percent, printable, shown, span
from wfsl_ext.report.targets import judge_targets

Plot = Literal["shots", "radii", "confusions", "answers"]
# Starts the name of a figure that is a detail of the one above.
INDENT = "  "


class Section(NamedTuple):
    title: str
    meaning: str
    rows: Sequence[tuple[str, ...]] = ()
    layout: Literal["verdict", "headline", "words", "numbers"] = "numbers"
    header: tuple[str, ...] = ()
    label_columns: int = 0  # So many come first, and hold the user's labels.
    notes: Sequence[str] = ()
    plot: Plot | None = None  # Only the page shows a section that has one.


def title(report: Report) -> str:
    size = f": {report.samples:,} points of width {report.dim:,} in {report.classes:,} classes"
    return printable(report.source + size)


def _verdict(report: Report) -> Section:
    rows = [
        ("How accurate", report.verdict.accuracy),
        ("Guaranteed", report.verdict.guarantee),
        ("Weakest classes", report.verdict.weakest_classes),
        ("Next step", report.verdict.next_step),
    ]
    return Section("", "", rows, "verdict")


def _estimates(report: Report) -> Iterator[tuple[str, str, str]]:
    """Each one's name, value and meaning."""
    yield "Accuracy", percent(report.accuracy), "share of queries given the right class"
    yield f"{INDENT}episode interval", span(report.episode_interval), "95%, for these points"
    name, forecast = f"{INDENT}class interval", report.forecast
    if report.class_interval is None:
        yield name, "none", f"episodes use every class; try fewer {argument('ways')}"
    else:
        yield name, span(report.class_interval), "95%, for other classes like these"

    if math.isnan(forecast.accuracy):
        yield "Forecast", "unknown", "no class has two distinct points"
        return
    meaning = f"estimate for new points, with every label as a shot ({span(forecast.interval)})"
    yield "Forecast", percent(forecast.accuracy), meaning
    meaning = f"with unlimited shots ({span(forecast.ceiling_interval)})"
    if forecast.ceiling < forecast.accuracy:
        meaning += "; it is below the forecast, so more labels are unlikely to help"
    yield f"{INDENT}ceiling", percent(forecast.ceiling), meaning


def _floors(report: Report) -> Iterator[tuple[str, str, str]]:
    """Each one's name, value and meaning."""
    if held := report.certificate:
        observed = f", of which {percent(held.observed)} were right" if held.samples else ""
        meaning = (
            f"floor for unseen data at {held.confidence:.0%} confidence, for the classifier made "
            f"from all {report.samples:,} points (held-out points: {held.samples:,}{observed})"
        )
        if held.lower > report.forecast.accuracy:
            meaning += "; it can exceed the forecast, where every class counts equally"
        yield "Certificate", percent(held.lower, math.floor), meaning
    else:
        yield "Certificate", "none", f"give new labelled points as {argument('held_out')}"

    if report.new_class_floor is not None:
        meaning = (
            f"floor at 95% confidence for {report.ways:,}-way tasks of classes never seen, if "
            f"these {report.classes:,} were drawn independently and did not train the embedding"
        )
        yield "New classes", percent(report.new_class_floor, math.floor), meaning

    meaning = (
        "floor on the expected accuracy of queries from this file, with shots redrawn from its "
        f"other points; no guarantee for new data (queries: {report.tight_bound_queries:,}, random "
        f"splits: {report.tight_bound_tasks})"
    )
    if report.tight_bound > report.accuracy:
        meaning += "; it is above the accuracy, which is measured on other draws"
    yield "Bound", percent(report.tight_bound, math.floor), meaning


def headline(report: Report) -> Section:
    task = (
        f"{report.ways:,}-way {report.shots:,}-shot, {report.episodes:,} episodes, "
        f"{report.queries} {'query' if report.queries == 1 else 'queries'} per class, seed "
        f"{report.seed}"
    )
    rows, notes = [*_estimates(report), *_floors(report)], list(map(printable, report.notes))
    return Section("The figures", task, rows, "headline", notes=notes)


def _labels_to_collect(report: Report) -> Section:
    subject = "the classifier made from all the points"
    if report.ways < report.classes:
        subject = f"{report.ways:,}-way tasks, with all the points as shots"
    meaning = f"for {subject}; every count is a forecast"
    rows = [(as_typed(t.need.accuracy), t.status.value, t.takes) for t in judge_targets(report)]
    header = "target", "outlook", "what it takes"
    return Section("Labels to collect", meaning, rows, "words", header)


def _most_confused(report: Report) -> Section:
    meaning = "share of the class's queries, and the Wasserstein-2 distance between the classes"
    rows = [
        (shown(pair.label), shown(pair.mistaken_for), percent(pair.share), f"{pair.distance:#.4g}")
        for pair in report.most_confused
    ]
    header = "class", "mistaken for", "share", "distance"
    return Section("Most confused", meaning, rows, header=header, label_columns=2)


def _classes(report: Report) -> Section:
    meaning = (
        f"weakest first, in {report.ways:,}-way {report.shots:,}-shot episodes; the radius is w2, "
        "the RMS distance from the mean, and the margin is half the distance to the nearest other "
        "mean"
    )
    ranked = sorted(report.per_class, key=lambda row: (math.isnan(row.accuracy), row.accuracy))
    rows = [
        (
            shown(row.label),
            percent(row.accuracy),
            span(row.interval, 0),
            f"{row.samples:,}",
            f"{row.w2:#.4g}",
            "" if math.isnan(row.margin) else f"{row.margin:#.4g}",
        )
        for row in ranked
    ]
    header = "class", "accuracy", "95% interval", "points", "radius", "margin"
    return Section("Classes", meaning, rows, header=header, label_columns=1)


def sections(report: Report) -> Iterator[Section]:
    """Those that have something to show, in their order."""
    yield _verdict(report)
    yield headline(report)
    meaning = (
        f"for {report.ways:,}-way tasks, measured as far as the smallest class allows; the bound "
        "is for other queries than the accuracy, so by chance it can lie above it"
    )
    yield Section("Accuracy against shots", meaning, plot="shots")
    if report.labels_needed:
        yield _labels_to_collect(report)
    if report.per_class[0].nearest is not None:
        meaning = (
            "a dot for each class, with the weakest named; wide and crowded classes lie at the "
            "upper left"
        )
        yield Section("Radii against margins", meaning, plot="radii")
    if report.curves and (count := len(report.curves.confusions.labels)):
        which = "" if count == report.classes else f", for the {count} classes most often confused"
        meaning = f"the percentage of each true class's queries{which}"
        yield Section("Confusions", meaning, plot="confusions")
    if report.most_confused:
        yield _most_confused(report)
    yield _classes(report)
    meaning = (
        f"Eq. 26 as printed is not a probability. Its median here is {report.paper.median:.3g}, "
        f"and {report.paper.probabilities:,} of {report.paper.values:,} values lay in [0, 1]"
    )
    yield Section("Paper's formula", meaning)
