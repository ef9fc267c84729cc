"""A call that goes straight to its kernel ends as it would have by the long way."""

import random
import warnings

import pytest
import torch
from torch.overrides import TorchFunctionMode

import wfsl_ext
from problems import OPS, episode


class LongWay(TorchFunctionMode):
    def __torch_function__(self, function, _types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", OPS)
def test_plain_calls_pass_the_dispatcher_by(name, monkeypatch):
    embeds, support = episode((2,))
    arguments = embeds, support.mean(-2), support
    with LongWay():
        expected = OPS[name][0](*arguments)
    monkeypatch.delattr(torch._C, "_AutoDispatchBelowAutograd")
    assert torch.equal(OPS[name][0](*arguments), expected)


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
