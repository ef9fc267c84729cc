"""The sections of a report, as plain text. The terminal and the page both show these."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from wfsl_ext._core.spelling import argument
from wfsl_ext.report.build import Report
from wfsl_ext.report.figures import LabelsNeeded
from wfsl_ext.report.formatting import as_typed, percent, printable, shown, span
from wfsl_ext.report.targets import judge_targets

Plot = Literal["shots", "radii", "confusions", "answers"]
# Starts the name of a figure that is a detail of the one above.
INDENT = "  "


class Section(NamedTuple):
    title: str
    meaning: str
    rows: Sequence[tuple[str, ...]] = ()
    layout: Literal["verdict", "headline", "words", "numbers", "pairs"] = "numbers"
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


def _saved_rule(report: Report) -> Section:
    rule, held = report.classifier, report.certificate
    meaning = f"cross-validated, from {rule.fitted_rows:,} points ({span(rule.interval)})"
    rows = [("Accuracy", percent(rule.accuracy), meaning)]
    if held:
        meaning = f"floor for unseen data at {held.confidence:.0%} confidence"
        rows.append(("Certificate", percent(held.lower, math.floor), meaning))
    else:
        rows.append(("Certificate", "none", f"give new labelled points as {argument('held_out')}"))
    return Section("The few-shot rule", "what `wfsl fit` saves by default", rows, "headline")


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
        meaning += "; more labels are unlikely to help this rule"
    yield f"{INDENT}ceiling", percent(forecast.ceiling), meaning


def _floors(report: Report) -> Iterator[tuple[str, str, str]]:
    """Each one's name, value and meaning."""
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


def nearest_mean(report: Report) -> Section:
    task = (
        f"the simpler prototype rule, in {report.episodes:,} {report.ways:,}-way "
        f"{report.shots:,}-shot episodes with {report.queries} "
        f"{'query' if report.queries == 1 else 'queries'} per class, seed {report.seed}"
    )
    return Section("The nearest mean", task, [*_estimates(report), *_floors(report)], "headline")


def _forecast_labels(need: LabelsNeeded) -> str:
    if not need.more_labels:
        return "more than labels can give" if need.shots is None else "no more labels"
    return f"about {need.shots:,} per class, or {need.more_labels:,} more"


def _labels_to_collect(report: Report) -> Section:
    meaning = "the outlook is for the few-shot rule, and every count is a forecast"
    rows = [
        (as_typed(need.accuracy), status.value, takes, _forecast_labels(need))
        for need, status, takes, _ in judge_targets(report)
    ]
    header = "target", "outlook", "what it takes", f"the {report.ways:,}-way nearest mean needs"
    return Section("Labels to collect", meaning, rows, "words", header)


def _most_confused(report: Report) -> Section:
    meaning = "by the nearest mean, with the Wasserstein-2 distance between the classes"
    rows = [
        (shown(pair.label), shown(pair.mistaken_for), percent(pair.share), f"{pair.distance:#.4g}")
        for pair in report.most_confused
    ]
    header = "class", "mistaken for", "share", "distance"
    return Section("Most confused", meaning, rows, header=header, label_columns=2)


def _classes(report: Report) -> Section:
    meaning = (
        "weakest first, by the few-shot rule in cross-validation, and then by the nearest mean in "
        "its episodes; the radius is w2, the RMS distance from the mean, and the margin is half "
        "the distance to the nearest other mean"
    )
    saved = {row.label: row.accuracy for row in report.classifier.per_class}
    ranked = sorted(report.per_class, key=lambda c: (saved.get(c.label, math.inf), c.accuracy))
    rows = [
        (
            shown(row.label),
            percent(saved.get(row.label, math.nan)),
            percent(row.accuracy),
            span(row.interval, 0),
            f"{row.samples:,}",
            f"{row.w2:#.4g}",
            "" if math.isnan(row.margin) else f"{row.margin:#.4g}",
        )
        for row in ranked
    ]
    header = "class", "few-shot", "nearest mean", "its 95% interval", "points", "radius", "margin"
    return Section("Classes", meaning, rows, header=header, label_columns=1)


def sections(report: Report) -> Iterator[Section]:
    """Those that have something to show, in their order."""
    yield _verdict(report)
    if report.notes:
        yield Section("", "", notes=list(map(printable, report.notes)))
    yield _saved_rule(report)
    if report.labels_needed:
        yield _labels_to_collect(report)
    yield nearest_mean(report)
    meaning = (
        f"for the nearest mean in {report.ways:,}-way tasks, measured as far as the smallest class "
        "allows; the bound is for other queries than the accuracy, so by chance it can lie above it"
    )
    yield Section("Accuracy against shots", meaning, plot="shots")
    if report.per_class[0].nearest is not None:
        meaning = (
            "a dot for each class, with the nearest mean's weakest named; wide and crowded classes "
            "lie at the upper left"
        )
        yield Section("Radii against margins", meaning, plot="radii")
    if report.curves and (count := len(report.curves.confusions.labels)):
        which = "" if count == report.classes else f", for the {count} classes most often confused"
        meaning = f"by the nearest mean, as a percentage of each true class's queries{which}"
        yield Section("Confusions", meaning, plot="confusions")
    if report.most_confused:
        yield _most_confused(report)
    yield _classes(report)
    meaning = (
        f"Eq. 26 as printed is not a probability. Its median here is {report.paper.median:.3g}, "
        f"and {report.paper.probabilities:,} of {report.paper.values:,} values lay in [0, 1]"
    )
    yield Section("Paper's formula", meaning)
