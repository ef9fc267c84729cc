"""Short trainings on the CUDA kernels."""

import pytest
import torch
from torch import nn

import wfsl_ext

WAYS, SHOTS, QUERIES, SIDE, STEPS = 5, 3, 4, 8, 40


def bounds_of(embeds, support, targets):
    protos, radii = wfsl_ext.prototypes(support), wfsl_ext.radii(support)
    return wfsl_ext.bound(embeds, protos, radii, targets=targets)


def test_a_network_learns_through_the_scores_and_the_bound(cuda_kernels):
    """It needs none of the packages that `protonet` does."""
    patterns = torch.randn(WAYS, 1, 1, SIDE, SIDE)
    network = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 8))
    losses, bounds = [], []
    with cuda_kernels() as device:
        optimizer = torch.optim.Adam(network.to(device).parameters(), lr=0.01)
        targets = torch.arange(WAYS * QUERIES, device=device) // QUERIES
        for _ in range(STEPS):
            pictures = patterns + torch.randn(WAYS, SHOTS + QUERIES, 1, SIDE, SIDE)
            features = network(pictures.flatten(0, 1).to(device)).unflatten(0, (WAYS, -1))
            support, embeds = features[:, :SHOTS], features[:, SHOTS:].flatten(0, 1)
            scores = wfsl_ext.log_probabilities(embeds, wfsl_ext.prototypes(support))
            loss = nn.functional.nll_loss(scores, targets)
            bound = bounds_of(embeds, support, targets).mean()
            optimizer.zero_grad()
            (loss - bound).backward()
            optimizer.step()
            losses.append(loss.item())
            bounds.append(bound.item())
    assert sum(losses[-10:]) / 10 < losses[0] / 4
    assert sum(bounds[-10:]) / 10 > bounds[0] + 0.3


@pytest.mark.parametrize("backbone", ["conv4", "resnet7"])
def test_a_protonet_trains(backbone, cuda_kernels, tmp_path):
    for package in ("pydantic", "PIL", "cpuinfo", "rich", "safetensors"):
        pytest.importorskip(package, reason=f"protonet.train needs {package}")
    import image_files

    image_files.split_folders(tmp_path / "data", image_files.pictures_of())
    data = wfsl_ext.protonet.open_dataset("folder", tmp_path / "data", size=32)
    recipe = wfsl_ext.protonet.recipe_for(data, episodes=60, validate_every=20)
    with cuda_kernels() as device:
        run = wfsl_ext.protonet.train(data, backbone, tmp_path / "run", recipe)
    assert run.record.machine["device"] == device.type
    assert run.record.history[-1].loss < run.record.history[0].loss / 2
