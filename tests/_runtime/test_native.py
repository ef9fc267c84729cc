"""The compiled module, called directly: it refuses what it cannot read, and never crashes."""

import random

import pytest
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from problems import CASES, declared_case
from wfsl_ext import _native
from wfsl_ext._runtime.launch import as_tuple


def valid_call(case):
    op, arguments = declared_case(case)
    outputs = op.allocate(*arguments[: len(arguments) - op.has_strict])
    return [*op.kernel_inputs(arguments), *as_tuple(outputs)]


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


@pytest.mark.parametrize("case", CASES)
def test_spoilt_arguments_are_refused_or_harmless(case):
    name, valid = case.split()[0], valid_call(case)
    assert call(name, valid) == 0
    rng, refusals = random.Random(0), 0
    for _ in range(600):
        arguments = list(valid)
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
        (0, torch.rand(2, 5, 7), "embeds has size 7"),
        (1, torch.ones(2, 3, 6, dtype=torch.int64), "protos must hold floating-point"),
        (3, torch.arange(1, 13), "order names a row that is not there"),
        (4, torch.tensor([0, 3, 3, 12]), "starts must rise strictly"),
        (6, torch.zeros(5, dtype=torch.int32), "targets must hold int64"),
        (7, torch.empty(5, 2).T, "out must be contiguous"),
    ],
)
def test_the_argument_is_named(position, value, message):
    arguments = valid_call("bound labelled")
    arguments[position] = value
    with pytest.raises(_native.ArgumentError, match=message):
        call("bound", arguments)


def test_a_used_capsule_is_refused():
    arguments = valid_call("distances cosine")
    arguments[0] = to_dlpack(arguments[0])
    from_dlpack(arguments[0])
    with pytest.raises(_native.ArgumentError, match="embeds must be an unused DLPack capsule"):
        call("distances", arguments)


def test_an_impossible_allocation_is_an_error():
    vast = torch.ones(1, 1).expand(2**30, 2**30)
    with pytest.raises(MemoryError):
        call("ball_bound", [vast[:64], vast, vast[0], None, None, torch.empty(64)])


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="isa must be one of"):
        _native.select_isa("mmx")
