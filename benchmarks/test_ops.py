"""Times every tensor op beside its peers, and checks that they did the same work."""

from functools import partial

import pytest
import torch

import peers
from accuracy import error_of, exact_result
from machine import has_onednn, share_of_peak
from workloads import BATCHED, GPU_TARGETS, MAIN_OPS, SHAPES, TARGET_OP, WORKLOADS, data_for

# The speed-ups come from the turns that `measure` takes after these rounds.
pytestmark = pytest.mark.benchmark(max_time=0.1, min_rounds=2)

# The ops whose peers spend their time on the wide shape in a matrix product.
PRODUCTS = ("distances", "prototypes, radii and bound", "paper.bound, centered")


def cases():
    for shape in SHAPES:
        for op, workload in WORKLOADS.items():
            marks = []
            if op not in MAIN_OPS:
                marks.append(pytest.mark.long if shape in BATCHED else pytest.mark.full)
            if op == TARGET_OP and shape in GPU_TARGETS:
                marks.append(pytest.mark.target)
            faiss = ["faiss"] if (op, shape) == ("distances", "wide") else []
            onednn = (
                ["eager oneDNN", "compile oneDNN"] if shape == "wide" and op in PRODUCTS else []
            )
            for contender in ["wfsl_ext", "eager", *workload.others, "compile", *faiss, *onednn]:
                yield pytest.param(op, shape, contender, marks=marks)
    for contender in ["wfsl_ext", "eager", "cdist", "compile", "compile direct"]:
        yield pytest.param("distances", "service", contender)


def faiss_distances(data, threads):
    faiss = pytest.importorskip("faiss")
    if not data.embeds.is_cpu:
        pytest.skip("faiss is a peer on the CPU only")
    faiss.omp_set_num_threads(threads)
    embeds, protos = data.embeds[0].numpy(), data.protos[0].numpy()
    return lambda: torch.from_numpy(faiss.pairwise_distances(embeds, protos))[None]


@pytest.mark.parametrize(("op", "shape", "contender"), list(cases()))
def test_op(op, shape, contender, measure, compiled, summary, threads, device, monkeypatch):
    workload, data = WORKLOADS[op], data_for(shape, device)
    ours = partial(workload.ours, data)
    # The sound bounds are lowered by their rounding allowance, which the peers leave out.
    most_error = 5e-3 if "bound" in op and "paper" not in op else 2e-5
    exact = exact_result(op, shape, device)
    if contender == "wfsl_ext":
        assert error_of(measure(op, shape, contender, ours), exact) < most_error
        if op == TARGET_OP and device.type == "cpu":
            operations = len(data.embeds) * MAIN_OPS[op](SHAPES[shape])
            summary.shares[op, threads, shape] = share_of_peak(ours, operations, 0, device)[0]
        return
    if contender.endswith("oneDNN"):
        if not has_onednn(device):
            pytest.skip("oneDNN is a peer on the CPU only, where torch has it")
        monkeypatch.setattr(peers, "product", peers.product_by_onednn)
    if contender == "faiss":
        theirs = faiss_distances(data, threads)
    else:
        if contender == "compile direct":
            peer = compiled(peers.sqeuclidean_to_fuse)
        elif contender.startswith("compile"):
            peer = compiled(workload.to_compile or workload.eager)
        else:
            peer = workload.others.get(contender, workload.eager)
        theirs = partial(workload.around(peer), *workload.arguments(data))
    assert error_of(measure(op, shape, contender, theirs, ours), exact) < most_error
