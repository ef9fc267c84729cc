"""How near the ops that memory limits come to a plain copy. A plain sum is shown for scale."""

from functools import partial

import pytest
import torch

from timing import in_turns
from workloads import WORKLOADS, data_for


@pytest.mark.parametrize("op", ["sum", "distances", "radii", "paper.bound"])
def test_traffic(op, summary, threads, device):
    data = data_for("mini", device)
    if op == "sum":
        call, inputs = data.embeds.sum, [data.embeds]
    else:
        call, inputs = partial(WORKLOADS[op].ours, data), WORKLOADS[op].arguments(data)
    outputs = call()
    arrays = *inputs, *(outputs if isinstance(outputs, tuple) else [outputs])
    size = sum(array.nbytes for array in arrays if isinstance(array, torch.Tensor))

    target = torch.zeros_like(data.embeds)
    seconds, copy_seconds = in_turns([call, partial(target.copy_, data.embeds)], device)
    assert torch.equal(target, data.embeds)
    summary.add_traffic(op, threads, size / seconds, 2 * target.nbytes / copy_seconds)
