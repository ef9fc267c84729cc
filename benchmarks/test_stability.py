"""Times `stability` beside its peers, and measures its memory and how soon it hears Ctrl-C."""

import functools
import os
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import stability_peers as peers
import wfsl_ext
from machine import peak_memory
from workloads import BATCHED, SHAPES, data_for, stability_call

pytestmark = pytest.mark.benchmark(max_time=0.2, min_rounds=1)

WAYS, POINTS, QUERIES_A_CLASS, WIDTH, SHOTS = 77, 30, 10, 384, 5


@functools.lru_cache(maxsize=1)
def many_classes(name, device):
    """Queries, points and targets. The Gaussian classes overlap about as Banking77's do."""
    if name == "gaussian":
        torch.manual_seed(0)
        classes = torch.randn(WAYS, POINTS + QUERIES_A_CLASS, WIDTH)
        classes += 0.3 * torch.randn(WAYS, 1, WIDTH)
    elif os.environ.get("WFSL_DATA"):
        with np.load(Path(os.environ["WFSL_DATA"]) / "embeddings/banking77-minilm.npz") as archive:
            points = archive["embeddings"][np.argsort(archive["labels"], kind="stable")]
        classes = torch.from_numpy(points).float().view(WAYS, -1, WIDTH)
    else:
        pytest.skip("set WFSL_DATA to the folder of public data")
    support, asked = classes.to(device)[None].split([POINTS, QUERIES_A_CLASS], 2)
    targets = torch.arange(WAYS, device=device).repeat_interleave(QUERIES_A_CLASS)
    return asked.flatten(1, 2), support.contiguous(), targets


def overlapping(shape, device):
    """Classes so close that most rivals can win, and few can be skipped."""
    episodes, ways, shots, queries, width = SHAPES[shape]
    torch.manual_seed(0)
    means = torch.randn(episodes, ways, width, device=device) * 2.2 / width**0.25
    support = means[:, :, None] + torch.randn(episodes, ways, shots, width, device=device)
    embeds = torch.randn(episodes, queries, width, device=device)
    return embeds + means[:, torch.arange(queries, device=device) % ways], support


@pytest.mark.parametrize(
    "contender",
    ["wfsl_ext", "weighting", "compile", pytest.param("averaging", marks=pytest.mark.full)],
)
@pytest.mark.parametrize("shape", ["gaussian", pytest.param("banking77", marks=pytest.mark.long)])
def test_sampled(shape, contender, measure, compiled, device):
    embeds, support, targets = many_classes(shape, device)
    radii = wfsl_ext.radii(support)

    def ours():
        return wfsl_ext.stability(embeds, radii.centers, radii, shots=SHOTS, targets=targets)

    if contender == "wfsl_ext":
        assert not measure("stability, sampled", shape, contender, ours).exact
        return
    if contender == "compile":
        stages = compiled(peers.squares_of_picks), compiled(peers.wins_by_gathering)
        peer = partial(peers.sampled_by_gathering, measure=stages[0], count=stages[1])
    else:
        peer = getattr(peers, f"sampled_by_{contender}")
    theirs = partial(peer, embeds, support, targets, SHOTS)
    found = measure("stability, sampled", shape, contender, theirs, ours)
    # Two counts of 16,384 draws differ by at most 0.0056 in one standard deviation.
    torch.testing.assert_close(found, ours().estimate, rtol=0, atol=0.03)


@pytest.mark.parametrize("contender", ["wfsl_ext", "eager", "compile"])
@pytest.mark.parametrize("classes", ["apart", pytest.param("overlapping", marks=pytest.mark.full)])
@pytest.mark.parametrize("shape", BATCHED)
def test_exact(shape, classes, contender, measure, compiled, device):
    embeds, support = (data_for if classes == "apart" else overlapping)(shape, device)[:2]
    radii, op = wfsl_ext.radii(support), f"stability, exact, {classes}"
    ours = partial(wfsl_ext.stability, embeds, radii.centers, radii)
    if contender == "wfsl_ext":
        assert measure(op, shape, contender, ours).exact
        return
    tails = peers.tails_by_sorting
    if contender == "compile":
        tails = compiled(peers.tails_by_comparing, dynamic=True)
    theirs = partial(peers.exact_by_weighting, embeds, support, SHOTS, tails)
    found, expected = measure(op, shape, contender, theirs, ours), ours()
    # The peer's distances cancel, so it may call a near tie either way.
    assert (found - expected.estimate).abs().mean() < 1e-3


def test_memory_holds_no_table_of_queries_by_draws(tables, device):
    peaks = {}
    for queries, draws in [(1000, 2**10), (16_000, 2**10), (1000, 2**16), (16_000, 2**16)]:
        peak = peak_memory(partial(stability_call, queries, draws, device), device)
        if peak is None:
            pytest.skip("peak memory is read on Linux only")
        peaks[f"{queries:,} queries x {draws:,} draws"] = peak
    tables["peak memory of stability"] = [f"{n}: {peak / 1e6:.1f} MB" for n, peak in peaks.items()]
    assert max(peaks.values()) < 16_000 * 2**16 * 4 / 20


def test_ctrl_c_is_heard_soon(tables, device):
    if device.type != "cpu":
        pytest.skip("a GPU's work is queued at once")
    call, delay = stability_call(16_000, 2**24, device), 0.5
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        start = time.perf_counter()
        with pytest.raises(KeyboardInterrupt):
            call()
        waited = time.perf_counter() - start - delay
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    tables["stability hears Ctrl-C after"] = [f"{waited:.2f} s"]
    assert waited < 2
