"""Times `evaluate` beside batched torch, and beside the usual loop over episodes."""

import pytest
import torch

import peers
import wfsl_ext
from workloads import POOL_EPISODES, POOL_QUERIES, POOLS, pool_for

pytestmark = pytest.mark.benchmark(max_time=0.5, min_rounds=1)

# Episodes at a time. On the CPU a batch should stay in cache: 25 is the fastest from 10 to 400.
BATCH = {"cpu": 25, "cuda": POOL_EPISODES}


@pytest.mark.parametrize(
    "contender", ["wfsl_ext", "eager", "compile", pytest.param("loop", marks=pytest.mark.long)]
)
@pytest.mark.parametrize("shape", POOLS)
def test_evaluate(shape, contender, measure, compiled, device):
    classes, size, _ = POOLS[shape]
    pool, labels, task = pool_for(shape, device)
    ways, shots = task["ways"], task["shots"]

    def ours():
        return wfsl_ext.evaluate(pool, labels, **task).accuracy

    predict = compiled(peers.predict_episodes) if contender == "compile" else peers.predict_episodes

    def theirs():
        rows = peers.draw_episodes(classes, size, POOL_EPISODES, ways, shots + POOL_QUERIES, device)
        batches = rows.split(1 if contender == "loop" else BATCH[device.type])
        predictions = torch.cat([predict(pool, batch, shots) for batch in batches])
        return (predictions == torch.arange(ways, device=device)[:, None]).float().mean().item()

    calls = (ours,) if contender == "wfsl_ext" else (theirs, ours)
    accuracy = measure("evaluate", shape, contender, *calls)
    assert accuracy == pytest.approx(ours(), abs=0.005)
