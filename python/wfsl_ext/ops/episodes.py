"""The op behind `evaluate`: samples episodes from a pool, and classifies their queries."""

from typing import Any

import torch
from torch import Tensor

from wfsl_ext import _native
from wfsl_ext._runtime.launch import launch
from wfsl_ext._runtime.registration import define
from wfsl_ext.reference.episodes import episodes as twin


def _allocate(*arguments: Any) -> tuple[Tensor, ...]:
    pool, _order, _starts, ways, _shots, queries, _seed, _first_episode, count = arguments
    shapes = (count, ways), (count, ways), (count, ways, queries)
    return tuple(pool.new_empty(shape, dtype=torch.int32) for shape in shapes)


def _kernel(outputs: tuple[Tensor, ...], *arguments: Any) -> None:
    pool, order, starts, _ways, shots, _queries, seed, first_episode, _count = arguments
    launch(_native.episodes, pool, order, starts, shots, seed, first_episode, *outputs)


episodes_op = define(
    "episodes(Tensor pool, Tensor order, Tensor starts, int ways, int shots, int queries, int seed,"
    " int first_episode, int count) -> (Tensor classes, Tensor hits, Tensor predictions)",
    allocate=_allocate,
    kernel=_kernel,
    twin=twin,
)
