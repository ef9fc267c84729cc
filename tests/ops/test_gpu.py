"""What only a real GPU can show: streams, graphs, repeatability and sheer size."""

from functools import partial

import pytest
import torch

import image_files
import wfsl_ext
from problems import CASES, OPS, assert_matches_twin, declared_case, episode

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


@pytest.mark.parametrize("backbone", ["conv4", "resnet7"])
def test_a_protonet_trains(backbone, tmp_path):
    image_files.split_folders(tmp_path / "data", image_files.pictures_of())
    data = wfsl_ext.protonet.open_dataset("folder", tmp_path / "data", size=32)
    recipe = wfsl_ext.protonet.recipe_for(data, episodes=60, validate_every=20)
    run = wfsl_ext.protonet.train(data, backbone, tmp_path / "run", recipe)
    assert run.record.machine["device"] == "cuda"
    assert run.record.history[-1].loss < run.record.history[0].loss / 2
