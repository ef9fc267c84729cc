"""The check that a CUDA device's kernels get at first use, tried here on the CPU's."""

import warnings

import pytest
import torch

import wfsl_ext
from problems import REGISTERED
from wfsl_ext import _native
from wfsl_ext._runtime.devices import Devices
from wfsl_ext._runtime.launch import as_tuple
from wfsl_ext._runtime.self_check import find_fault

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)


def test_python_declares_the_ops_that_the_extension_has():
    assert sorted(REGISTERED) == sorted(_native.OPS)


@pytest.mark.parametrize("name", _native.OPS)
def test_every_kernel_passes_its_check(name, device):
    state = torch.get_rng_state()
    assert REGISTERED[name].find_fault(device) is None
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", _native.OPS)
def test_the_check_names_the_cause(name):
    op = REGISTERED[name]

    def refused(*_):
        raise RuntimeError("driver is too old")

    def wrong(*arguments):
        first, *rest = as_tuple(op.run_kernel(*arguments))
        return first * 1.01 if first.is_floating_point() else first.flip(0), *rest

    assert find_fault(name, refused, op.twin, op.samples, CPU) == "driver is too old"
    assert f"{name} kernel disagrees" in find_fault(name, wrong, op.twin, op.samples, CPU)


@pytest.fixture
def mock_gpu(monkeypatch):
    state = {"capturing": False, "fault": None, "checks": 0}

    def check(_device):
        state["checks"] += 1
        return state["fault"]

    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: state["capturing"])
    state["check"] = check
    return state


def test_a_device_is_checked_once_and_never_inside_a_graph(mock_gpu):
    made = Devices(mock_gpu["check"], has_cuda=True)
    for capturing, checks in [(True, 0), (False, 1), (False, 1)]:
        mock_gpu["capturing"] = capturing
        assert made.has_kernels(CUDA)
        assert mock_gpu["checks"] == checks


@pytest.mark.parametrize(("has_cuda", "cause"), [(True, "too old"), (False, "nvcc on PATH")])
def test_a_device_that_fails_warns_once(has_cuda, cause, mock_gpu):
    made, mock_gpu["fault"] = Devices(mock_gpu["check"], has_cuda), "driver is too old"
    with pytest.warns(wfsl_ext.FallbackWarning, match=cause):
        assert not made.has_kernels(CUDA)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not made.has_kernels(CUDA)
