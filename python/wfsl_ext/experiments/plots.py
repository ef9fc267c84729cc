"""The plots of the results, as PNG files."""

import io
from operator import attrgetter

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from wfsl_ext.experiments.captions import footnotes, marked_name, model_name
from wfsl_ext.experiments.results import Outcome

# Each panel's lines: a field of the cell, its style, and its name.
_PANELS = {
    "Accuracy": [("accuracy", ".-", "accuracy")],
    "New-class floor": [("new_class_floor", ".-", "new-class floor")],
    "Our bounds": [
        ("bounds.redrawn_accuracy", ":", "redrawn accuracy"),
        ("bounds.tight_bound", ".-", "tight bound"),
        ("bounds.bound", ".--", "bound"),
    ],
    "Earlier bounds": [
        ("bounds.pairwise", ".--", "pairwise"),
        ("bounds.directional_cdnv", "x-", "directional CDNV"),
    ],
}


def _png(figure: Figure, outcomes: list[Outcome]) -> bytes:
    if notes := footnotes(outcomes):
        figure.supxlabel("\n".join(notes), fontsize="medium")
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100, metadata={"Software": None})
    return file.getvalue()


def shots_plot(outcomes: list[Outcome]) -> bytes:
    """For the models of one data set and backbone."""
    figure = Figure(figsize=(11, 7.6), layout="constrained")
    series = [
        (f"{model_name(pca, outcome.training_shots)} {outcome.training_shots}", cells)
        for pca in (False, True)
        for outcome in outcomes
        if (cells := [cell for cell in outcome.cells if cell.key.pca == pca])
    ]
    for axes, (title, lines) in zip(figure.subplots(2, 2).flat, _PANELS.items(), strict=True):
        keys = {}
        for field, style, name in lines:
            read = attrgetter(field)
            for number, (_, cells) in enumerate(series):
                if found := {c.test_shots: read(c) for c in cells if read(c) is not None}:
                    axes.plot(list(found), list(found.values()), style, color=f"C{number}")
                    (keys[name],) = axes.plot([], [], style, color="black")
        if not keys:
            axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)
            axes.set_ylim(0, 1)
        elif len(lines) > 1:
            axes.legend(keys.values(), keys.keys(), frameon=False)
            axes.set_ylim(-0.02, 1.02)
        axes.set(title=title, xlabel="test shots")
        axes.set_xticks(sorted({cell.test_shots for _, cells in series for cell in cells}))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    models = [Line2D([], [], color=f"C{n}", label=label) for n, (label, _) in enumerate(series)]
    figure.legend(
        handles=models, title="model, training shots", loc="outside right center", frameon=False
    )
    figure.suptitle(marked_name(outcomes[0]))
    return _png(figure, outcomes)


def spectrum_plot(outcomes: list[Outcome]) -> bytes:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    values, sweep = figure.subplots(1, 2)
    for outcome in outcomes:
        if not (spectrum := outcome.spectrum):
            continue
        label = f"{marked_name(outcome)}, {outcome.training_shots}"
        shares = [value / spectrum.eigenvalues[0] for value in spectrum.eigenvalues if value > 0]
        style = "-" if len(values.lines) < 10 else "--"  # The colours repeat after ten.
        values.plot(range(1, len(shares) + 1), shares, style, label=label)
        points = [point for point in spectrum.sweep if point.shots == 1]
        changes = [100 * (point.accuracy - points[-1].accuracy) for point in points]
        sweep.plot([point.components for point in points], changes, f".{style}")
    values.set(title="Eigenvalues, as shares of the largest", xlabel="component")
    values.set(xscale="log", yscale="log", ylim=(1e-4, 1.5))
    sweep.set(title="1-shot validation accuracy, against no PCA", xlabel="components kept")
    sweep.set(xscale="log", ylabel="points")
    sweep.set_yscale("symlog", linthresh=1)
    for axis in (values.xaxis, sweep.xaxis, sweep.yaxis):
        axis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right center", title="network, training shots", frameon=False)
    return _png(figure, [outcome for outcome in outcomes if outcome.spectrum])
