"""The results as a Markdown page, with the paper's figures beside ours."""

import math
from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean

from wfsl_ext.analysis.baselines import CDNV_LEAST_SHOTS
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.data.images.catalog import KINDS
from wfsl_ext.experiments.bounds import REDRAWS
from wfsl_ext.experiments.captions import footnotes, marked_name, model_name, network_name
from wfsl_ext.experiments.claims import Claim, judge_by_dataset, judge_claims
from wfsl_ext.experiments.published import MEAN, SNELL, TABLES, Row, Table
from wfsl_ext.experiments.results import Cell, Formula, Outcome, Results, Spectrum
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


def _table(rows: Iterable[Mapping[str, object]]) -> str:
    """Each row maps the headings to its entries."""
    rows = list(rows)
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _accuracy(outcome: Outcome | None, pca: bool, shots: int) -> str:
    cells = [outcome and outcome.cell(pca, k) for k in (range(1, 6) if shots == MEAN else [shots])]
    if outcome is None or not all(cells):
        return _NOT_RUN
    mark = "" if outcome.standard else "†"
    return f"{100 * fmean(cell.accuracy for cell in cells if cell):.2f}{mark}"


def _accuracy_rows(table: Table, outcomes: list[Outcome]) -> Iterator[dict[str, str]]:
    columns = {k: "mean of 1 to 5" if k == MEAN else f"{k}-shot" for k in table.test_shots}
    for pca, training_shots, printed in table.rows:
        outcome = next((o for o in outcomes if o.training_shots == training_shots), None)
        figures = {column: _accuracy(outcome, pca, k) for k, column in columns.items()}
        for column, figure in zip(figures, printed, strict=False):
            figures[column] += f" ({figure:.2f})"
        yield {"model": model_name(pca, training_shots), "training shots": training_shots} | figures
    if snell := SNELL.get(table.network):
        figures = {
            column: f"({snell[k]:.1f})" if k in snell else "" for k, column in columns.items()
        }
        yield {"model": "Snell et al.", "training shots": ""} | figures


def _published(results: Results) -> Iterator[str]:
    groups = results.groups()
    absent = [table for table in TABLES if table.network not in groups]
    if names := [f"{table.name} ({network_name(*table.network)})" for table in absent]:
        yield f"These tables were {_NOT_RUN}: {'; '.join(names)}."
    tables = [table for table in TABLES if table not in absent]
    for network, outcomes in groups.items():
        if network in SNELL and all(table.network != network for table in TABLES):
            models = (Row(cell.key.pca, o.training_shots) for o in outcomes for cell in o.cells)
            rows = tuple(sorted(dict.fromkeys(models), key=lambda row: row.pca))
            tables.append(Table("Beside Snell et al.", network, tuple(SNELL[network]), rows))
    for table in tables:
        outcomes = groups[table.network]
        yield f"### {table.name}: {marked_name(outcomes[0])}"
        yield from footnotes(outcomes)
        if table not in TABLES:
            yield _NOT_IN_THE_PAPER
        yield _table(_accuracy_rows(table, outcomes))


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


def _claim_row(claim: Claim) -> dict[str, object]:
    return {"claim": claim.statement, "verdict": claim.verdict, "evidence": claim.evidence}


def _claims(results: Results) -> Iterator[str]:
    yield _table(map(_claim_row, judge_claims(results)))
    yield from (_CLAIMS, *_training_pictures(results))
    if len(by_dataset := judge_by_dataset(results)) > 1:
        for name, claims in by_dataset.items():
            notes = footnotes(outcome for outcome in results.outcomes if outcome.dataset == name)
            yield f"### The paper's claims on {KINDS[name].title}{'†' * bool(notes)}"
            yield from (*notes, _table(map(_claim_row, claims)))


def _span(interval: Interval | None) -> str:
    if interval is None:
        return "none"
    return f"{math.floor(1e4 * interval[0]) / 100:.2f}-{math.ceil(1e4 * interval[1]) / 100:.2f}"


def _shares(formula: Formula) -> str:
    return f"{100 * formula.probability:.1f} / {100 * formula.at_least_eq2:.1f}"


def _floor(value: float | None) -> str:
    return _NOT_MEASURED if value is None else f"{math.floor(1e4 * value) / 100:.2f}"


def _cell_row(outcome: Outcome, cell: Cell) -> dict[str, object]:
    bounds, shots = cell.bounds, outcome.training_shots
    has_too_few_shots = bounds.directional_cdnv is None and cell.is_complete
    return {
        "model, training shots": f"{model_name(cell.key.pca, shots)} {shots}",
        "test shots": cell.test_shots,
        "accuracy": _accuracy(outcome, *cell.key),
        "episode interval": _span(cell.episode_interval),
        "class interval": _span(cell.class_interval),
        "new-class floor": _floor(cell.new_class_floor) + "‡" * cell.has_repeats,
        "redrawn": f"{100 * bounds.redrawn_accuracy:.2f}",
        "tight bound": _floor(bounds.tight_bound),
        "`bound`": _floor(bounds.bound),
        "pairwise": _floor(bounds.pairwise),
        "directional CDNV": "n/a" if has_too_few_shots else _floor(bounds.directional_cdnv),
        "VC": "vacuous" if bounds.vc_gap is None else f"±{100 * bounds.vc_gap:.1f}",
        "Eq. 26, measured": _shares(bounds.eq26_measured),
        "Eq. 26, paper's constants": _shares(bounds.eq26_paper),
    }


def _cells(dataset: str, backbone: str, outcomes: list[Outcome]) -> list[str]:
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
        _table(_cell_row(o, cell) for o in outcomes for cell in o.cells),
        *([_REPEATS] if has_repeats else []),
    ]


def _dimension_row(outcome: Outcome, spectrum: Spectrum) -> dict[str, object]:
    one_shot = [point for point in spectrum.sweep if point.shots == 1]
    return {
        "network": marked_name(outcome),
        "training shots": outcome.training_shots,
        "width": len(spectrum.eigenvalues),
        "intrinsic": spectrum.intrinsic_dimension,
        "90% of variance": spectrum.components_for_90_percent,
        "best in sweep": max(one_shot, key=lambda point: point.accuracy).components,
    }


def _dimensions(results: Results) -> list[str]:
    if not (rows := [_dimension_row(o, o.spectrum) for o in results.outcomes if o.spectrum]):
        return []
    return [
        "## Dimension",
        "The intrinsic dimension counts the eigenvalues of the training split's covariance that\n"
        "are above 5% of the largest. The sweep scores each number of components on the\n"
        "validation classes, and the last column is its best at 1 shot.",
        "![Eigenvalues, and accuracy against components](spectrum.png)",
        _table(rows),
        *footnotes(outcome for outcome in results.outcomes if outcome.spectrum),
    ]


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


def _run_row(outcome: Outcome) -> dict[str, object]:
    run, recipe = outcome.run, outcome.run.protocol.recipe
    episodes = f"{recipe.episodes:,} of {recipe.ways} x {recipe.pictures_per_class}"
    return {
        "network": marked_name(outcome),
        "training shots": outcome.training_shots,
        "budget": _budget(outcome),
        "episodes of ways x pictures": episodes,
        "episode kept": f"{run.best.episodes:,}",
        "training time": _duration(run.seconds),
        "trained on": hardware.in_words(run.machine),
        "wfsl_ext": run.machine["wfsl_ext"],
        "torch": run.machine["torch"],
    }


def _provenance(results: Results) -> list[str]:
    commands = dict.fromkeys(outcome.command for outcome in results.outcomes if outcome.command)
    return [
        "## How it was run",
        *(["\n".join(["```sh", *commands, "```"])] if commands else []),
        _table(map(_run_row, results.outcomes)),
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
        "## Which claims held",
        *_claims(results),
        "## The paper's tables",
        _TABLES,
        *_published(results),
        "## Every cell, with its bounds",
        _CELLS,
        *([_OLD_CELLS] if any(not cell.is_complete for _, cell in results.cells()) else []),
        *(part for network, outcomes in groups.items() for part in _cells(*network, outcomes)),
        *_dimensions(results),
        *_provenance(results),
    ]
    return "\n\n".join(parts) + "\n"
