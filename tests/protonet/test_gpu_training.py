"""What training does differently on a GPU: it holds the pictures there, and replays graphs."""

import numpy as np
import pytest
import torch

for package in ("pydantic", "PIL", "cpuinfo", "rich", "safetensors"):
    pytest.importorskip(package, reason=f"protonet.train needs {package}")

import image_files as files  # noqa: E402
from wfsl_ext import protonet  # noqa: E402
from wfsl_ext.protonet import trainer  # noqa: E402
from wfsl_ext.protonet.backbones import BACKBONES  # noqa: E402
from wfsl_ext.protonet.splits import HeldSplit  # noqa: E402
from wfsl_ext.protonet.updates import Updates  # noqa: E402

pytestmark = pytest.mark.cuda_kernels
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    files.split_folders(root, files.pictures_of(8))
    return protonet.open_dataset("folder", root, size=32)


@pytest.fixture
def graphs_alone(monkeypatch):
    """`compile=True` then only captures graphs, of convolutions that repeat bit for bit."""
    monkeypatch.setattr(torch, "compile", lambda network, **_: network)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def losses_of(data, backbone, folder, **options):
    """Two sizes and two counts of shots make four graphs, each replayed many times."""
    settings = {"episodes": 60, "validate_every": 10, "start_size": 0.5, "learning_rate": 1e-5}
    recipe = protonet.recipe_for(data, shots="1-2", backbone=backbone, **settings)
    record = protonet.train(data, backbone, folder, recipe, compile=True, **options).record
    return [score.loss for score in record.history]


def test_held_pictures_are_the_splits_own(tmp_path):
    files.omniglot_zips(tmp_path, files.omniglot_files())
    split = protonet.open_dataset("omniglot", tmp_path).split("train")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    rows = np.random.default_rng(0).permutation(len(split))
    assert torch.equal(HeldSplit.of(split, device).batch(rows, device), split.batch(rows, device))


@needs_a_gpu
@pytest.mark.parametrize("backbone", BACKBONES)
def test_graphs_train_as_single_ops_do(backbone, data, tmp_path, monkeypatch, graphs_alone):
    replayed = losses_of(data, backbone, tmp_path / "replayed")
    monkeypatch.setattr(trainer, "ReplayedUpdates", Updates)
    assert replayed == pytest.approx(losses_of(data, backbone, tmp_path / "single"), 0.02, 1e-4)


@needs_a_gpu
def test_a_compiled_network_learns_in_bfloat16(data, tmp_path):
    settings = {"episodes": 40, "validate_every": 20, "precision": "bfloat16"}
    recipe = protonet.recipe_for(data, backbone="conv4", **settings)
    first, last = protonet.train(data, "conv4", tmp_path, recipe, compile=True).record.history
    assert last.loss < first.loss / 2


@needs_a_gpu
@pytest.mark.parametrize(("first", "then"), [("cuda", "cuda"), ("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_resumes_on_any_device(first, then, data, tmp_path, monkeypatch, graphs_alone):
    def save_and_stop(self, save=trainer.Trainer._save):
        save(self)
        if self.state.episodes == 30:
            raise KeyboardInterrupt

    whole = losses_of(data, "conv4", tmp_path / "whole")
    monkeypatch.setattr(trainer.Trainer, "_save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        losses_of(data, "conv4", tmp_path / "resumed", device=first)
    resumed = losses_of(data, "conv4", tmp_path / "resumed", device=then)
    assert resumed == pytest.approx(whole, 0.02, 1e-4)
