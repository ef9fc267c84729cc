"""What only a real GPU can show: streams, graphs, repeatability and sheer size."""

from functools import partial

import pytest
import torch

import wfsl_ext
from problems import CASES, OPS, assert_matches_twin, declared_case, episode
from wfsl_ext._runtime import registration
from wfsl_ext._runtime.devices import Devices
from wfsl_ext._runtime.launch import as_tuple

pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and wfsl_ext.build_info()["cuda"]), reason="needs a GPU"
)
every_op = pytest.mark.parametrize("name", OPS)


def tight_bound(embeds, protos, support, shots):
    return wfsl_ext.bound(embeds, protos, wfsl_ext.radii(support), shots=shots, tight=True)


CALLS = {name: ours for name, (ours, *_) in OPS.items()} | {
    "stability, exact": partial(tight_bound, shots=3),
    "stability, sampled": partial(tight_bound, shots=20),
}
every_call = pytest.mark.parametrize("name", CALLS)


def problem(*shape, device="cuda"):
    embeds, support = episode(*shape, device=device)
    return embeds, support.mean(-2), support


def test_every_kernel_passes_at_first_use(monkeypatch):
    """As for a user, who does not force them. A fallback's warning is an error here."""
    monkeypatch.delenv("WFSL_FORCE_KERNELS", raising=False)
    monkeypatch.setattr(registration, "devices", Devices(registration.find_faults))
    assert_matches_twin("bound", *problem())


@every_call
def test_results_repeat_bit_for_bit(name):
    arrays = problem((300,), 20, 5, 100, 64)
    first = CALLS[name](*arrays)
    assert all(torch.equal(CALLS[name](*arrays), first) for _ in range(5))


@every_call
def test_work_follows_a_side_stream(name):
    arrays = problem((8,))
    expected = CALLS[name](*arrays)
    late = [torch.zeros_like(array) for array in arrays]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # A kernel on any other stream would read the zeros.
        for target, source in zip(late, arrays, strict=True):
            target.copy_(source)
        found = CALLS[name](*late)
    torch.cuda.synchronize()
    assert torch.equal(found, expected)


@every_call
def test_a_graph_captures_it(name):
    arrays, graph = problem((8,)), torch.cuda.CUDAGraph()
    CALLS[name](*arrays)
    with torch.cuda.graph(graph):
        found = CALLS[name](*arrays)
    for target, source in zip(arrays, problem((8,)), strict=True):
        target.copy_(source)
    graph.replay()
    assert torch.equal(found, CALLS[name](*arrays))


def assert_a_graph_replays(loss_of, leaves):
    """Captures a step's forward and backward passes, and replays them on other values."""

    def step():
        return torch.autograd.grad(loss_of(*leaves), leaves, materialize_grads=True)

    # What torch sets up at first use must be there before the capture, and on its stream.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        first = step()
    with torch.cuda.graph(graph, stream=stream):
        found = step()
    with torch.no_grad():
        for leaf in leaves:
            leaf.add_(torch.randn_like(leaf), alpha=0.1)
    graph.replay()
    torch.testing.assert_close(found, step())
    assert not all(map(torch.equal, found, first))


@every_op
def test_a_graph_captures_a_training_step(name):
    leaves = [array.double().requires_grad_() for array in problem((8,))]
    assert_a_graph_replays(lambda *arrays: OPS[name][0](*arrays).square().sum(), leaves)


@pytest.mark.parametrize("case", ["prototypes labelled", "radii labelled", "bound labelled"])
def test_a_graph_captures_a_step_on_classes_of_unequal_size(case):
    op, arguments = declared_case(case, "cuda", requires_grad=True)
    leaves = [value for value in arguments if getattr(value, "requires_grad", False)]

    def loss_of(*_):
        return sum(output.square().sum() for output in as_tuple(op.registered(*arguments)))

    assert_a_graph_replays(loss_of, leaves)


@pytest.mark.parametrize("case", CASES)
def test_opcheck(case):
    op, arguments = declared_case(case, "cuda", requires_grad=True)
    assert set(torch.library.opcheck(op.registered, arguments).values()) == {"SUCCESS"}


@every_op
@pytest.mark.parametrize(
    "shape", [((70_000,), 2, 2, 3, 4), ((), 5000, 2, 9, 8), ((), 3, 4, 5, 8192)]
)
def test_no_limit_of_the_grid_shows(name, shape):
    assert_matches_twin(name, *problem(*shape))


@every_op
def test_more_than_2_to_the_31_elements(name):
    if torch.cuda.mem_get_info()[0] < 16 * 2**30:
        pytest.skip("needs 16 GiB of GPU memory")
    embeds = torch.randn(16_500, 16, 8192, dtype=torch.float16, device="cuda")
    support = embeds.view(-1, 2, 8, 8192)
    arrays = embeds, support[:, :, 0], support
    assert embeds.numel() > 2**31
    assert torch.equal(OPS[name][0](*arrays)[-2:], OPS[name][0](*(a[-2:] for a in arrays)))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_work_runs_on_the_tensors_device():
    assert_matches_twin("bound", *problem(device="cuda:1"))
    assert torch.cuda.current_device() == 0
