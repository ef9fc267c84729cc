"""The check that a CUDA device's kernels get at first use, tried here on the CPU's."""

import warnings

import pytest
import torch

import wfsl_ext
from problems import REGISTERED
from wfsl_ext import _native
from wfsl_ext._runtime.devices import Devices
from wfsl_ext._runtime.launch import as_tuple
from wfsl_ext._runtime.registration import find_faults
from wfsl_ext._runtime.self_check import find_fault

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)


def test_python_declares_the_ops_that_the_extension_has():
    assert sorted(REGISTERED) == sorted(_native.OPS)


@pytest.mark.parametrize("name", _native.OPS)
def test_every_kernel_passes_its_check(name, device):
    state = torch.get_rng_state()
    fault = REGISTERED[name].find_fault(device)
    assert fault is None, f"the {name} kernel fails its check: {fault}"
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", _native.OPS)
def test_the_check_names_the_op_and_the_cause(name, monkeypatch):
    op = REGISTERED[name]
    run_kernel = op.run_kernel

    def refused(*_):
        raise RuntimeError("driver is too old\nFor debugging, consider...")

    def wrong(*arguments):
        first, *rest = as_tuple(run_kernel(*arguments))
        return first * 1.01 if first.is_floating_point() else first.flip(0), *rest

    assert find_fault(refused, op.twin, op.samples, CPU) == "driver is too old"
    monkeypatch.setattr(op, "run_kernel", wrong)
    assert find_faults(CPU) == {name: "the values differ from those of plain torch"}


@pytest.fixture
def mock_gpu(monkeypatch):
    state = {"capturing": False, "faults": {}, "checks": 0}

    def check(_device):
        state["checks"] += 1
        return state["faults"]

    monkeypatch.delenv("WFSL_FORCE_KERNELS", raising=False)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: state["capturing"])
    state["check"] = check
    return state


def test_a_device_is_checked_once_and_never_inside_a_graph(mock_gpu):
    made = Devices(mock_gpu["check"], has_cuda=True)
    for capturing, checks in [(True, 0), (False, 1), (False, 1)]:
        mock_gpu["capturing"] = capturing
        assert made.has_kernel("radii", CUDA)
        assert mock_gpu["checks"] == checks


@pytest.mark.parametrize(
    ("has_cuda", "cause"), [(True, r"bound, radii \(driver is too old\)"), (False, "nvcc on PATH")]
)
def test_a_device_that_fails_warns_once(has_cuda, cause, mock_gpu):
    made = Devices(mock_gpu["check"], has_cuda)
    mock_gpu["faults"] = dict.fromkeys(["bound", "radii"], "driver is too old")
    with pytest.warns(wfsl_ext.FallbackWarning, match=cause):
        assert not made.has_kernel("radii", CUDA)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not made.has_kernel("bound", CUDA)


def test_only_the_op_that_failed_moves_to_its_twin(mock_gpu):
    made, mock_gpu["faults"] = Devices(mock_gpu["check"], True), {"radii": "the values differ"}
    with pytest.warns(wfsl_ext.FallbackWarning, match=r"check: radii \(the values differ\)\."):
        assert [name for name in REGISTERED if not made.has_kernel(name, CUDA)] == ["radii"]


def test_forced_kernels_never_give_way_to_a_twin(mock_gpu, monkeypatch):
    monkeypatch.setenv("WFSL_FORCE_KERNELS", "1")
    mock_gpu["faults"] = {"radii": "the values differ"}
    assert Devices(mock_gpu["check"], has_cuda=True).has_kernel("radii", CUDA)
    assert mock_gpu["checks"] == 0
    with pytest.raises(RuntimeError, match=r"WFSL_FORCE_KERNELS is set.*without CUDA kernels"):
        Devices(mock_gpu["check"], has_cuda=False).has_kernel("radii", CUDA)
