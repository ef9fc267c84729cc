"""The plots of a report, as SVG. They use no pyplot, and leave matplotlib's settings as found."""

import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from wfsl_ext.report.figures import Figures
from wfsl_ext.report.formatting import shortened
from wfsl_ext.report.sections import Plot

_STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser has fonts for any script.
    "svg.hashsalt": "wfsl_ext",  # The same report gives the same page.
    "text.parse_math": False,  # A $ in a label is a dollar.
}
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#666666"
_LONGEST_LABEL = 28
_CLASSES_NAMED = 8


def _short(label: Any) -> str:
    return shortened(label, _LONGEST_LABEL)


def _against_shots(report: Figures, axes: Axes) -> None:
    forecast = report.forecast.by_shots
    shots = [point.shots for point in forecast]
    if not math.isnan(report.forecast.accuracy):
        low, high = zip(*(point.interval for point in forecast), strict=True)
        axes.fill_between(shots, low, high, color=ORANGE, alpha=0.15, linewidth=0)
        values = [point.accuracy for point in forecast]
        axes.plot(shots, values, "--", color=ORANGE, label="forecast, with its 95% interval")
    measured: list[Any] = [report] if report.curves is None else report.curves.by_shots
    at = [point.shots for point in measured]
    axes.plot(at, [p.accuracy for p in measured], "o-", color=BLUE, label="measured accuracy")
    axes.plot(at, [p.tight_bound for p in measured], "s-", color=GREEN, label="bound")
    axes.set(xscale="log", xlabel="shots per class", ylabel="accuracy")
    axes.set_ylim(max(-0.02, min(axes.get_ylim()[0] - 0.03, 0.8)), 1.01)
    axes.set_xticks(shots, [f"{count:,}" for count in shots])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(alpha=0.25)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1.2)


def _radii_against_margins(report: Figures, axes: Axes) -> None:
    drawn = [row for row in report.per_class if not math.isnan(row.accuracy)]
    rows = sorted(drawn, key=lambda row: -row.accuracy)  # The weakest go on top.
    dots = axes.scatter(
        [row.margin for row in rows],
        [row.w2 for row in rows],
        c=[row.accuracy for row in rows],
        s=float(np.clip(4000 / len(rows), 8, 60)),
        vmin=min(rows[-1].accuracy, 0.95),
        vmax=1,
    )
    axes.figure.colorbar(dots, ax=axes, format=PercentFormatter(1, 0), label="accuracy")
    axes.set(xlabel="margin: half the distance to the nearest other mean", ylabel="radius (w2)")
    axes.grid(alpha=0.25)

    # Names stand in a column of their own, where they cannot cover each other or the dots.
    weakest = rows[-min(_CLASSES_NAMED, len(rows) // 2) :]
    named = sorted((row for row in weakest if row.accuracy < 1), key=lambda row: row.w2)
    if not named:
        return
    left, right = axes.get_xlim()
    ticks = [tick for tick in axes.get_xticks() if left <= tick <= right]
    room = 0.08 + 0.03 * max(len(_short(row.label)) for row in named)
    axes.set_xticks(ticks)
    axes.set_xlim(left - room * (right - left), right)
    for height, row in zip(np.linspace(0, 1, len(named) + 2)[1:], named, strict=False):
        axes.annotate(
            _short(row.label),
            (row.margin, row.w2),
            (room / (1 + room) - 0.02, float(height)),
            textcoords="axes fraction",
            fontsize=9,
            ha="right",
            va="center",
            arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.5, "relpos": (1, 0.5)},
        )


def _confusions(report: Figures, axes: Axes) -> None:
    assert report.curves is not None
    grid = report.curves.confusions
    names, shares = [_short(label) for label in grid.labels], np.array(grid.shares)
    mistakes = np.where(np.eye(len(names), dtype=bool), np.nan, shares)
    largest = float(np.nanmax(mistakes))
    axes.pcolormesh(mistakes, cmap="Oranges", vmin=0, vmax=largest, edgecolors="white", lw=0.5)
    for (row, column), share in np.ndenumerate(shares):
        if row == column or share >= largest / 20:
            dark = row != column and share > 0.6 * largest
            digits = 0 if row == column or share >= 0.01 else 1 if share >= 0.001 else 2
            axes.text(
                column + 0.5,
                row + 0.5,
                "" if math.isnan(share) else f"{share * 100:.{digits}f}",
                color="white" if dark else GREY if row == column else "black",
                fontsize=8,
                ha="center",
                va="center",
            )
    middles = np.arange(len(names)) + 0.5
    slant = 45 if max(map(len, names)) > 3 else 0
    axes.set_xticks(middles, names, rotation=slant, ha="right" if slant else "center", fontsize=9)
    axes.set_yticks(middles, names, fontsize=9)
    axes.set(xlabel="class given", ylabel="true class", ylim=(len(names), 0))


def drawn(draw: Callable[[Axes], None], height: float = 4.2) -> bytes:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(8.5, height), layout="constrained")
        draw(figure.add_subplot())
        content = io.BytesIO()
        figure.savefig(content, format="svg", metadata={"Date": None})
    return content.getvalue()


def as_svg(plot: Plot, report: Figures) -> bytes:
    confused = len(report.curves.confusions.labels) if report.curves else 0
    draw, height = {
        "shots": (_against_shots, 4.2),
        "radii": (_radii_against_margins, 4.6),
        "confusions": (_confusions, 2 + 0.3 * confused),
    }[plot]
    return drawn(lambda axes: draw(report, axes), height)
