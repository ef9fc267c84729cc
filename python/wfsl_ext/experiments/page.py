"""The results as a Markdown page, with the paper's figures beside ours."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.experiments.bounds import REDRAWS
from wfsl_ext.experiments.claims import judge_claims
from wfsl_ext.experiments.published import MEAN, TABLES, Row, Table
from wfsl_ext.experiments.results import Cell, Formula, Outcome, Results, model_name, network_name

_NOT_RUN = "not run"

_CLAIMS = """\
Two accuracies are level when they differ by less than their episode intervals allow. Each network
was trained once, so the variation between training seeds is not covered. At the `quick` budget
every model sees the same pictures, so more training shots leave fewer queries."""

_TABLES = """\
Accuracy in percent by test shots, with the paper's figure in brackets. The paper heads its tables
as errors, though they hold accuracies, and its Tables 1(b) and 2 disagree with each other. It does
not label Table 1's test shots: those of (b) follow from Table 2, and the others are our reading."""

_CELLS = f"""\
All figures are percentages, and both intervals are 95% ones. "Redrawn" is the accuracy of held-out
queries when the shots are drawn {REDRAWS} times, with replacement, from the other points of each
class. `bound` and the pairwise baseline are lower bounds on it. The Eq. 26 columns give the share
of queries for which it was a probability, and then the share for which it was at least Eq. 2."""

_UNUSUAL = "† The data is not of the published size, so this cannot be compared with the paper."


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _accuracy(outcome: Outcome | None, pca: bool, shots: int) -> str:
    cells = [outcome and outcome.cell(pca, k) for k in (range(1, 6) if shots == MEAN else [shots])]
    if outcome is None or not all(cells):
        return _NOT_RUN
    mark = "" if outcome.standard else "†"
    return f"{100 * fmean(cell.accuracy for cell in cells if cell):.2f}{mark}"


def _beside_paper(table: Table, outcomes: list[Outcome]) -> str:
    def line(row: Row) -> list[str]:
        outcome = next((o for o in outcomes if o.training_shots == row.training_shots), None)
        pairs = zip(table.test_shots, row.printed, strict=True)
        figures = [f"{_accuracy(outcome, row.pca, k)} ({printed:.2f})" for k, printed in pairs]
        return [model_name(row.pca, row.training_shots), row.training_shots, *figures]

    columns = ["mean of 1 to 5" if k == MEAN else f"{k}-shot" for k in table.test_shots]
    heading = f"### {table.name}: {network_name(table.dataset, table.backbone)}"
    return f"{heading}\n\n{_table(['model', 'training shots', *columns], map(line, table.rows))}"


def _span(interval: Interval | None) -> str:
    if interval is None:
        return "none"
    return f"{math.floor(1e4 * interval[0]) / 100:.2f}-{math.ceil(1e4 * interval[1]) / 100:.2f}"


def _shares(formula: Formula) -> str:
    return f"{100 * formula.probability:.1f} / {100 * formula.at_least_eq2:.1f}"


def _cell_line(outcome: Outcome, cell: Cell) -> list[object]:
    bounds, pca = cell.bounds, cell.model == "pca"
    return [
        f"{model_name(pca, outcome.training_shots)} {outcome.training_shots}",
        cell.test_shots,
        _accuracy(outcome, pca, cell.test_shots),
        _span(cell.episode_interval),
        _span(cell.class_interval),
        f"{100 * bounds.redrawn_accuracy:.2f}",
        *(f"{math.floor(1e4 * value) / 100:.2f}" for value in (bounds.bound, bounds.pairwise)),
        "vacuous" if bounds.vc_gap is None else f"±{100 * bounds.vc_gap:.1f}",
        _shares(bounds.eq26_measured),
        _shares(bounds.eq26_paper),
    ]


def _cells(dataset: str, backbone: str, outcomes: list[Outcome]) -> list[str]:
    header = (
        *("model, training shots", "test shots", "accuracy", "episode interval", "class interval"),
        *("redrawn", "`bound`", "pairwise", "VC", "Eq. 26, measured", "Eq. 26, paper's constants"),
    )
    first = outcomes[0].cells[0]
    return [
        f"### {network_name(dataset, backbone)}",
        f"{first.ways}-way. Accuracy is over {first.episodes:,} episodes. The bounds are over "
        f"{first.bounds.tasks:,} tasks, with {first.bounds.held_out} held-out queries and "
        f"{first.bounds.points} points per class.",
        f"![Accuracy and bounds against test shots](shots-{dataset}-{backbone}.png)",
        _table(header, (_cell_line(o, cell) for o in outcomes for cell in o.cells)),
    ]


def _dimensions(results: Results) -> list[str]:
    rows = []
    for outcome in results.outcomes:
        if spectrum := outcome.spectrum:
            one_shot = [point for point in spectrum.sweep if point.shots == 1]
            rows.append(
                [
                    network_name(outcome.dataset, outcome.backbone),
                    outcome.training_shots,
                    len(spectrum.eigenvalues),
                    spectrum.intrinsic_dimension,
                    spectrum.components_for_90_percent,
                    max(one_shot, key=lambda point: point.accuracy).components,
                ]
            )
    header = "network", "training shots", "width", "intrinsic", "90% of variance", "best in sweep"
    parts = [
        "## Dimension",
        "The intrinsic dimension counts the eigenvalues of the training split's covariance that\n"
        "are above 5% of the largest. The sweep scores each number of components on the\n"
        "validation classes, and the last column is its best at 1 shot.",
        "![Eigenvalues, and accuracy against components](spectrum.png)",
        _table(header, rows),
    ]
    return parts if rows else []


def _run_line(outcome: Outcome) -> list[object]:
    run, recipe = outcome.run, outcome.run.protocol.recipe
    threads = run.machine["threads"]
    return [
        network_name(outcome.dataset, outcome.backbone),
        outcome.training_shots,
        outcome.budget,
        f"{recipe.episodes:,} of {recipe.ways} x {recipe.pictures_per_class}",
        f"{run.best.episodes:,}",
        f"{run.seconds / 60:.1f}",
        f"{run.machine['hardware']}, {threads} thread{'s' * (threads > 1)}",
        run.machine["torch"],
    ]


def _provenance(results: Results) -> list[str]:
    header = (
        *("network", "training shots", "budget", "episodes of ways x pictures", "episode kept"),
        *("minutes", "hardware", "torch"),
    )
    commands = dict.fromkeys(outcome.command for outcome in results.outcomes if outcome.command)
    return [
        "## How it was run",
        *(["\n".join(["```sh", *commands, "```"])] if commands else []),
        _table(header, map(_run_line, results.outcomes)),
        "Minutes are wall-clock time, with validation. [results.json](results.json) has each\n"
        "whole protocol, and [results.csv](results.csv) has every cell.",
    ]


def to_markdown(results: Results) -> str:
    groups = results.groups()
    parts = [
        "# Results of the paper's experiments",
        *([] if all(outcome.standard for outcome in results.outcomes) else [_UNUSUAL]),
        "## Which claims held",
        _table(("claim", "verdict", "evidence"), judge_claims(results)),
        _CLAIMS,
        "## The paper's tables",
        _TABLES,
        *(_beside_paper(t, groups.get((t.dataset, t.backbone), [])) for t in TABLES),
        "## Every cell, with its bounds",
        _CELLS,
        *(part for network, outcomes in groups.items() for part in _cells(*network, outcomes)),
        *_dimensions(results),
        *_provenance(results),
    ]
    return "\n\n".join(parts) + "\n"
