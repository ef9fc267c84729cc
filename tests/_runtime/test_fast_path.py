"""A call that goes straight to its kernel ends as it would have by the long way."""

import random
import subprocess
import sys
import warnings

import pytest
import torch
from torch.overrides import TorchFunctionMode

import wfsl_ext
from problems import OPS, episode
from wfsl_ext import _native
from wfsl_ext._runtime import registration, torch_internals
from wfsl_ext._runtime.fast_path import fast_path, one_for_each_pair


class LongWay(TorchFunctionMode):
    def __torch_function__(self, function, _types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", OPS)
def test_plain_calls_pass_the_dispatcher_by(name, monkeypatch):
    embeds, support = episode((2,))
    arguments = embeds, support.mean(-2), support
    with LongWay():
        expected = OPS[name][0](*arguments)
    monkeypatch.delattr(registration.Op, "__call__")
    assert torch.equal(OPS[name][0](*arguments), expected)


@pytest.mark.parametrize("error", [AttributeError, IndexError, RuntimeError, TypeError, ValueError])
def test_a_bug_is_not_swallowed(error):
    def broken(*_):
        raise error("a bug")

    for kernel, allocate in [(broken, one_for_each_pair), (_native.log_probabilities, broken)]:
        with pytest.raises(error, match="a bug"):
            fast_path(kernel, allocate)(torch.eye(2), torch.eye(2))


PRIVATE_NAMES = [
    "_C.DispatchKey",
    "_C.DispatchKeySet",
    "_C._dispatch_tls_local_include_set",
    "_C._dispatch_keys",
    "_C._is_torch_function_mode_enabled",
    "_C._autograd._profiler_enabled",
]


@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_a_torch_without_a_private_name_has_no_fast_path(name, monkeypatch):
    assert torch_internals.dispatch_state() is not None
    monkeypatch.delattr(f"torch.{name}")
    attempt = fast_path(_native.log_probabilities, one_for_each_pair)
    assert attempt(torch.eye(2), torch.eye(2)) is None


def test_a_torch_without_them_imports_and_computes():
    script = """
import torch
del torch._C._dispatch_tls_local_include_set, torch._C._autograd._profiler_enabled
del torch._C._are_functorch_transforms_active, torch.autograd.forward_ad._current_level
import wfsl_ext
print(wfsl_ext.distances(torch.eye(2), torch.eye(2)).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == "[[0.0, 2.0], [2.0, 0.0]]"


def _radii(support):
    measured = wfsl_ext.radii(support)
    return torch.cat([measured.centers.flatten(), measured.w1.flatten(), measured.winf.flatten()])


CALLS = {
    "prototypes": lambda x, p, s, r, k, t: wfsl_ext.prototypes(s),
    "radii": lambda x, p, s, r, k, t: _radii(s),
    "distances": lambda x, p, s, r, k, t: wfsl_ext.distances(x, p),
    "log_probabilities": lambda x, p, s, r, k, t: wfsl_ext.log_probabilities(x, p),
    "bound": lambda x, p, s, r, k, t: wfsl_ext.bound(x, p, wfsl_ext.radii(s), shots=k, targets=t),
    "ball_bound": lambda x, p, s, r, k, t: wfsl_ext.bound(x, p, r, shots=k, targets=t),
    "paper": lambda x, p, s, r, k, t: wfsl_ext.paper.bound(x, p, r, shots=k),
    "paper_radii": lambda x, p, s, r, k, t: wfsl_ext.paper.bound(x, p, wfsl_ext.radii(s)),
}
CHANGES = [
    *(lambda a, dtype=dtype: a.to(dtype) for dtype in (torch.float64, torch.half, torch.int64)),
    *(lambda a, value=value: value for value in (None, True, 0, 3, -1, 2**31, 2**70, 2.0, "3")),
    lambda a: a[0],
    lambda a: a[:1],
    lambda a: a[:0],
    lambda a: a[..., :1],
    lambda a: a[..., :0],
    lambda a: a[None],
    lambda a: torch.stack([a, a]),
    lambda a: a.flatten()[0],
    lambda a: a.movedim(0, -1).contiguous().movedim(-1, 0),
    lambda a: a * 0,
    lambda a: -a,
    lambda a: a.numpy(),
    lambda a: a.to_sparse(),
    lambda a: torch.nn.Parameter(a, requires_grad=a.is_floating_point()),
]


def outcome(call, arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = call(*arguments)
        except (wfsl_ext.InputError, TypeError) as error:
            return type(error), str(error)
    values = found.nan_to_num(-7).tolist()
    return found.dtype, found.shape, found.requires_grad, values, [w.category for w in caught]


@pytest.mark.parametrize("name", CALLS)
def test_odd_arguments_give_the_same_result_or_error(name):
    embeds, support = episode((2,))
    sizes, shots, targets = torch.rand(2, 4), torch.tensor([1, 2, 3, 4]), torch.arange(7) % 4
    usual = [embeds, support.mean(-2), support, sizes, shots, targets]
    singles = [[(place, change)] for place in range(len(usual)) for change in CHANGES]
    draw = random.Random(0)
    for changes in singles + [draw.choice(singles) + draw.choice(singles) for _ in range(150)]:
        arguments = list(usual)
        for place, change in changes:
            arguments[place] = change(usual[place])
        with LongWay():
            expected = outcome(CALLS[name], arguments)
        assert outcome(CALLS[name], arguments) == expected
