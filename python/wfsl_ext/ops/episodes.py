"""The op behind `evaluate`: samples episodes from a pool, and classifies their queries."""

from typing import Any

import torch
from torch import Tensor

from wfsl_ext._runtime.registration import Op
from wfsl_ext.reference.episodes import episodes as twin


def _allocate(*arguments: Any) -> tuple[Tensor, ...]:
    pool, _order, _starts, ways, _shots, queries, _seed, _first_episode, count = arguments
    shapes = (count, ways), (count, ways), (count, ways, queries)
    return tuple(pool.new_empty(shape, dtype=torch.int32) for shape in shapes)


episodes_op = Op(
    "episodes(Tensor pool, Tensor order, Tensor starts, int ways, int shots, int queries, int seed,"
    " int first_episode, int count) -> (Tensor classes, Tensor hits, Tensor predictions)",
    allocate=_allocate,
    twin=twin,
    samples=lambda tiny: {"usual": (tiny.labelled[0][0], *tiny.labelled[1:3], 2, 2, 1, 0, 0, 5)},
    kernel_omits=("ways", "queries", "count"),
)
