"""The calls that are profiled, with the least work that each must do.

As a program it makes each call once on the device that it is given, for a profiler such as ncu.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

import wfsl_ext
from accuracy import as_tuple
from timing import Call
from workloads import (
    BATCHED,
    MAIN_OPS,
    POOLS,
    SHAPES,
    TARGET_OP,
    WORKLOADS,
    Shape,
    data_for,
    pool_for,
)

_PAIRS = MAIN_OPS["distances"]

# The least floating-point operations of one episode. Those of `stability` depend on the values.
_OPERATIONS: dict[str, Callable[[Shape], int]] = {
    "prototypes": lambda s: s.ways * s.shots * s.width,
    "radii": MAIN_OPS["radii"],
    "distances": _PAIRS,
    "distances and backward": lambda s: 3 * _PAIRS(s),
    "log_probabilities": _PAIRS,
    "bound": MAIN_OPS[TARGET_OP],
    "bound, tensor radii": _PAIRS,
    "paper.bound, centered": _PAIRS,
}

CASES = [
    *((op, shape) for shape in (*BATCHED, "wide") for op in _OPERATIONS),
    *(("stability", shape) for shape in BATCHED),
    *(("evaluate", shape) for shape in POOLS),
]


class Work(NamedTuple):
    call: Call
    size: int  # The bytes of each input and output, once.
    operations: int


def _bytes_of(*values: object) -> int:
    return sum(value.nbytes for value in values if isinstance(value, torch.Tensor))


def work_of(op: str, shape: str, device: torch.device) -> Work:
    """Makes the call once, to see its results."""
    if op == "evaluate":
        pool, labels, task = pool_for(shape, device)
        call = partial(wfsl_ext.evaluate, pool, labels, **task)
        queries = sum(call().class_queries.values())
        operations = 2 * queries * task["ways"] * pool.shape[1]
        return Work(call, pool.nbytes + 4 * queries, operations)
    data = data_for(shape, device)
    if op == "stability":  # It starts with the work of `bound`.
        call, op = partial(wfsl_ext.stability, data.embeds, data.protos, data.radii), "bound"
    else:
        call = partial(WORKLOADS[op].ours, data)
    size = _bytes_of(*WORKLOADS[op].arguments(data), *as_tuple(call()))
    return Work(call, size, len(data.embeds) * _OPERATIONS[op](SHAPES[shape]))


if __name__ == "__main__":
    for case in CASES:
        print("{}: {}".format(*case), flush=True)
        work_of(*case, torch.device(sys.argv[1]))
