"""Files that each version of a format wrote. They are never made again, and must always open."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from torch import nn

from wfsl_ext import InputError, experiments, protonet
from wfsl_ext.data.images.cache import read_cache
from wfsl_ext.experiments import job
from wfsl_ext.protonet.trainer import Trainer


@pytest.fixture
def stored(tmp_path):
    for name in ("training-v1.zip", "training-v2.zip"):
        with zipfile.ZipFile(Path(__file__).parents[1] / "stored" / name) as archive:
            archive.extractall(tmp_path)
    return tmp_path


@pytest.fixture
def data(stored):
    return protonet.open_dataset("folder", stored / "pictures", size=16)


def assert_holds_all_of(found, path):
    """Later versions may add fields, but must lose none."""

    def check(loaded, written):
        if isinstance(written, dict):
            for key in written.keys() - {"format", "version"}:
                check(loaded[key], written[key])
        elif isinstance(written, list):
            for pair in zip(loaded, written, strict=True):
                check(*pair)
        else:
            assert loaded == written

    check(found.model_dump(mode="json"), json.loads(path.read_text()))


def test_an_image_cache(stored, data):
    found, fresh = read_cache(stored / "image-cache" / "test"), data.split("test").stored
    assert np.array_equal(found.pixels, fresh.pixels)
    assert (found.labels.tolist(), found.classes) == ([0, 0, 0, 1, 1, 1], ("baby", "fox"))
    assert found.digest == fresh.digest


@pytest.mark.parametrize("backbone", ["conv4", "resnet7"])
def test_a_run(backbone, stored, data):
    run, expected = (
        protonet.load_run(stored / backbone),
        np.load(stored / backbone / "expected.npy"),
    )
    assert_holds_all_of(run.record, stored / backbone / "run.json")
    found = protonet.embed(run.model, data.split("test")).numpy()
    assert found == pytest.approx(expected, abs=1e-4 * float(expected.max()))


def test_a_protocol_pickled_before_it_had_a_white_level(stored):
    protocol = protonet.load_run(stored / "conv4").record.protocol
    earlier = protocol.model_copy()
    del vars(earlier)["white_level"], vars(earlier)["like"]
    assert pickle.loads(pickle.dumps(earlier)) == protocol


def test_the_command_that_made_a_run_still_opens_it(stored, wfsl):
    command = "train", "--dataset", "folder", "--data", stored / "pictures", "--size", 16
    command += "--episodes", 4, "--validate-every", 2, "--out", stored / "conv4"
    before = (stored / "conv4" / "run.json").read_bytes()
    status, _, notes = wfsl(*command)
    assert (status, "already finished" in notes) == (0, True)
    assert (stored / "conv4" / "run.json").read_bytes() == before
    assert json.loads(wfsl(*command, "--dry-run", "--json")[1])["recipe"]["sharpness"] is None
    for other in ("--seed", 1), ("--start-size", 0.5), ("--budget", "paper"):
        assert "holds a finished run" in wfsl(*command, *other)[2]


def recipes_after(stored, out, changes, **options):
    """Runs a small grid of both backbones, and gives the recipes that trained them."""
    small = {"components": 4, "sweep": [2], "episodes": 20, "bound_tasks": 2, "test_shots": [1]}
    grid = {"datasets": ["folder"], "size": 16, "training_shots": [1], "recipe": changes}
    config = experiments.Config(**grid, **small)
    outcomes = experiments.reproduce(config, stored / "pictures", out, **options).outcomes
    recipes = [outcome.run.protocol.recipe for outcome in outcomes]
    assert [protonet.Recipe(**outcome.basis["recipe"]) for outcome in outcomes] == recipes
    return [(recipe.sharpness, recipe.distort) for recipe in recipes]


def test_a_network_added_to_untuned_results_is_trained_as_they_were(stored, no_plots):
    assert recipes_after(stored, stored / "results", {"episodes": 2}) == [(None, 0.15)] * 2


def test_a_run_of_another_budget_lends_no_tuning(stored, data, no_plots):
    paper = protonet.recipe_for(data, "paper", shots=2, episodes=1)
    protonet.train(data, "conv4", stored / "out" / "runs" / "folder-conv4-2shot", paper)
    assert recipes_after(stored, stored / "out", {"episodes": 2}) == [(20, 0)] * 2


def test_a_grid_that_stopped_before_its_first_cell_keeps_its_recipe(stored, no_plots):
    shutil.copytree(stored / "resnet7", stored / "out" / "runs" / "folder-resnet7-1shot")
    changes = {"episodes": 4, "validate_every": 2}
    assert recipes_after(stored, stored / "out", changes) == [(None, 0.15)] * 2


def test_the_tuned_recipe_replaces_an_untuned_run_only_when_told_to(stored, no_plots):
    shutil.copytree(stored / "conv4", stored / "out" / "runs" / "folder-conv4-1shot")
    changes = {"episodes": 4, "validate_every": 2, "sharpness": 20}
    with pytest.raises(InputError, match=r"holds a finished run with .*sharpness None, not 20"):
        recipes_after(stored, stored / "out", changes)
    assert recipes_after(stored, stored / "out", changes, overwrite=True) == [(20, 0)] * 2


@pytest.mark.parametrize("distort", [0, 0.1])
def test_an_untuned_run_with_its_own_distortion_reopens(distort, stored, data, no_plots):
    changes, folder = {"episodes": 2, "distort": distort}, stored / "runs" / "folder-conv4-1shot"
    protonet.train(data, "conv4", folder, protonet.recipe_for(data, **changes))
    assert recipes_after(stored, stored, changes) == [(None, distort)] * 2


def test_without_a_recipe_a_run_keeps_its_own(stored, data):
    reopened = protonet.train(data, "conv4", stored / "conv4")
    assert reopened.record == protonet.load_run(stored / "conv4").record
    resumed = protonet.train(data, nn.Conv2d(3, 2, 4, 4), stored / "unfinished", device="cpu")
    assert resumed.record.protocol.recipe == reopened.record.protocol.recipe


def test_the_call_that_made_a_recipe_still_makes_it(stored, data):
    recipe = protonet.load_run(stored / "conv4").record.protocol.recipe
    assert protonet.recipe_for(data, episodes=4, validate_every=2) == recipe


@pytest.mark.parametrize("asked", [{"sharpness": 20, "distort": 0}, {"backbone": "conv4"}])
def test_a_recipe_that_is_given_is_never_swapped(asked, stored, data):
    recipe = protonet.recipe_for(data, episodes=4, validate_every=2, **asked)
    with pytest.raises(InputError, match="sharpness None, not 20"):
        protonet.train(data, "conv4", stored / "conv4", recipe)


def test_an_untuned_run_that_is_being_overwritten_resumes_as_tuned(stored, wfsl, monkeypatch):
    def save_and_stop(self, save=Trainer._save):
        save(self)
        raise KeyboardInterrupt

    command = "train", "--dataset", "folder", "--data", stored / "pictures", "--size", 16
    command += "--episodes", 4, "--validate-every", 2, "--out", stored / "conv4"
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_save", save_and_stop)
        wfsl(*command, "--overwrite")
    assert "Resuming at episode 2" in wfsl(*command)[2]
    assert protonet.load_run(stored / "conv4").record.protocol.recipe.sharpness == 20


def test_without_a_recipe_an_untuned_run_resumes(data, tmp_path, monkeypatch):
    started = []

    def save_and_stop(self, _progress):
        started.append(self.recipe.sharpness)
        self._save()
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "run", save_and_stop)
    for name, recipe in ("old", protonet.recipe_for(data)), ("old", None), ("new", None):
        with pytest.raises(KeyboardInterrupt):
            protonet.train(data, "conv4", tmp_path / name, recipe)
    assert started == [None, None, 20]


@pytest.mark.parametrize("is_asked_for_anew", [False, True])
def test_an_unfinished_run(is_asked_for_anew, stored, data):
    recipe = protonet.load_run(stored / "conv4").record.protocol.recipe
    if is_asked_for_anew:
        recipe = protonet.recipe_for(data, episodes=4, validate_every=2)
    run = protonet.train(data, nn.Conv2d(3, 2, 4, 4), stored / "unfinished", recipe, device="cpu")
    assert [score.episodes for score in run.record.history] == [2, 4]
    expected = np.load(stored / "unfinished" / "expected.npy")
    assert run.model.weight.detach().numpy() == pytest.approx(expected, abs=1e-4)


def test_results_of_version_2():
    path = Path(__file__).parents[1] / "stored" / "results-v2.json"
    assert_holds_all_of(experiments.load_results(path), path)


def test_results_pickled_before_they_had_a_tight_bound(stored):
    results = experiments.load_results(stored / "results")
    earlier = results.model_copy(deep=True)
    for outcome, cell in earlier.cells():
        del vars(cell)["new_class_floor"], vars(cell)["has_repeats"]
        for name in ("tight_bound", "tight_draws", "directional_cdnv"):
            del vars(cell.bounds)[name]
        for point in outcome.spectrum.sweep:
            vars(point).pop("episode_interval", None)
    assert pickle.loads(pickle.dumps(earlier)) == results


def test_a_run_and_a_checkpoint_of_version_2(stored, data):
    finished, unfinished = stored / "v2" / "unvalidated", stored / "v2" / "unfinished"
    run = protonet.load_run(finished, nn.Conv2d(3, 2, 4, 4))
    assert_holds_all_of(run.record, finished / "run.json")
    changes = {"validate_every": 2, "validation_pictures": 2}
    recipe = run.record.protocol.recipe.model_copy(update=changes)
    resumed = protonet.train(data, nn.Conv2d(3, 2, 4, 4), unfinished, recipe, device="cpu")
    assert [score.episodes for score in resumed.record.history] == [2, 4]
    for found, folder in (run, finished), (resumed, unfinished):
        expected = np.load(folder / "expected.npy")
        assert found.model.weight.detach().numpy() == pytest.approx(expected, abs=1e-4)


def test_results_and_their_cells(stored, monkeypatch):
    results = experiments.load_results(stored / "results")
    assert_holds_all_of(results, stored / "results" / "results.json")

    monkeypatch.setattr(job, "train", None)
    settings = dict(results.outcomes[0].basis)
    del settings["sha256"], settings["recipe"]["shots"]
    grid = {
        "datasets": ["folder"],
        "backbones": ["conv4"],
        "training_shots": [1],
        "test_shots": [1],
    }
    config = experiments.Config(size=16, **grid, **settings)
    again = experiments.reproduce(config, stored / "pictures", stored / "results")
    assert again.outcomes[0].cells == results.outcomes[0].cells
