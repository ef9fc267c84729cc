"""Training: its loss, its episodes, the weights that it keeps, and resuming."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from torch import nn

import image_files as files
import wfsl_ext
from wfsl_ext import InputError, protonet
from wfsl_ext.protonet import trainer
from wfsl_ext.protonet.episodes import draw_episode

pytestmark = pytest.mark.slow

CLASSES = {split: [f"{split}{i}" for i in range(5)] for split in ("train", "val", "test")}
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    files.split_folders(root, files.pictures_of(8, classes=CLASSES))
    return protonet.open_dataset("folder", root, size=16)


def recipe(data, **changes):
    return protonet.recipe_for(data, **{"episodes": 6, "validate_every": 2, **changes})


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4), nn.Dropout(0.2))


@pytest.mark.parametrize("shots", [1, 3])
def test_the_loss_is_that_of_eq_2(shots, device):
    embeddings = torch.randn(4, 5, 7, dtype=torch.float64, device=device, requires_grad=True)

    def plain(pictures):
        squares = (pictures[:, shots:, None] - pictures[:, :shots].mean(1)).square().sum(-1)
        return -(-squares).log_softmax(-1).diagonal(dim1=0, dim2=2).mean()

    for rotate, turns in ((False, 1), (True, 5)):
        found = protonet.episode_loss(embeddings, shots, rotate_roles=rotate)
        expected = sum(plain(embeddings.roll(turn, 1)) for turn in range(turns)) / turns
        torch.testing.assert_close(found, expected)
        gradients = [torch.autograd.grad(loss, embeddings) for loss in (found, expected)]
        torch.testing.assert_close(*gradients)


def test_with_a_sharpness_the_width_does_not_change_the_loss():
    embeddings = torch.randn(4, 5, 7, dtype=torch.float64)
    for wide in (embeddings, embeddings.repeat(1, 1, 30)):
        found = protonet.episode_loss(wide, 2, sharpness=28)
        torch.testing.assert_close(found, protonet.episode_loss(2 * embeddings, 2))
    for wrong in (0, -1, float("nan")):
        with pytest.raises(InputError, match="sharpness must be a positive number"):
            protonet.episode_loss(embeddings, 2, sharpness=wrong)


def test_an_episode_has_distinct_classes_and_pictures(data):
    split, plain = data.split("train"), protonet.Recipe(shots="1-5", ways=4, queries=3)
    every = split.batch(np.arange(len(split))).flatten(1)
    episodes = [draw_episode(split, plain, index, CPU) for index in range(40)]
    for episode in episodes:
        rows = torch.cdist(episode.images.flatten(2), every).argmin(-1).numpy()
        assert len(np.unique(rows)) == 4 * 8
        assert (split.targets[rows] == split.targets[rows[:, :1]]).all()
    assert {episode.shots for episode in episodes} == {1, 2, 3, 4, 5}


def test_a_mirrored_character_is_a_class_of_its_own(tmp_path):
    files.omniglot_zips(tmp_path, files.omniglot_files())
    split = protonet.open_dataset("omniglot", tmp_path).split("train")
    every = split.batch(np.arange(len(split)))
    both = torch.cat([every, every.flip(-1)]).flatten(1)
    targets = np.concatenate([split.targets, split.targets + 12])
    episode = draw_episode(split, protonet.Recipe(ways=12, queries=2, mirror=True), 0, CPU)
    found = targets[torch.cdist(episode.images.flatten(2), both).argmin(-1).numpy()]
    assert (found == found[:, :1]).all()
    assert (len(np.unique(found)), found.max() >= 12) == (12, True)


def test_the_paper_budget_is_the_recipe_of_snell_et_al(tmp_path):
    many = {"train": [f"c{i}" for i in range(31)]}
    files.mini_ren(tmp_path, files.pictures_of(20, 4, many))
    mini = protonet.open_dataset("miniimagenet", tmp_path, size=4)
    one, five = (protonet.recipe_for(mini, "paper", shots=shots) for shots in (1, 5))
    assert [(r.ways, r.pictures_per_class) for r in (one, five)] == [(30, 16), (20, 20)]
    assert [one.rate_at(episode) for episode in (0, 1999, 2000, 4000)] == [1e-3, 1e-3, 5e-4, 2.5e-4]


def test_the_backbones_have_their_stated_shapes():
    assert protonet.Conv4(1)(torch.rand(2, 1, 28, 28)).shape == (2, 64)
    assert protonet.Conv4()(torch.rand(2, 3, 84, 84)).shape == (2, 1600)
    assert protonet.ResNet7()(torch.rand(2, 3, 84, 84)).shape == (2, 128)
    kernels = [m.kernel_size for m in protonet.ResNet7().modules() if isinstance(m, nn.Conv2d)]
    assert kernels.count((3, 3)) == 7


def test_resnet_12_has_its_published_size():
    network = protonet.ResNet12()
    assert network(torch.rand(2, 3, 16, 16)).shape == (2, 640)
    assert round(sum(parameter.numel() for parameter in network.parameters()), -5) == 12_400_000
    kernels = [m.kernel_size for m in network.modules() if isinstance(m, nn.Conv2d)]
    assert kernels.count((3, 3)) == 12


@pytest.mark.parametrize("backbone", ["conv4", "resnet7"])
def test_training_learns_and_no_embedding_depends_on_its_batch(backbone, data, tmp_path):
    run = protonet.train(data, backbone, tmp_path, recipe(data, episodes=20, validate_every=10))
    first, last = run.record.history
    assert last.loss < first.loss / 2

    model, test = run.model.train(), data.split("test")
    before = {name: value.clone() for name, value in model.state_dict().items()}
    together = protonet.embed(model, test)
    torch.testing.assert_close(protonet.embed(model, test, batch=1), together, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert model.training
    reopened = protonet.load_run(tmp_path, device=together.device)
    assert torch.equal(protonet.embed(reopened.model, test), together)


def test_the_best_validation_score_picks_the_weights(data, tmp_path, monkeypatch):
    scores, seen = iter([0.5, 0.9, 0.7]), []

    def score(self):
        seen.append(self.model[0].weight.detach().clone())
        return next(scores)

    monkeypatch.setattr(trainer.Trainer, "_validation_accuracy", score)
    run = protonet.train(data, small_network(), tmp_path, recipe(data))
    assert (run.record.best.episodes, run.record.best.accuracy) == (4, 0.9)
    assert torch.equal(run.model[0].weight, seen[1])
    assert not torch.equal(seen[1], seen[2])
    with pytest.raises(InputError, match="pass one to"):
        protonet.load_run(tmp_path)
    with pytest.raises(InputError, match="do not fit the backbone"):
        protonet.load_run(tmp_path, nn.Linear(2, 2))


def test_training_never_opens_the_test_split(data, tmp_path):
    files.split_folders(
        tmp_path / "data", {"train": (p := files.pictures_of())["train"], "val": p["val"]}
    )
    partial = protonet.open_dataset("folder", tmp_path / "data", size=16)
    network, state = small_network(), torch.get_rng_state()
    assert protonet.train(partial, network, tmp_path / "run", recipe(partial)).record.history
    assert torch.equal(torch.get_rng_state(), state)


def interrupted(monkeypatch, episode):
    def draw(split, plan, index, device):
        if index == episode:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return draw_episode(split, plan, index, device)

    monkeypatch.setattr(trainer, "draw_episode", draw)
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    return pytest.raises(KeyboardInterrupt)


@pytest.mark.parametrize("stop", [0, 1, 4, 5])
def test_a_resumed_run_has_the_same_result(stop, data, tmp_path, monkeypatch):
    def train(name):
        plan = recipe(data, shots="1-5")
        return protonet.train(data, small_network(), tmp_path / name, plan, device="cpu").record

    whole = train("whole")
    with interrupted(monkeypatch, stop):
        train("resumed")
    resumed = train("resumed")
    assert (resumed.weights_sha256, resumed.history) == (whole.weights_sha256, whole.history)
    assert not (tmp_path / "resumed" / "checkpoint.safetensors").exists()


def test_a_killed_command_resumes_to_the_same_weights(data, wfsl, tmp_path):
    command = ["train", "--dataset", "folder", "--data", data.root, "--size", 16, "--device", "cpu"]
    command += ["--episodes", 24, "--validate-every", 4, "--json", "--out"]
    killed = tmp_path / "killed"
    with subprocess.Popen(
        [sys.executable, "-m", "wfsl_ext", *map(str, command), killed]
    ) as process:
        while not (killed / "checkpoint.safetensors").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert "unfinished" in wfsl("embed", killed, "--data", data.root, "--out", tmp_path / "e")[2]
    _, resumed, notes = wfsl(*command, killed)
    assert "Resuming at episode" in notes
    whole = wfsl(*command, tmp_path / "whole")[1]
    assert json.loads(resumed)["weights_sha256"] == json.loads(whole)["weights_sha256"]


def test_a_finished_run_is_kept_until_its_replacement_is_finished(data, tmp_path, monkeypatch):
    def train(seed, **options):
        return protonet.train(data, small_network(), tmp_path, recipe(data, seed=seed), **options)

    first = train(0).record
    assert train(0).record == first
    with pytest.raises(
        InputError, match=r"finished run with recipe\.seed 0, not 1.*overwrite=True"
    ):
        train(1)
    with interrupted(monkeypatch, 3):
        train(1, overwrite=True)
    assert protonet.load_run(tmp_path, small_network()).record == first
    assert train(1).record.protocol.recipe.seed == 1


def test_another_network_of_the_same_size_is_another_run(data, tmp_path):
    protonet.train(data, nn.Conv2d(3, 2, 4, stride=4), tmp_path, recipe(data))
    with pytest.raises(InputError, match="finished run with backbone"):
        protonet.train(data, nn.Conv2d(3, 2, 4, stride=2), tmp_path, recipe(data))


def test_a_loss_that_is_not_finite_stops_the_run(data, tmp_path):
    network = small_network()
    network[0].bias.data.fill_(torch.nan)
    with pytest.raises(InputError, match="the loss is nan at episode 0"):
        protonet.train(data, network, tmp_path, recipe(data))


def test_damaged_runs_are_refused(data, tmp_path):
    protonet.train(data, "conv4", tmp_path, recipe(data, episodes=1))
    record, weights = tmp_path / "run.json", tmp_path / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    with pytest.raises(InputError, match=r"weights\.safetensors: is damaged"):
        protonet.load_run(tmp_path)
    record.write_text(record.read_text().replace('"version": 2', '"version": 3'))
    with pytest.raises(InputError, match="upgrade wfsl_ext"):
        protonet.load_run(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ways", 6], "episodes need 6 classes, but the train split has 5"),
        (["--shots", 8], "needs 9 pictures (8 shots and 1 queries), but class 'train0' has 8"),
        (["--shots", "5-1"], "a range such as 1-5"),
        (["--episodes", 0], "episodes: input should be greater than 0"),
        (["--backbone", "vgg"], "choose from conv4, resnet7"),
        (["--budget", "long"], "choose from quick, paper"),
        (["--size", 8], "16 pixels or more"),
        (["--device", "abacus"], "the device 'abacus' cannot be used"),
        (["--learning-rate", 1e39], "learning_rate: input should be less than or equal to 1"),
        (["--data", "~nobody-at-all/x"], "no such folder"),
    ],
)
def test_a_mistake_gets_one_message(options, message, data, wfsl, tmp_path):
    usual = "--dataset", "folder", "--data", data.root, "--size", 16, "--out", tmp_path
    status, out, err = wfsl("train", *usual, *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_train_then_embed_then_report(data, wfsl, tmp_path):
    run, out = tmp_path / "run", tmp_path / "test.npz"
    options = "--dataset", "folder", "--size", 16, "--episodes", 10, "--shots", 2
    assert wfsl("train", *options, "--data", data.root, "--out", run)[0] == 0
    embed = "embed", run, "--data", data.root, "--split", "test", "--out", out
    assert wfsl(*embed)[0] == 0
    report = json.loads(wfsl("report", out, "--json")[1])
    assert [report[key] for key in ("classes", "samples", "dim")] == [5, 40, 64]
    assert report["accuracy"] > 0.6

    assert "--overwrite" in wfsl(*embed, "--pca", 3)[2]
    assert wfsl(*embed, "--pca", 3, "--overwrite")[0] == 0
    embeddings, labels = wfsl_ext.load_embeddings(out)
    assert (embeddings.shape, labels[0]) == ((40, 3), "test0")

    files.class_folders(tmp_path / "other", files.pictures_of())
    elsewhere = "embed", run, "--data", tmp_path / "other", "--out", out, "--overwrite"
    assert "--pca needs the training split" in wfsl(*elsewhere, "--pca", 3)[2]
    assert "trained on other pictures" in wfsl(*elsewhere)[2]
