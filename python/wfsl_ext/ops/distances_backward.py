"""The op behind the gradients of `distances` and `log_probabilities`."""

from typing import Any

from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._runtime.gradients import through_twin
from wfsl_ext._runtime.registration import Op
from wfsl_ext._runtime.self_check import TinyEpisodes
from wfsl_ext.reference import distances as twins


def _allocate(grad: Tensor, embeds: Tensor, protos: Tensor, *_: Any) -> Tensor:
    shape = (*grad.shape[:-1], embeds.shape[-1])
    return embeds.new_empty(shape, dtype=result_dtype(embeds, protos))


def _samples(tiny: TinyEpisodes) -> dict[str, tuple[Any, ...]]:
    lengths = twins.distances(tiny.embeds, tiny.protos, "euclidean")
    return {"euclidean": (lengths.sin(), tiny.embeds, tiny.protos, lengths, "euclidean")}


_op = Op(
    "distances_backward(Tensor grad, Tensor embeds, Tensor protos, Tensor distances, str metric)"
    " -> Tensor",
    allocate=_allocate,
    twin=twins.distances_backward,
    samples=_samples,
    backward=through_twin(twins.distances_backward),
)


def gradients(
    grad: Tensor, embeds: Tensor, protos: Tensor, values: Tensor, metric: str, needed: Any
) -> list[Tensor | None]:
    """For `embeds` and `protos`. Every metric is symmetric, so one kernel serves both."""
    sides = (grad, embeds, protos, values), (grad.mT, protos, embeds, values.mT)
    return [
        _op(*side, metric).sum_to_size(side[1].shape) if need else None
        for side, need in zip(sides, needed, strict=False)
    ]
