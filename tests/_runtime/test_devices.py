"""The check that a CUDA device's kernels get at first use, tried here on the CPU's."""

import warnings

import pytest
import torch

import wfsl_ext
from wfsl_ext._runtime import devices as module
from wfsl_ext._runtime.devices import Devices, devices
from wfsl_ext._runtime.self_check import find_fault

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)


def test_every_kernel_passes_its_check(device):
    wfsl_ext.build_info()  # Loads every op.
    state = torch.get_rng_state()
    assert [find_fault(*op, device) for op in devices._ops] == [None] * 10
    assert torch.equal(torch.get_rng_state(), state)


def test_the_check_names_the_cause():
    name, kernel, twin = next(op for op in devices._ops if op[0] == "bound")

    def refused(*_):
        raise RuntimeError("driver is too old")

    assert find_fault(name, refused, twin, CPU) == "driver is too old"
    assert "disagrees" in find_fault(name, lambda *a: kernel(*a) * 1.01, twin, CPU)


@pytest.fixture
def mock_gpu(monkeypatch):
    state = {"capturing": False, "fault": None, "checks": 0}

    def check(*_):
        state["checks"] += 1
        return state["fault"]

    monkeypatch.setattr(module, "find_fault", check)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: state["capturing"])
    return state


def devices_with_one_op(has_cuda=True):
    made = Devices(has_cuda)
    made.add_op("bound", None, None)
    return made


def test_a_device_is_checked_once_and_never_inside_a_graph(mock_gpu):
    made = devices_with_one_op()
    for capturing, checks in [(True, 0), (False, 1), (False, 1)]:
        mock_gpu["capturing"] = capturing
        assert made.has_kernels(CUDA)
        assert mock_gpu["checks"] == checks


@pytest.mark.parametrize(("has_cuda", "cause"), [(True, "too old"), (False, "nvcc on PATH")])
def test_a_device_that_fails_warns_once(has_cuda, cause, mock_gpu):
    made, mock_gpu["fault"] = devices_with_one_op(has_cuda), "driver is too old"
    with pytest.warns(wfsl_ext.FallbackWarning, match=cause):
        assert not made.has_kernels(CUDA)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not made.has_kernels(CUDA)
