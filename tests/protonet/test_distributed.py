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

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def torchrun(*arguments):
    meeting = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting]
    command += ["-m", "wfsl_ext", *map(str, arguments), "--device", "cpu"]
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
            (protonet.episode_loss(embeddings, 1, rotate_roles=True) / 2).backward()
        optimizer.param_groups[0]["lr"] = recipe.rate_at(first)
        optimizer.step()
    torch.testing.assert_close(list(run.model.parameters()), list(model.parameters()))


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
