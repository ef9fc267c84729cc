"""The compiled module, called directly: it refuses what it cannot read, and never crashes."""

import random

import pytest
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from wfsl_ext import _native


def valid_calls():
    x, p, s, r = torch.rand(2, 6, 4), torch.rand(2, 3, 4), torch.rand(2, 9, 4), torch.rand(2, 3)
    order, starts = torch.arange(9), torch.tensor([0, 3, 6, 9])
    shots, targets = torch.tensor([1, 2, 3]), torch.arange(6) % 3
    table, values, new = torch.rand(2, 6, 3), torch.empty(2, 6), torch.empty_like
    ends = values, new(values), new(values)
    ways = torch.empty(5, 2, dtype=torch.int32)
    predictions = torch.empty(5, 2, 1, dtype=torch.int32)
    return {
        "prototypes": [s.view(2, 3, 3, 4), None, None, new(p)],
        "radii": [s, order, starts, new(p), new(r), new(r), new(r)],
        "distances": [x, p, "cosine", table],
        "distances_backward": [table, x, p, table, "euclidean", new(x)],
        "log_probabilities": [x, p, table],
        "bound": [x, p, s, order, starts, shots, targets, values],
        "stability": [x, p, s, order, starts, shots, targets, True, 10, 0.1, 0, *ends],
        "ball_bound": [x, p, r, shots, targets, values],
        "paper_bound": [x, p, r, shots, 1.0, 3, True, values],
        "episodes": [s[0], order, starts, 2, 0, 0, ways, new(ways), predictions],
    }


def call(name, arguments, threads=2):
    capsules = [to_dlpack(a) if isinstance(a, torch.Tensor) else a for a in arguments]
    return getattr(_native, name)(*capsules, threads, 0)


def spoilt(value, rng):
    junk = [None, -1, 0, 2**31, 2**62, -(2**63), 2**70, "x", float("nan"), object(), torch.ones(())]
    if not isinstance(value, torch.Tensor) or value.dim() == 0 or value.numel() == 0:
        return rng.choice(junk)
    dim = rng.randrange(value.dim())
    dtypes = [torch.float64, torch.half, torch.int32, torch.int64, torch.bool, torch.cfloat]
    return rng.choice(
        [
            rng.choice(junk),
            value.narrow(dim, 0, rng.randrange(value.shape[dim])),
            torch.cat([value, value], dim),
            value.select(dim, 0),
            value.unsqueeze(dim),
            value.transpose(0, dim),
            value.narrow(dim, 0, 1).expand(value.shape),
            torch.ones(value.shape, dtype=rng.choice(dtypes)),
            value * rng.choice([-1, 0, 10**9]),
        ]
    )


@pytest.mark.parametrize("name", valid_calls())
def test_spoilt_arguments_are_refused_or_harmless(name):
    assert call(name, valid_calls()[name]) == 0
    rng, refusals = random.Random(0), 0
    for _ in range(600):
        arguments = valid_calls()[name]
        for position in rng.sample(range(len(arguments)), rng.choice([1, 1, 2, 3])):
            arguments[position] = spoilt(arguments[position], rng)
        try:
            call(name, arguments, rng.choice([1, 2, 2, 10**6, 0]))
        except (ValueError, TypeError):
            refusals += 1
    assert 400 < refusals < 600


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, torch.rand(2, 6, 5), "embeds has size 5"),
        (1, torch.ones(2, 3, 4, dtype=torch.int64), "protos must hold floating-point"),
        (3, torch.arange(1, 10), "order names a row that is not there"),
        (4, torch.tensor([0, 3, 3, 9]), "starts must rise strictly"),
        (6, torch.zeros(6, dtype=torch.int32), "targets must hold int64"),
        (7, torch.empty(6, 2).T, "out must be contiguous"),
    ],
)
def test_the_argument_is_named(position, value, message):
    arguments = valid_calls()["bound"]
    arguments[position] = value
    with pytest.raises(ValueError, match=message):
        call("bound", arguments)


def test_a_used_capsule_is_refused():
    arguments = valid_calls()["distances"]
    arguments[0] = to_dlpack(arguments[0])
    from_dlpack(arguments[0])
    with pytest.raises(TypeError, match="embeds must be an unused DLPack capsule"):
        call("distances", arguments)


def test_an_impossible_allocation_is_an_error():
    vast = torch.ones(1, 1).expand(2**30, 2**30)
    with pytest.raises(MemoryError):
        call("ball_bound", [vast[:64], vast, vast[0], None, None, torch.empty(64)])


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="isa must be one of"):
        _native.select_isa("mmx")
