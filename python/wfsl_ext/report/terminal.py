"""Shows a report in a terminal."""

import math
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from wfsl_ext.analysis.intervals import Interval
from wfsl_ext.report.summary import Report


def _literal(value: Any) -> Text:
    """A user's label or path, with neither markup nor control codes acted on."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)))


def _percent(fraction: float, rounding: Any = round) -> str:
    return "not drawn" if math.isnan(fraction) else f"{rounding(fraction * 1000) / 10:.1f}%"


def _span(interval: Interval) -> str:
    return f"{_percent(interval[0], math.floor)} to {_percent(interval[1], math.ceil)}"


def _table(*columns: Column, show_header: bool = True) -> Table:
    return Table(*columns, box=None, show_header=show_header, pad_edge=False, header_style="")


def _headline(report: Report) -> Table:
    table = _table(Column(no_wrap=True), Column(no_wrap=True), Column(), show_header=False)
    table.add_row("Accuracy", _percent(report.accuracy), "queries given the right class")
    table.add_row(
        "  episode interval", _span(report.episode_interval), "95%, for these very points"
    )
    if report.class_interval is None:
        table.add_row("  class interval", "none", "episodes use every class; try fewer --ways")
    else:
        table.add_row(
            "  class interval", _span(report.class_interval), "95%, for other classes like these"
        )
    table.add_row(
        "Bound",
        _percent(report.bound, math.floor),
        "proven floor on the expected accuracy of held-out queries, with shots redrawn from the "
        f"other points (queries {report.bound_queries:,}, random splits {report.bound_tasks})",
    )
    table.add_row(
        "Paper's formula",
        f"{report.paper.median:.3g}",
        f"median of Eq. 26 as printed, which is no probability: {report.paper.probabilities:,} of "
        f"{report.paper.values:,} values lay in [0, 1]",
    )
    return table


def _classes(report: Report) -> Table:
    numbers = (Column(name, justify="right") for name in ("points", "radius", "accuracy"))
    table = _table(Column("class", overflow="fold"), *numbers)
    for row in sorted(report.per_class, key=lambda row: (math.isnan(row.accuracy), row.accuracy)):
        table.add_row(
            _literal(row.label), f"{row.samples:,}", f"{row.w2:#.4g}", _percent(row.accuracy)
        )
    return table


def _confusions(report: Report) -> Table:
    labels = (Column(name, overflow="fold") for name in ("class", "mistaken for"))
    table = _table(*labels, Column("share", justify="right"))
    for pair in report.most_confused:
        table.add_row(_literal(pair.label), _literal(pair.mistaken_for), _percent(pair.share))
    return table


def show(report: Report, console: Console) -> None:
    def section(title: str, meaning: str) -> None:
        console.print()
        console.print(Text.assemble((title, "bold"), f" ({meaning})"))

    size = f": {report.samples:,} points of width {report.dim:,} in {report.classes:,} classes"
    console.print(_literal(report.source + size), style="bold")
    console.print(
        f"{report.ways:,}-way {report.shots:,}-shot, {report.episodes:,} episodes, queries a class "
        f"{report.queries}, seed {report.seed}"
    )
    for note in report.notes:
        console.print(_literal(note))
    console.print()
    console.print(_headline(report))
    section("Classes", "weakest first; the radius is w2, the RMS distance from the mean")
    console.print(_classes(report))
    if report.most_confused:
        section("Most confused", "share of the class's queries")
        console.print(_confusions(report))
