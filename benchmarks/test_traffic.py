"""How near the ops that memory limits come to a plain copy, and to a plain sum."""

import pytest
import torch

from workloads import WORKLOADS, data_for

pytestmark = pytest.mark.benchmark(max_time=0.6, min_rounds=5)


def test_copy(measure, device):
    source = data_for("mini", device).embeds
    target = torch.empty_like(source)
    measure("copy", "mini", "", lambda: target.copy_(source), 2 * source.nbytes)
    assert torch.equal(target, source)


def test_sum(measure, device):
    source = data_for("mini", device).embeds
    assert measure("sum", "mini", "", source.sum, source.nbytes).isfinite()


@pytest.mark.parametrize("op", ["distances", "radii", "paper.bound"])
def test_op(op, measure, device):
    workload, data = WORKLOADS[op], data_for("mini", device)
    outputs = workload.ours(data)
    arrays = *workload.arguments(data), *(outputs if isinstance(outputs, tuple) else [outputs])
    size = sum(array.nbytes for array in arrays if isinstance(array, torch.Tensor))
    torch.testing.assert_close(measure(op, "mini", "", lambda: workload.ours(data), size), outputs)
