"""The plots of the results, as PNG files."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from wfsl_ext.experiments.results import Outcome, model_name, network_name


def _png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100, metadata={"Software": None})
    return file.getvalue()


def shots_plot(outcomes: list[Outcome]) -> bytes:
    """For the models of one data set and backbone."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    accuracy, bounds = figure.subplots(1, 2)
    series = [
        (f"{model_name(pca, outcome.training_shots)} {outcome.training_shots}", cells)
        for pca in (False, True)
        for outcome in outcomes
        if (cells := [cell for cell in outcome.cells if (cell.model == "pca") == pca])
    ]
    for number, (label, cells) in enumerate(series):
        shots, color = [cell.test_shots for cell in cells], f"C{number}"
        accuracy.plot(shots, [c.accuracy for c in cells], ".-", color=color, label=label)
        bounds.plot(shots, [c.bounds.redrawn_accuracy for c in cells], ":", color=color)
        bounds.plot(shots, [c.bounds.bound for c in cells], ".-", color=color)
        bounds.plot(shots, [c.bounds.pairwise for c in cells], "--", color=color)
    for style, label in ((":", "redrawn accuracy"), (".-", "bound"), ("--", "pairwise bound")):
        bounds.plot([], [], style, color="black", label=label)
    bounds.set_ylim(-0.02, 1.02)
    for axes, title in ((accuracy, "Accuracy"), (bounds, "Bounds")):
        axes.set(title=title, xlabel="test shots")
        axes.set_xticks(sorted({cell.test_shots for _, cells in series for cell in cells}))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    accuracy.legend(title="model, training shots", frameon=False)
    figure.legend(*bounds.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(network_name(outcomes[0].dataset, outcomes[0].backbone))
    return _png(figure)


def spectrum_plot(outcomes: list[Outcome]) -> bytes:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    values, sweep = figure.subplots(1, 2)
    for outcome in outcomes:
        if not (spectrum := outcome.spectrum):
            continue
        label = f"{network_name(outcome.dataset, outcome.backbone)}, {outcome.training_shots}"
        shares = [value / spectrum.eigenvalues[0] for value in spectrum.eigenvalues if value > 0]
        (line,) = values.plot(range(1, len(shares) + 1), shares, label=label)
        points = [point for point in spectrum.sweep if point.shots == 1]
        changes = [100 * (point.accuracy - points[-1].accuracy) for point in points]
        sweep.plot([point.components for point in points], changes, ".-", color=line.get_color())
    values.set(title="Eigenvalues, as shares of the largest", xlabel="component")
    values.set(xscale="log", yscale="log", ylim=(1e-4, 1.5))
    sweep.set(title="1-shot validation accuracy, against no PCA", xlabel="components kept")
    sweep.set(xscale="log", ylabel="points")
    sweep.set_yscale("symlog", linthresh=1)
    for axis in (values.xaxis, sweep.xaxis, sweep.yaxis):
        axis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right center", title="network, training shots", frameon=False)
    return _png(figure)
