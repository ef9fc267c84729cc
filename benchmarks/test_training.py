"""The time of a training step on miniImageNet's shape, with each choice that could change it."""

import functools

import numpy as np
import pytest

from timing import in_turns

pytest.importorskip("pydantic", reason="protonet needs pydantic")

from wfsl_ext.cli.images import keep_freed_memory
from wfsl_ext.data.images import ImageSplit
from wfsl_ext.data.images.cache import Decoded
from wfsl_ext.data.images.catalog import KINDS
from wfsl_ext.protonet import Conv4, Recipe
from wfsl_ext.protonet.episodes import draw_episode
from wfsl_ext.protonet.splits import held_if_it_fits
from wfsl_ext.protonet.updates import ReplayedUpdates, Updates

WAYS, PICTURES, SIZE = 16, 8, 84
PLAIN = {"shots": 5, "ways": WAYS, "queries": 3, "rotate_roles": True, "mirror": True}
CHOICES = {
    "affine maps": {"distort": 0.15},
    "bfloat16": {"precision": "bfloat16"},
    "torch.compile": {"compiled": True},
    "bfloat16 and torch.compile": {"precision": "bfloat16", "compiled": True},
    "no CUDA graph": {"replayed": False},
    **{f"{size} pixels": {"start_size": size / SIZE} for size in (32, 48, 64)},
}


def step_with(device, compile_afresh, compiled=False, replayed=True, **changes):
    rows, random = np.arange(WAYS * PICTURES), np.random.default_rng(0)
    pixels = random.integers(256, size=(len(rows), SIZE, SIZE, 3), dtype=np.uint8)
    stored = Decoded(pixels, rows // PICTURES, tuple(map(str, range(WAYS))), "", "")
    split = held_if_it_fits(ImageSplit("train", KINDS["miniimagenet"], "", stored), device)
    recipe, network = Recipe(**PLAIN, sharpness=20, **changes), Conv4().to(device)
    kind = ReplayedUpdates if replayed and device.type == "cuda" else Updates
    updates = kind(compile_afresh(network) if compiled else network, recipe, {})
    return lambda: updates.step(draw_episode(split, recipe, 0, device), 1e-3)


@pytest.mark.long
@pytest.mark.parametrize("choice", CHOICES)
def test_step(choice, compiled, tables, device):
    if choice == "no CUDA graph" and device.type != "cuda":
        pytest.skip("graphs are for a GPU")
    keep_freed_memory()
    make = functools.partial(step_with, device, compiled)
    steps = [make(), make(**CHOICES[choice])]
    first = [step().item() for step in steps]
    for step in steps * (2 if device.type == "cuda" else 0):  # Until its graph is captured.
        step()
    plain, changed = in_turns(steps, device)
    tables.setdefault("a training step of Conv4, beside a plain one", []).append(
        f"{choice:<28}{1e3 * changed:>9.2f} ms{1e3 * plain:>9.2f} ms{changed / plain:>7.2f}x"
    )
    assert all(step().item() < loss for step, loss in zip(steps, first, strict=True))
