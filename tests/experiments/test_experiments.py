"""`wfsl reproduce`: its cells, what it keeps, and what it writes."""

import csv
import itertools
import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import image_files as files
from wfsl_ext import experiments
from wfsl_ext.analysis.evaluation.intervals import class_interval, family_interval
from wfsl_ext.experiments import job
from wfsl_ext.experiments.bounds import measure_bounds, summarise_formula
from wfsl_ext.experiments.claims import judge_claims
from wfsl_ext.experiments.published import TABLES
from wfsl_ext.experiments.tasks import Tasks
from wfsl_ext.protonet.backbones import BACKBONES
from wfsl_ext.protonet.trainer import Trainer

pytestmark = pytest.mark.slow

SMALL = """
size = 16
backbones = ["conv4"]
training_shots = [1]
test_shots = [1, 5, 10]
components = 4
sweep = [2]
episodes = 50
bound_tasks = 2
[recipe]
episodes = 2
"""


@pytest.fixture
def reproduce(wfsl, tmp_path):
    (tmp_path / "grid.toml").write_text(SMALL)
    places = "--config", tmp_path / "grid.toml", "--data", tmp_path / "data"
    return lambda *options: wfsl("reproduce", *places, "--out", tmp_path / "out", *options)


@pytest.fixture
def mini(tmp_path):
    files.mini_ren(tmp_path / "data" / "mini-imagenet", files.pictures_of())


@pytest.mark.parametrize(("name", "write"), files.IMAGENET_LAYOUTS)
def test_each_imagenet_layout_runs_end_to_end(name, write, reproduce, tmp_path, no_plots):
    write(tmp_path / "data" / name, files.pictures_of())
    assert reproduce()[0] == 0
    (outcome,) = experiments.load_results(tmp_path / "out").outcomes
    assert (outcome.dataset, outcome.standard) == (name, False)
    assert "a subset of 7 classes at 16 pixels" in outcome.caveat
    assert [(c.model, c.test_shots, c.queries, c.width) for c in outcome.cells] == [
        ("protonet", 1, 6, 64),
        ("protonet", 5, 2, 64),
        ("pca", 1, 6, 4),
        ("pca", 5, 2, 4),
    ]
    assert outcome.cells[1].accuracy > 0.6


@pytest.mark.parametrize(
    "name",
    [
        "results.md",
        "spectrum.png",
        "cells/miniimagenet-conv4-1shot.json",
        "runs/miniimagenet-conv4-1shot/weights.safetensors",
        "runs/miniimagenet-conv4-1shot/run.json",
    ],
)
def test_a_file_that_appears_is_kept(name, reproduce, mini, tmp_path, monkeypatch, no_plots):
    path, run = tmp_path / "out" / name, Trainer.run
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run", lambda *a: (run(*a), files.put(path, b"mine")))
        for _ in range(2):
            assert reproduce()[0] == 2
            assert path.read_bytes() == b"mine"
    path.unlink()
    assert reproduce()[0] == 0


def test_the_published_size_of_picture_runs(tmp_path, mini, no_plots):
    config = experiments.Config(
        training_shots=[5], test_shots=[1], episodes=10, bound_tasks=1, recipe={"episodes": 1}
    )
    results = experiments.reproduce(config, tmp_path / "data", tmp_path / "out")
    assert [cell.width for _, cell in results.cells()] == [1600, 128]


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize(("each", "cause"), [(0, "no split 'val'"), (1, "for the sweep")])
def test_a_poor_validation_split_is_refused_before_training(
    each, cause, dry_run, reproduce, tmp_path
):
    pictures = files.pictures_of()
    if each:
        pictures["val"] = files.pictures_of(each)["val"]
    else:
        del pictures["val"]
    files.split_folders(tmp_path / "data", pictures)
    status, _, message = reproduce("--dataset", "folder", "--validate-every", 0, *dry_run)
    assert (status, cause in message, (tmp_path / "out" / "runs").exists()) == (2, True, False)


def test_what_is_written(reproduce, mini, tmp_path):
    status, _, notes = reproduce("--shots", 1, "--shots", 5, "--shots", "1-5")
    assert status == 0
    assert "found no tieredImageNet" in notes
    assert "not run at 10 shots" in notes
    out = tmp_path / "out"
    results = experiments.load_results(out)
    with (out / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 10
    for row, (outcome, cell) in zip(rows, results.cells(), strict=True):
        assert (row["model"], row["training_shots"]) == (cell.model, outcome.training_shots)
        expected = {
            "accuracy": cell.accuracy,
            "episode_interval_low": cell.episode_interval[0],
            "bound": cell.bounds.bound,
            "tight_bound": cell.bounds.tight_bound,
            "new_class_floor": cell.new_class_floor,
        }
        assert {key: float(row[key]) for key in expected} == pytest.approx(expected, rel=1e-5)
        assert row["directional_cdnv"] == ""

    page, mixed = (out / "results.md").read_text("utf-8"), results.outcomes[2]
    ours = [f"{100 * cell.accuracy:.2f}†" for cell in mixed.cells]
    assert f"| Mixed-shot | 1-5 | {ours[0]} (49.36) | {ours[1]} (68.96) | not run (72.89) |" in page
    assert "| Snell et al. |  | (49.4) | (68.2) |  |" in page
    assert "; Table 1(e) (tieredImageNet, Conv4); " in page
    assert "42.37" not in page
    for name in ("shots-miniimagenet-conv4.png", "spectrum.png"):
        assert f"({name})" in page
        assert np.asarray(Image.open(out / name)).std() > 10


def test_finished_cells_are_kept_and_skipped(reproduce, mini, tmp_path, monkeypatch, no_plots):
    measured, measure = [], job.measure_cell

    def counting(*arguments):
        measured.append(arguments[2:4])
        if len(measured) == 3:
            raise KeyboardInterrupt
        return measure(*arguments)

    monkeypatch.setattr(job, "measure_cell", counting)
    assert reproduce()[0] == 130
    assert reproduce()[0] == 0
    assert measured == [("protonet", 1), ("protonet", 5), ("pca", 1), ("pca", 1), ("pca", 5)]

    results = tmp_path / "out" / "results.json"
    before = results.read_bytes()
    monkeypatch.setattr(job, "train", None)
    assert "1 of 1 networks are already done" in reproduce()[2]
    assert results.read_bytes() == before


def test_other_settings_overwrite_nothing_unasked(reproduce, mini, tmp_path, no_plots):
    reproduce()
    status, _, err = reproduce("--episodes", 3)
    assert status == 2
    assert "recipe.episodes 2, not 3" in err
    assert reproduce("--episodes", 3, "--overwrite")[0] == 0
    assert experiments.load_results(tmp_path / "out").outcomes[0].run.best.episodes == 3

    (tmp_path / "out" / "cells").rename(tmp_path / "moved")
    assert "holds results without" in reproduce("--episodes", 3)[2]


def test_cells_are_neither_lost_nor_mixed(reproduce, mini, tmp_path, no_plots):
    reproduce()
    (cells,) = (tmp_path / "out" / "cells").iterdir()
    before = cells.read_bytes()
    assert "seed 0, not 5" in reproduce("--shots", 2, "--seed", 5, "--overwrite")[2]
    assert "needs 10 pictures" in reproduce("--shots", 2, "--shots", 9)[2]
    shutil.rmtree(tmp_path / "out" / "runs")
    for stray in ("backup.json", f"._{cells.name}"):
        cells.with_name(stray).write_bytes(before)
    assert "4 cells" in reproduce()[1]
    (tmp_path / "grid.toml").write_text(SMALL.replace("[1, 5, 10]", "[2]"))
    assert "are gone" in reproduce()[2]
    assert cells.read_bytes() == before
    assert not (tmp_path / "out" / "runs").exists()

    cells.write_bytes(before[:50])
    files.put(tmp_path / "out" / "runs" / cells.stem / "checkpoint.safetensors", b"cut")
    assert "damaged" in reproduce()[2]
    assert "2 cells" in reproduce("--overwrite")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bakbones = []", "grid.toml: there is no setting 'bakbones'"),
        ("[recipe]\nways = 1", "ways: input should be greater than or equal to 2"),
        ("budget = 'long'", "budget: input should be 'quick' or 'paper'"),
        ("training_shots = ['0-5']", "a range such as 1-5"),
        ("backbones = ['vgg']", "there is no backbone 'vgg'; choose from conv4, resnet7"),
        ("size = ", "grid.toml: Invalid value"),
        ("datasets = ['omniglot']", "Omniglot; it should hold"),
        ("[data]\nomniglot = 'elsewhere'", "elsewhere: no such folder"),
        ("", "found no data set"),
    ],
)
def test_a_bad_configuration_is_named(text, message, reproduce, tmp_path):
    (tmp_path / "grid.toml").write_text(text)
    status, _, err = reproduce()
    assert status == 2
    assert message in err


@pytest.mark.parametrize("budget", ["quick", "paper"])
def test_each_budget_covers_the_papers_tables(budget):
    config = experiments.Config(budget=budget)
    for table in TABLES:
        dataset, backbone = table.network
        names = {training.name for training in config.trainings(dataset)}
        for row in table.rows:
            assert f"{dataset}-{backbone}-{row.training_shots}shot" in names


def test_any_known_backbone_is_accepted(monkeypatch):
    monkeypatch.setitem(BACKBONES, "later", BACKBONES["conv4"])
    assert experiments.Config(backbones=list(BACKBONES)).backbones == tuple(BACKBONES)
    assert experiments.Config().backbones == ("conv4", "resnet7")


def edit_cells(tmp_path, change):
    (path,) = (tmp_path / "out" / "cells").iterdir()
    stored = json.loads(path.read_text())
    change(stored, stored["outcomes"][0])
    path.write_text(json.dumps(stored))
    return path


def as_version_1(stored, outcome):
    stored["version"] = 1
    for cell in outcome["cells"]:
        del cell["new_class_floor"], cell["has_repeats"]
        for name in ("tight_bound", "tight_draws", "directional_cdnv"):
            del cell["bounds"][name]


@pytest.mark.parametrize("lost", [None, "run.json", "weights.safetensors"])
def test_old_cells_are_renewed_only_from_their_weights(
    lost, reproduce, mini, tmp_path, monkeypatch, no_plots
):
    reproduce()
    fresh, path = experiments.load_results(tmp_path / "out"), edit_cells(tmp_path, as_version_1)
    old = path.read_bytes()
    if lost:
        (tmp_path / "out" / "runs" / path.stem / lost).unlink()
    monkeypatch.setattr(job, "train", None)
    assert reproduce()[0] == 0
    assert (path.read_bytes() == old) == bool(lost)
    assert (experiments.load_results(tmp_path / "out") == fresh) == (not lost)
    assert ("not measured" in (tmp_path / "out" / "results.md").read_text("utf-8")) == bool(lost)


def test_a_field_that_a_stored_recipe_lacks_has_its_default(reproduce, mini, tmp_path, no_plots):
    reproduce()
    edit_cells(tmp_path, lambda _, outcome: outcome["basis"]["recipe"].pop("halve_every"))
    assert "1 of 1 networks are already done" in reproduce()[2]
    (tmp_path / "grid.toml").write_text(SMALL + "halve_every = 7")
    assert "recipe.halve_every 2000, not 7" in reproduce("--shots", 2)[2]
    (tmp_path / "grid.toml").write_text(SMALL)
    assert "6 cells" in reproduce("--shots", 2)[1]


@pytest.mark.parametrize("shots", [1, 2])
def test_a_stored_recipe_with_an_unknown_field_is_named(shots, reproduce, mini, tmp_path, no_plots):
    reproduce()
    path = edit_cells(tmp_path, lambda _, outcome: outcome["basis"]["recipe"].update(later=1))
    status, _, err = reproduce("--shots", shots)
    assert status == 2
    assert f"{path.name}: there is no setting 'later'" in err


def test_the_redrawn_accuracy_is_the_enumerated_one():
    points = np.array([[0, 1, 2, 4.5], [3, 5, 6, 8]])
    chances = [
        abs(own[query] - shot) < abs(own[query] - rival)
        for own, other in (points, points[::-1])
        for query in range(4)
        for shot, rival in itertools.product(np.delete(own, query), other)
    ]
    members = list(np.arange(8).reshape(2, 4))
    found = measure_bounds(Tasks(torch.tensor(points).view(8, 1), members, 2, 400, seed=0), 1)
    assert found.redrawn_accuracy == pytest.approx(np.mean(chances), abs=0.03)
    assert 0.3 < min(found.bound, found.pairwise) <= found.bound < found.redrawn_accuracy


def test_the_summary_of_eq_26():
    values = torch.tensor([-100, 0.2, 0.9, 1e3, torch.inf])
    found = summarise_formula(values, torch.full((5,), 0.5))
    assert list(found.model_dump().values()) == pytest.approx([0.4, 0.6, 0.2, 2])


def test_related_classes_widen_the_interval():
    rng = np.random.default_rng(0)
    drawn = rng.random((3000, 120)).argsort(1)[:, :5]
    accuracies = rng.uniform(0.6, 1, 30)[drawn % 30].mean(1)
    alone = np.diff(class_interval(accuracies, drawn, 120, 75))
    assert np.diff(family_interval(accuracies, drawn % 30, 30, 75)) / alone == pytest.approx(2, 0.1)


@pytest.mark.parametrize(
    ("matched", "mixed", "pca", "verdicts"),
    [
        (0.05, -0.05, 0.05, ["held"] * 3),
        (-0.05, 0.1, -0.05, ["did not hold"] * 3),
        (0.001, 0, 0.001, ["no clear difference"] * 3),
    ],
)
def test_claims_follow_the_figures(
    matched, mixed, pca, verdicts, reproduce, mini, tmp_path, no_plots
):
    reproduce("--shots", 1, "--shots", 5, "--shots", "1-5")
    results = experiments.load_results(tmp_path / "out")
    for outcome, cell in results.cells():
        cell.accuracy = 0.8 + matched * (outcome.training_shots == str(cell.test_shots))
        cell.accuracy += mixed * (outcome.training_shots == "1-5") + pca * (cell.model == "pca")
        cell.episode_interval = cell.accuracy - 0.01, cell.accuracy + 0.01
    assert [claim.verdict for claim in judge_claims(results)[:3]] == verdicts
    assert judge_claims(results)[-1].verdict == "held"
    cell.bounds.bound = cell.bounds.redrawn_accuracy + 3.1 * cell.bounds.standard_error + 1e-9
    assert judge_claims(results)[-1].verdict == "did not hold"


def test_results_are_strict_json(reproduce, mini, tmp_path, no_plots):
    reproduce()
    stored = json.loads((tmp_path / "out" / "results.json").read_text(), parse_constant=pytest.fail)
    assert (stored["format"], stored["version"]) == ("wfsl_ext results", 2)


def test_a_dry_run_lists_what_is_left_and_writes_nothing(reproduce, mini, tmp_path, no_plots):
    def plan():
        status, out, _ = reproduce("--shots", 1, "--shots", 5, "--dry-run")
        _, *networks, total = out.splitlines()
        assert (status, total.endswith("Nothing was trained.")) == (0, True)
        return [(words[0], words[1], words[4]) for words in map(str.split, networks)]

    one, five = ("miniimagenet-conv4-1shot", "2", "4"), ("miniimagenet-conv4-5shot", "2", "2")
    assert plan() == [one, five]
    assert not (tmp_path / "out").exists()
    assert reproduce()[0] == 0
    assert plan() == [five]
