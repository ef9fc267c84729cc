"""The page and its verdicts, on stored results whose figures are then set by each test."""

from pathlib import Path

import pytest

from wfsl_ext import experiments
from wfsl_ext.experiments import plots
from wfsl_ext.experiments.claims import judge_by_dataset, judge_claims
from wfsl_ext.experiments.page import to_markdown
from wfsl_ext.experiments.publish import publish
from wfsl_ext.experiments.results import SweepPoint

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]


def results_on(*datasets):
    """A 1-shot network for each, with and without PCA, at 1 and 10 test shots."""
    (outcome,) = experiments.load_results(TESTS / "stored" / "results-v2.json").outcomes
    copies = [outcome.model_copy(update={"dataset": name}, deep=True) for name in datasets]
    return experiments.Results(outcomes=copies)


def verdict(claims, words):
    (found,) = (claim.verdict for claim in claims if words in claim.statement)
    return found


def column(page, name):
    rows = [line[2:-2].split(" | ") for line in page.splitlines() if line.startswith("| ")]
    header = next(row for row in rows if name in row)
    return [row[header.index(name)] for row in rows if len(row) == len(header)][2:]


def test_each_data_set_is_judged_alone():
    results = results_on("omniglot", "miniimagenet")
    for outcome, cell in results.cells():
        gain = 0.1 if outcome.dataset == "miniimagenet" else -0.1
        cell.accuracy = 0.5 + gain * (cell.model == "pca")
        cell.episode_interval = cell.accuracy - 0.01, cell.accuracy + 0.01
    found = {name: verdict(claims, "PCA") for name, claims in judge_by_dataset(results).items()}
    assert found == {"omniglot": "did not hold", "miniimagenet": "held"}
    assert "| PCA helps | held |" in to_markdown(results).split("claims on miniImageNet")[1]


@pytest.mark.parametrize("has_intervals", [True, False])
@pytest.mark.parametrize(
    ("at_60", "expected"),
    [
        ([0.55, 0.495, 0.5], "held"),
        ([0.55, 0.45, 0.5], "held in part"),
        ([0.55, 0.45, 0.45], "did not hold"),
        ([], "not tested"),
    ],
)
def test_the_choice_of_60_components(at_60, expected, has_intervals):
    results = results_on("miniimagenet")
    for _, cell in results.cells():
        cell.episode_interval = (0, 1) if has_intervals else (0.49, 0.51)
    results.outcomes[0].spectrum.sweep = [
        SweepPoint(
            components=count,
            shots=shots,
            accuracy=value,
            episode_interval=(value - 0.01, value + 0.01) if has_intervals else None,
        )
        for shots, chosen in enumerate(at_60, 1)
        for count, value in ((10, 0.3), (60, chosen), (100, 0.5))
    ]
    assert verdict(judge_claims(results), "60 components") == expected


def test_the_claims_cover_the_tight_bound_and_the_cdnv_bound():
    results = results_on("miniimagenet")
    for _, cell in results.cells():
        b = cell.bounds
        b.pairwise, b.bound, b.redrawn_accuracy, b.standard_error = 0.1, 0.3, 0.8, 0.01
        b.tight_bound, b.directional_cdnv = 0.81, None
    assert [claim.verdict for claim in judge_claims(results)[-4:]] == ["held"] * 4
    b.directional_cdnv, b.tight_bound = 0.5, 0.84
    claims = judge_claims(results)
    assert verdict(claims, "`bound` is tighter") == "held in part"
    assert verdict(claims, "tight bound is tighter") == "held"
    assert verdict(claims, "tight bound never") == "did not hold"


def test_the_new_columns_are_rounded_down():
    results = results_on("omniglot")
    for _, cell in results.cells():
        cell.new_class_floor, cell.bounds.tight_bound = 0.12349, 0.98769
        cell.bounds.directional_cdnv = 0.45678 if cell.test_shots == 10 else None
    page = to_markdown(results)
    assert column(page, "new-class floor") == ["12.34"] * 4
    assert column(page, "tight bound") == ["98.76"] * 4
    assert column(page, "directional CDNV") == ["n/a", "45.67"] * 2
    assert "not quite\nindependent" in page
    assert "alphabet" not in to_markdown(results_on("miniimagenet"))


def test_snells_figures_stand_beside_conv4_alone():
    results = results_on("omniglot", "cifar-fs")
    page = to_markdown(results)
    assert "| Snell et al. |  | (96.0) | (98.9) |" in page
    assert "| Snell et al. |  | (55.5) | (72.0) |" in page
    for outcome in results.outcomes:
        outcome.backbone = "resnet7"
    assert "| Snell et al. |" not in to_markdown(results)


@pytest.mark.parametrize(
    ("device", "seconds", "shown"),
    [
        ("cuda", 41.6, "| 42 s | Chip | 0.0.7 |"),
        ("cuda", 0.2, "| under 1 s | Chip | 0.0.7 |"),
        ("cpu", 90, "| 1.5 min | Chip, 2 threads | 0.0.7 |"),
    ],
)
def test_how_it_was_trained(device, seconds, shown):
    results = results_on("miniimagenet")
    run = results.outcomes[0].run
    run.seconds = seconds
    run.machine.update(device=device, hardware="Chip", threads=2, wfsl_ext="0.0.7")
    assert shown in to_markdown(results)


@pytest.mark.parametrize("more_ways", [0, 10])
def test_it_says_whether_the_models_saw_equally_many_pictures(more_ways):
    results = results_on("miniimagenet", "miniimagenet")
    protocol = results.outcomes[1].run.protocol
    protocol.recipe = protocol.recipe.model_copy(update={"ways": protocol.recipe.ways + more_ways})
    page = to_markdown(results)
    assert ("equally many pictures" in page) == (not more_ways)
    assert ("changes with its shots" in page) == bool(more_ways)


def test_only_a_floor_from_repeated_pictures_gets_the_footnote():
    results = results_on("miniimagenet")
    assert "‡" not in to_markdown(results)
    results.outcomes[0].cells[1].has_repeats = True
    page = to_markdown(results)
    marks = [floor.endswith("‡") for floor in column(page, "new-class floor")]
    assert (marks, "\n‡ Some test pictures" in page) == ([False, True, False, False], True)


@pytest.mark.parametrize(
    ("classes", "standard", "words"),
    [
        (123, False, "a subset of 123 classes at 16 pixels, and cannot be compared"),
        (608, False, "a variant with 608 classes at 16 pixels, and cannot be compared"),
        (None, False, "not of the published size, and cannot be compared"),
        (608, True, "cannot be compared"),
    ],
)
def test_other_data_is_named_wherever_its_figures_stand(
    classes, standard, words, tmp_path, monkeypatch
):
    results, notes = results_on("miniimagenet", "tieredimagenet"), []
    results.outcomes[0].standard = True
    results.outcomes[1].classes, results.outcomes[1].standard = classes, standard
    monkeypatch.setattr(plots.Figure, "savefig", lambda f, *_, **__: notes.append(str(f.texts)))
    publish(results, tmp_path)
    page, table, stored = (
        (tmp_path / f"results.{suffix}").read_text("utf-8") for suffix in ("md", "csv", "json")
    )
    rows = [row for row in table.splitlines() if row.startswith("tiered")]
    sections = [s for s in page.split("\n#")[1:] if "tieredImageNet" in s and "| ---" in s]
    assert (len(rows), len(sections), len(notes), "†" in notes[0]) == (4, 5, 3, False)
    assert {words in text for text in (stored, *rows, *sections, *notes[1:])} == {not standard}
    assert ("†" in page) == (not standard)


@pytest.mark.parametrize(("gain", "expected"), [(0.1, "held"), (-0.1, "did not hold")])
def test_the_backbones_are_compared_within_a_data_set(gain, expected):
    results = results_on("miniimagenet", "miniimagenet", "omniglot")
    assert verdict(judge_claims(results), "ResNet") == "not tested"
    results.outcomes[1].backbone = "resnet7"
    for outcome, accuracy in zip(results.outcomes, (0.5, 0.5 + gain, 0.5 + 2 * gain), strict=True):
        for cell in outcome.cells:
            cell.accuracy, cell.episode_interval = accuracy, (accuracy - 0.01, accuracy + 0.01)
    assert verdict(judge_claims(results), "ResNet") == expected


def test_the_published_results_open_and_are_written_again(tmp_path):
    results = experiments.load_results(TESTS.parent / "docs" / "results")
    publish(results, tmp_path)
    assert experiments.load_results(tmp_path) == results


@pytest.mark.parametrize(("gain", "expected"), [(0.1, "held"), (-0.1, "depends on the data set")])
def test_data_sets_that_disagree_are_not_outvoted(gain, expected):
    results = results_on("omniglot", "miniimagenet", "cifar-fs")
    for outcome, cell in results.cells():
        change = gain if outcome.dataset == "omniglot" else 0.1
        cell.accuracy = 0.5 + change * (cell.model == "pca")
        cell.episode_interval = (cell.accuracy - 0.01, cell.accuracy + 0.01)
    overall = to_markdown(results).partition("###")[0]
    assert f"| PCA helps | {expected} |" in overall
