"""Two gloo ranks on loopback, started by torchrun."""

import os
import subprocess
import sys

import pytest
import torch

import image_files as files
from wfsl_ext import experiments, protonet
from wfsl_ext.protonet.backbones import build_backbone
from wfsl_ext.protonet.episodes import draw_episode
from wfsl_ext.protonet.run import read_record

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface"),
]


def torchrun(*arguments, program=("-m", "wfsl_ext")):
    meeting = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting]
    command += [*map(str, (*program, *arguments)), "--device", "cpu"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_ranks_average_the_gradients_of_different_episodes(tmp_path, set_threads):
    files.split_folders(tmp_path / "data", files.pictures_of())
    options = "--dataset", "folder", "--size", 16, "--episodes", 6
    done = torchrun("train", *options, "--data", tmp_path / "data", "--out", tmp_path / "run")
    assert done.stdout.count("\n") == 1
    run = protonet.load_run(tmp_path / "run")
    assert run.record.protocol.ranks == 2

    set_threads(1)
    split = protonet.open_dataset("folder", tmp_path / "data", size=16).split("train")
    recipe, model = run.record.protocol.recipe, build_backbone("conv4", 3, 16)
    optimizer = torch.optim.Adam(model.parameters())
    for first in (0, 2, 4):
        optimizer.zero_grad()
        for index in (first, first + 1):
            images = draw_episode(split, recipe, index, torch.device("cpu")).images
            embeddings = model(images.flatten(0, 1)).unflatten(0, images.shape[:2])
            loss = protonet.episode_loss(
                embeddings, 1, rotate_roles=True, sharpness=recipe.sharpness
            )
            (loss / 2).backward()
        optimizer.param_groups[0]["lr"] = recipe.rate_at(first)
        optimizer.step()
    torch.testing.assert_close(list(run.model.parameters()), list(model.parameters()))


WITH_AN_UNUSED_LAYER = """
import sys, torch
from wfsl_ext import protonet

class Pretrained(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.classifier = torch.nn.Conv2d(3, 2, 4, 4), torch.nn.Linear(32, 9)

    def forward(self, images):
        return self.features(images)

torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
data, network = protonet.open_dataset("folder", sys.argv[1], size=16), Pretrained()
before = {name: value.clone() for name, value in network.state_dict().items()}
protonet.train(data, network, sys.argv[2], protonet.recipe_for(data, episodes=8), device="cpu")
assert torch.equal(network.classifier.weight, before["classifier.weight"])
assert not torch.equal(network.features.weight, before["features.weight"])
torch.distributed.destroy_process_group()
"""


def test_a_module_with_an_unused_layer_trains(tmp_path):
    files.split_folders(tmp_path / "data", files.pictures_of())
    (tmp_path / "train.py").write_text(WITH_AN_UNUSED_LAYER)
    torchrun(tmp_path / "data", tmp_path / "run", program=[tmp_path / "train.py"])
    record = read_record(tmp_path / "run")
    assert (record.protocol.ranks, record.best.episodes) == (2, 8)


def test_ranks_share_the_cells_and_agree_with_one_process(tmp_path, set_threads):
    files.mini_ren(tmp_path / "data", files.pictures_of())
    (tmp_path / "grid.toml").write_text(
        "size = 16\nbackbones = ['conv4']\ntest_shots = [1]\nepisodes = 20\nbound_tasks = 1\n"
        "pca_shots = []\nrecipe = {episodes = 2}\ndata = {miniimagenet = 'data'}"
    )
    done = torchrun("reproduce", "--config", tmp_path / "grid.toml", "--out", tmp_path / "two")
    assert (done.stderr.count("on rank 0"), done.stderr.count("on rank 1")) == (2, 1)

    set_threads(1)
    config = experiments.read_config(tmp_path / "grid.toml")
    alone = experiments.reproduce(config, None, tmp_path / "one", device="cpu")
    shared = experiments.load_results(tmp_path / "two")
    assert [o.cells for o in shared.outcomes] == [o.cells for o in alone.outcomes]
    assert len(shared.outcomes) == 3
