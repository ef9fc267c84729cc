"""Times forward plus backward of `radii` and `bound`, beside autograd and our forward alone."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pytest
import torch

import peers
import wfsl_ext
from accuracy import as_tuple
from timing import in_turns
from workloads import BATCHED, Data, data_for

pytestmark = pytest.mark.benchmark(max_time=0.2, min_rounds=3)


class Workload(NamedTuple):
    leaves: Callable[[Data], tuple[torch.Tensor, ...]]
    ours: Callable[..., Callable[[], Any]]  # Prepares what is not timed.
    peer: Callable[..., Any]


def _radii(support):
    measured = wfsl_ext.radii(support)
    return measured.centers, measured.w1, measured.w2, measured.winf


def _bound(embeds, support):
    radii = wfsl_ext.radii(support)
    return partial(wfsl_ext.bound, embeds, radii.centers.detach(), radii)


WORKLOADS = {
    "radii": Workload(
        lambda data: (data.support,), lambda support: partial(_radii, support), peers.radii_to_train
    ),
    "bound": Workload(
        lambda data: (data.embeds, data.support),
        _bound,
        lambda embeds, support: peers.bound(embeds, support.mean(-2), support),
    ),
    "bound, tensor radii": Workload(
        lambda data: (data.embeds, data.protos, data.radii.w2),
        lambda *leaves: partial(wfsl_ext.bound, *leaves, shots=5),
        partial(peers.ball_bound, shots=5),
    ),
}


def with_backward(forward, leaves):
    def both():
        values = as_tuple(forward())
        return torch.autograd.grad(values, leaves, [value.detach() for value in values])

    return both


@pytest.mark.parametrize("contender", ["wfsl_ext", "eager", "compile"])
@pytest.mark.parametrize(
    "op", ["radii", "bound", pytest.param("bound, tensor radii", marks=pytest.mark.long)]
)
@pytest.mark.parametrize("shape", BATCHED)
def test_gradients(shape, op, contender, measure, compiled, threads, device, tables):
    workload, name = WORKLOADS[op], f"{op} and backward"
    arrays = workload.leaves(data_for(shape, device))
    leaves = [array.detach().requires_grad_() for array in arrays]
    ours = with_backward(workload.ours(*leaves), leaves)
    if contender == "wfsl_ext":
        assert all(gradient.isfinite().all() for gradient in measure(name, shape, contender, ours))
        both, forward = in_turns([ours, workload.ours(*arrays)], device)
        tables.setdefault("forward and backward, in times our forward", []).append(
            f"{op}, {shape}, threads={threads}: {both / forward:.1f}x"
        )
        return
    peer = compiled(workload.peer) if contender == "compile" else workload.peer
    theirs = measure(name, shape, contender, with_backward(partial(peer, *leaves), leaves), ours)
    # In norm, since rounding puts a few queries on the other side of a minimum.
    for their_gradient, our_gradient in zip(theirs, ours(), strict=True):
        assert (their_gradient - our_gradient).norm() < 0.02 * our_gradient.norm()
