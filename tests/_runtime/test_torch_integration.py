"""The ops as torch sees them: opcheck, compile, export, and devices with no kernels."""

import subprocess
import sys
import warnings

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import wfsl_ext
from problems import CASES, OPS, declared_case, episode
from wfsl_ext._runtime import registration
from wfsl_ext._runtime.devices import Devices

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("case", CASES)
def test_opcheck(case):
    op, arguments = declared_case(case, requires_grad=True)
    assert set(torch.library.opcheck(op.registered, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("case", CASES)
def test_a_device_with_no_kernels_runs_the_twin_and_warns_once(case, monkeypatch):
    monkeypatch.setattr(registration, "devices", Devices(lambda _: None))
    declared, arguments = declared_case(case)
    op = declared.registered
    # The dispatch key of a device that we have no kernels for.
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.XPU)
    with torch.no_grad():
        with pytest.warns(wfsl_ext.FallbackWarning, match="slower plain torch"):
            found = op.redispatch(keys, *arguments)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            op.redispatch(keys, *arguments)
        torch.testing.assert_close(found, op(*arguments), rtol=1e-4, atol=1e-5)


def everything(embeds, support):
    protos, radii = wfsl_ext.prototypes(support), wfsl_ext.radii(support)
    values = [OPS[name][0](embeds, protos, support) for name in OPS]
    return [*values, wfsl_ext.paper.bound(embeds / 9, protos, radii), radii.counts]


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_op_compiles_into_one_graph(dynamic):
    torch.compiler.reset()
    compiled = torch.compile(everything, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for queries in (7, 10):
        arrays = episode((2,), queries=queries)
        torch.testing.assert_close(compiled(*arrays), everything(*arrays))


# Probing the instruction sets and starting a pool of compilers are slow, and show nothing of ours.
INDUCTOR = {"options": {"cpp.vec_isa_ok": False, "compile_threads": 1}}


@pytest.mark.parametrize("backend", ["inductor", "aot_eager"])
def test_training_through_a_compiled_function(backend):
    def loss(embeds, support):
        protos, radii = wfsl_ext.prototypes(support), wfsl_ext.radii(support)
        scores = wfsl_ext.log_probabilities(embeds, protos)[..., 0]
        bounds = wfsl_ext.bound(embeds, protos, radii)
        return (scores * bounds).sum()

    torch.compiler.reset()
    arrays = [array.requires_grad_() for array in episode()]
    options = INDUCTOR if backend == "inductor" else {}
    compiled = torch.compile(loss, fullgraph=True, backend=backend, **options)
    found, expected = (torch.autograd.grad(call(*arrays), arrays) for call in (compiled, loss))
    assert all(gradient.any() for gradient in expected)
    torch.testing.assert_close(found, expected)


def test_radii_cross_the_edge_of_a_compiled_function():
    embeds, support = episode()
    made = torch.compile(wfsl_ext.radii, fullgraph=True, backend="aot_eager")(support)
    labelled = wfsl_ext.radii(support.flatten(0, 1), torch.arange(12) // 3)
    compiled = torch.compile(wfsl_ext.bound, fullgraph=True, backend="aot_eager")
    expected = wfsl_ext.bound(embeds, made.centers, wfsl_ext.radii(support))
    for radii in (made, labelled):
        assert torch.equal(wfsl_ext.bound(embeds, made.centers, radii), expected)
        assert torch.equal(compiled(embeds, made.centers, radii), expected)
    support += 1
    with pytest.raises(wfsl_ext.InputError, match="changed in place"):
        wfsl_ext.bound(embeds, made.centers, made)


def test_bad_values_give_nan_in_a_graph():
    torch.compiler.reset()
    compiled = torch.compile(wfsl_ext.bound, fullgraph=True, backend="aot_eager")
    embeds, protos = torch.zeros(2, 1), torch.tensor([[0.0], [9.0]])
    assert compiled(embeds, protos, torch.tensor([1.0, -1.0])).isnan().all()
    assert compiled(embeds, protos, torch.tensor([1.0, 0.0])).tolist() == [0, 0]
    found = compiled(embeds, protos, torch.ones(2), targets=torch.tensor([0, 2]))
    assert found.isnan().tolist() == [False, True]


def test_lists_and_arrays_go_into_a_graph():
    embeds, support = episode(queries=3)

    def bounds(embeds):
        radii = wfsl_ext.radii(support)
        by_points = wfsl_ext.bound(embeds, radii.centers, radii, shots=[1, 2, 3, 4])
        return by_points, wfsl_ext.bound(embeds, radii.centers, [0.5] * 4, targets=[0, 1, 2])

    compiled = torch.compile(bounds, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(embeds.numpy()), bounds(embeds))


def test_export():
    class Head(torch.nn.Module):
        def forward(self, embeds, radii):
            return wfsl_ext.bound(embeds, radii.centers, radii)

    embeds, support = episode()
    arguments = embeds, wfsl_ext.radii(support)
    exported = torch.export.export(Head(), arguments).module()
    assert torch.equal(exported(*arguments), Head()(*arguments))


@pytest.mark.parametrize("imports", ["torch, wfsl_ext", "wfsl_ext.ops, torch"])
def test_a_saved_graph_finds_its_ops(imports, tmp_path):
    class Head(torch.nn.Module):
        def forward(self, embeds):
            return wfsl_ext.paper.bound(embeds, embeds, embeds[0], support_radius=9.0)

    torch.export.save(torch.export.export(Head(), (torch.eye(2),)), tmp_path / "head.pt2")
    script = f"import {imports}; print(torch.export.load('head.pt2').module()(torch.eye(2)))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == str(Head()(torch.eye(2)))


def test_meta_tensors_give_shapes():
    arrays = episode((2,))
    shapes = [value.shape for value in everything(*(array.to("meta") for array in arrays))]
    assert shapes == [value.shape for value in everything(*arrays)]


def test_vmap_keeps_gradients():
    embeds, support = episode((3,))
    protos = support.mean(-2).requires_grad_()
    found, expected = (
        torch.autograd.grad(function(embeds, protos).sum(), protos)
        for function in (torch.vmap(wfsl_ext.distances), wfsl_ext.distances)
    )
    torch.testing.assert_close(found, expected)


def test_what_watches_torch_sees_the_ops():
    """Plain calls go round the dispatcher, and these must not."""
    embeds, support = episode()
    seen = []

    def record(_mode, function, _types, args=(), kwargs=None):
        seen.append(str(function))
        return function(*args, **kwargs or {})

    for base, hook in ((TorchDispatchMode, "dispatch"), (TorchFunctionMode, "function")):
        with type("Recorder", (base,), {f"__torch_{hook}__": record})():
            wfsl_ext.prototypes(support)
    assert seen.count("wfsl_ext.prototypes.default") == 2

    with torch.autograd.profiler.profile() as profile:
        protos = wfsl_ext.prototypes(support)
    assert "wfsl_ext::prototypes" in [event.name for event in profile.function_events]
    assert torch.equal(wfsl_ext.prototypes(torch._neg_view(support)), -protos)
    traced = make_fx(lambda a, b: wfsl_ext.distances(a, b))(embeds, protos)
    assert torch.equal(traced(-embeds, protos), wfsl_ext.distances(-embeds, protos))
