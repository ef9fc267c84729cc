"""Takes queries a few at a time, so that a twin's intermediate arrays stay small."""

from collections.abc import Callable

import torch
from torch import Tensor

MOST_ELEMENTS = 1 << 24


def query_chunks(embeds: Tensor, *partners: Tensor) -> list[slice]:
    """Slices of the queries. Each query is taken to meet every element of every partner."""
    queries = embeds.shape[-2]
    shared_episodes = embeds.shape[:-2].numel() * partners[0].shape[-2:].numel()
    per_query = max(1, shared_episodes, *(partner.numel() for partner in partners))
    if queries * per_query <= MOST_ELEMENTS:
        return [slice(None)]
    length = max(1, MOST_ELEMENTS // per_query)
    return [slice(start, start + length) for start in range(0, queries, length)]


def map_chunks(
    function: Callable[[slice], Tensor], dim: int, embeds: Tensor, *partners: Tensor
) -> Tensor:
    return torch.cat([function(chunk) for chunk in query_chunks(embeds, *partners)], dim)
