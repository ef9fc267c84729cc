"""The results as a Markdown page, with the paper's figures beside ours."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from wfsl_ext.analysis.baselines import CDNV_LEAST_SHOTS
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.data.images.catalog import KINDS
from wfsl_ext.experiments.bounds import REDRAWS
from wfsl_ext.experiments.claims import judge_by_dataset, judge_claims
from wfsl_ext.experiments.published import MEAN, SNELL, TABLES, Row, Table
from wfsl_ext.experiments.results import (
    Cell,
    Formula,
    Outcome,
    Results,
    footnotes,
    is_from_version_1,
    marked_name,
    model_name,
    network_name,
)
from wfsl_ext.protonet import hardware

_NOT_RUN, _NOT_MEASURED = "not run", "not measured"

_CLAIMS = """\
Two accuracies are level when they differ by less than their episode intervals allow. Each network
was trained once, so the variation between training seeds is not covered. The redrawn accuracy is
itself measured, so an exact tight bound is a little over it about half the time. The paper's
text does not rank the backbones, so that claim is our reading of its Table 1."""

_SAME_PICTURES = """\
On {}, the models of one backbone train on equally many pictures, so more training shots leave
fewer queries."""

_OTHER_PICTURES = """\
On {}, the size of a training episode changes with its shots, as
[How it was run](#how-it-was-run) shows, so the models differ in more than their shots."""

_TABLES = """\
Accuracy in percent by test shots, with the paper's figure in brackets. The paper heads its tables
as errors, though they hold accuracies, and its Tables 1(b) and 2 disagree with each other. It does
not label Table 1's test shots: those of (b) follow from Table 2, and the others are our reading.
A row for Snell et al. (2017) gives the published accuracy of their Conv4 ProtoNet."""

_NOT_IN_THE_PAPER = """\
The paper has no such table. The figures in brackets are those that later papers report for the
method of Snell et al."""

_CELLS = f"""\
All figures are percentages, and both intervals are 95% ones.

- **The new-class floor** is a lower bound, at 95% confidence, on the accuracy for classes never
  seen. It takes the test classes and their pictures to be independent draws, and few classes prove
  little.
- **Redrawn** is the accuracy of held-out queries when the shots are drawn {REDRAWS} times, with
  replacement, from the other points of each class. The tight bound, `bound` and the pairwise
  baseline are lower bounds on what it measures.
- **Directional CDNV** is the bound of Luthra, Salunkhe and Galanti (2026), which needs
  {CDNV_LEAST_SHOTS} shots and is "n/a" with fewer. Its queries are the class's points themselves,
  so it is not a bound for the held-out ones.
- **The Eq. 26 columns** give the share of queries for which it was a probability, and then the
  share for which it was at least Eq. 2."""

_OLD_CELLS = f"""\
A cell that reads "{_NOT_MEASURED}" was made by an earlier release, which lacked those figures."""

_ALPHABETS = """\
The new-class floor uses one rotation of each character. Characters of one alphabet are not quite
independent, so it may be somewhat too high for new alphabets."""

_SUPERCLASSES = """\
The test classes come from a few superclasses. They are not quite independent, so the new-class
floor may be somewhat too high for new superclasses."""

_DEPENDENCE = {"omniglot": _ALPHABETS, "cifar-fs": _SUPERCLASSES, "tieredimagenet": _SUPERCLASSES}

_REPEATS = """\
‡ Some test pictures have equal embeddings. If they are copies, this floor may be too high."""


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _accuracy(outcome: Outcome | None, pca: bool, shots: int) -> str:
    cells = [outcome and outcome.cell(pca, k) for k in (range(1, 6) if shots == MEAN else [shots])]
    if outcome is None or not all(cells):
        return _NOT_RUN
    mark = "" if outcome.standard else "†"
    return f"{100 * fmean(cell.accuracy for cell in cells if cell):.2f}{mark}"


def _accuracy_table(
    network: tuple[str, str], test_shots: Sequence[int], rows: Iterable[list[str]]
) -> str:
    lines = list(rows)
    if snell := SNELL.get(network):
        figures = [f"({snell[k]:.1f})" if k in snell else "" for k in test_shots]
        lines.append(["Snell et al.", "", *figures])
    columns = ["mean of 1 to 5" if k == MEAN else f"{k}-shot" for k in test_shots]
    return _table(["model", "training shots", *columns], lines)


def _beside_paper(table: Table, outcomes: list[Outcome]) -> list[str]:
    def line(row: Row) -> list[str]:
        outcome = next((o for o in outcomes if o.training_shots == row.training_shots), None)
        pairs = zip(table.test_shots, row.printed, strict=True)
        figures = [f"{_accuracy(outcome, row.pca, k)} ({printed:.2f})" for k, printed in pairs]
        return [model_name(row.pca, row.training_shots), row.training_shots, *figures]

    network = table.dataset, table.backbone
    return [
        f"### {table.name}: {marked_name(outcomes[0])}",
        *footnotes(outcomes),
        _accuracy_table(network, table.test_shots, map(line, table.rows)),
    ]


def _beside_snell(network: tuple[str, str], outcomes: list[Outcome]) -> list[str]:
    shots = list(SNELL[network])
    rows = (
        [
            model_name(pca, o.training_shots),
            o.training_shots,
            *(_accuracy(o, pca, k) for k in shots),
        ]
        for pca in (False, True)
        for o in outcomes
        if any((cell.model == "pca") == pca for cell in o.cells)
    )
    heading = f"### Beside Snell et al.: {marked_name(outcomes[0])}"
    return [heading, *footnotes(outcomes), _NOT_IN_THE_PAPER, _accuracy_table(network, shots, rows)]


def _published(results: Results) -> list[str]:
    groups, tables, absent = results.groups(), [], []
    for table in TABLES:
        if outcomes := groups.get((table.dataset, table.backbone)):
            tables += _beside_paper(table, outcomes)
        else:
            absent.append(f"{table.name} ({network_name(table.dataset, table.backbone)})")
    in_the_paper = {(table.dataset, table.backbone) for table in TABLES}
    for network, outcomes in groups.items():
        if network in SNELL and network not in in_the_paper:
            tables += _beside_snell(network, outcomes)
    not_run = [f"These tables were {_NOT_RUN}: {'; '.join(absent)}."] if absent else []
    return ["## The paper's tables", _TABLES, *not_run, *tables]


def _training_pictures(results: Results) -> list[str]:
    """What else differs between the models whose training shots are compared."""
    is_same: dict[str, bool] = {}
    for (dataset, _), outcomes in results.groups().items():
        if len(outcomes) > 1:
            recipes = (outcome.run.protocol.recipe for outcome in outcomes)
            sizes = {(recipe.ways, recipe.pictures_per_class) for recipe in recipes}
            is_same[dataset] = is_same.get(dataset, True) and len(sizes) == 1
    return [
        sentence.format(" and ".join(names))
        for same, sentence in ((True, _SAME_PICTURES), (False, _OTHER_PICTURES))
        if (names := [KINDS[name].title for name in is_same if is_same[name] == same])
    ]


def _claims(results: Results) -> list[str]:
    header, by_dataset = ("claim", "verdict", "evidence"), judge_by_dataset(results)
    verdicts = {claim[:2] for claims in by_dataset.values() for claim in claims}
    overall = (
        claim._replace(verdict="depends on the data set")
        if {(claim.statement, "held"), (claim.statement, "did not hold")} <= verdicts
        else claim
        for claim in judge_claims(results)
    )
    parts = ["## Which claims held", _table(header, overall), _CLAIMS]
    parts += _training_pictures(results)
    if len(by_dataset) > 1:
        for name, claims in by_dataset.items():
            notes = footnotes(outcome for outcome in results.outcomes if outcome.dataset == name)
            heading = f"### The paper's claims on {KINDS[name].title}{'†' * bool(notes)}"
            parts += [heading, *notes, _table(header, claims)]
    return parts


def _span(interval: Interval | None) -> str:
    if interval is None:
        return "none"
    return f"{math.floor(1e4 * interval[0]) / 100:.2f}-{math.ceil(1e4 * interval[1]) / 100:.2f}"


def _shares(formula: Formula) -> str:
    return f"{100 * formula.probability:.1f} / {100 * formula.at_least_eq2:.1f}"


def _floor(value: float | None) -> str:
    return _NOT_MEASURED if value is None else f"{math.floor(1e4 * value) / 100:.2f}"


def _cell_line(outcome: Outcome, cell: Cell) -> list[object]:
    bounds, pca = cell.bounds, cell.model == "pca"
    has_too_few_shots = bounds.directional_cdnv is None and not is_from_version_1(cell)
    return [
        f"{model_name(pca, outcome.training_shots)} {outcome.training_shots}",
        cell.test_shots,
        _accuracy(outcome, pca, cell.test_shots),
        _span(cell.episode_interval),
        _span(cell.class_interval),
        _floor(cell.new_class_floor) + "‡" * cell.has_repeats,
        f"{100 * bounds.redrawn_accuracy:.2f}",
        *map(_floor, (bounds.tight_bound, bounds.bound, bounds.pairwise)),
        "n/a" if has_too_few_shots else _floor(bounds.directional_cdnv),
        "vacuous" if bounds.vc_gap is None else f"±{100 * bounds.vc_gap:.1f}",
        _shares(bounds.eq26_measured),
        _shares(bounds.eq26_paper),
    ]


def _cells(dataset: str, backbone: str, outcomes: list[Outcome]) -> list[str]:
    header = (
        *("model, training shots", "test shots", "accuracy", "episode interval", "class interval"),
        *("new-class floor", "redrawn", "tight bound", "`bound`", "pairwise", "directional CDNV"),
        *("VC", "Eq. 26, measured", "Eq. 26, paper's constants"),
    )
    first = outcomes[0].cells[0]
    has_repeats = any(cell.has_repeats for outcome in outcomes for cell in outcome.cells)
    return [
        f"### {marked_name(outcomes[0])}",
        *footnotes(outcomes),
        f"{first.ways}-way. Accuracy is over {first.episodes:,} episodes. The bounds are over "
        f"{first.bounds.tasks:,} tasks, with {first.bounds.held_out} held-out queries and "
        f"{first.bounds.points} points per class.",
        *([_DEPENDENCE[dataset]] if dataset in _DEPENDENCE else []),
        f"![Accuracy and bounds against test shots](shots-{dataset}-{backbone}.png)",
        _table(header, (_cell_line(o, cell) for o in outcomes for cell in o.cells)),
        *([_REPEATS] if has_repeats else []),
    ]


def _dimensions(results: Results) -> list[str]:
    rows = []
    for outcome in results.outcomes:
        if spectrum := outcome.spectrum:
            one_shot = [point for point in spectrum.sweep if point.shots == 1]
            rows.append(
                [
                    marked_name(outcome),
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
        *footnotes(outcome for outcome in results.outcomes if outcome.spectrum),
    ]
    return parts if rows else []


def _duration(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    return f"{seconds:.0f} s" if seconds < 59.5 else f"{seconds / 60:.1f} min"


def _budget(outcome: Outcome) -> str:
    recipe, notes = outcome.run.protocol.recipe, [outcome.budget]
    if outcome.budget == "quick" and not KINDS[outcome.dataset].strokes and not recipe.sharpness:
        notes.append("untuned")
    if recipe.precision != "float32":
        notes.append(recipe.precision)
    return ", ".join(notes)


def _run_line(outcome: Outcome) -> list[object]:
    run, recipe = outcome.run, outcome.run.protocol.recipe
    return [
        marked_name(outcome),
        outcome.training_shots,
        _budget(outcome),
        f"{recipe.episodes:,} of {recipe.ways} x {recipe.pictures_per_class}",
        f"{run.best.episodes:,}",
        _duration(run.seconds),
        hardware.in_words(run.machine),
        run.machine["wfsl_ext"],
        run.machine["torch"],
    ]


def _provenance(results: Results) -> list[str]:
    header = (
        *("network", "training shots", "budget", "episodes of ways x pictures", "episode kept"),
        *("training time", "trained on", "wfsl_ext", "torch"),
    )
    commands = dict.fromkeys(outcome.command for outcome in results.outcomes if outcome.command)
    return [
        "## How it was run",
        *(["\n".join(["```sh", *commands, "```"])] if commands else []),
        _table(header, map(_run_line, results.outcomes)),
        *footnotes(results.outcomes),
        "The time is by the wall clock, with any validation and any wait for a shared core. The\n"
        "last two columns give the releases that trained the weights.\n"
        "[results.json](results.json) has each whole protocol, and [results.csv](results.csv) has\n"
        "every cell.",
    ]


def to_markdown(results: Results) -> str:
    groups = results.groups()
    parts = [
        "# Results of the paper's experiments",
        *footnotes(results.outcomes),
        *_claims(results),
        *_published(results),
        "## Every cell, with its bounds",
        _CELLS,
        *([_OLD_CELLS] if any(is_from_version_1(cell) for _, cell in results.cells()) else []),
        *(part for network, outcomes in groups.items() for part in _cells(*network, outcomes)),
        *_dimensions(results),
        *_provenance(results),
    ]
    return "\n\n".join(parts) + "\n"
