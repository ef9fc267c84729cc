"""Distances from queries to prototypes, by direct differences, and their gradient."""

import torch
from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext.reference.chunks import map_chunks
from wfsl_ext.reference.precision import norm, root


def _differences(embeds: Tensor, protos: Tensor, chunk: slice) -> Tensor:
    return embeds[..., chunk, None, :] - protos[..., None, :, :]


def squared_distances(embeds: Tensor, protos: Tensor) -> Tensor:
    return map_chunks(
        lambda chunk: _differences(embeds, protos, chunk).square().sum(-1), -2, embeds, protos
    )


def _directions(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Unit vectors, and the reciprocal norms. Both are 0 for a zero row."""
    norms = norm(rows)[..., None]
    reciprocal = torch.where(norms == 0, 0, 1 / torch.where(norms == 0, 1, norms))
    return rows * reciprocal, reciprocal


def distances(embeds: Tensor, protos: Tensor, metric: str = "sqeuclidean") -> Tensor:
    x, p = widen(embeds), widen(protos)
    if metric == "manhattan":
        result = map_chunks(lambda chunk: _differences(x, p, chunk).abs().sum(-1), -2, x, p)
    elif metric == "cosine":
        (x, x_reciprocal), (p, p_reciprocal) = _directions(x), _directions(p)
        squares = squared_distances(x, p)
        either_is_zero = (x_reciprocal == 0) | (p_reciprocal.mT == 0)
        result = torch.where(either_is_zero, 1 + 0 * squares, squares / 2)
    else:
        squares = squared_distances(x, p)
        result = root(squares) if metric == "euclidean" else squares
    return result.to(result_dtype(embeds, protos))


def distances_backward(
    grad: Tensor, embeds: Tensor, protos: Tensor, values: Tensor, metric: str
) -> Tensor:
    """The gradient for `embeds`, given the one for the distances `values`."""
    weights, x, p = widen(grad), widen(embeds), widen(protos)
    if metric == "sqeuclidean":
        weights = 2 * weights
    elif metric == "euclidean":
        weights = torch.where(values == 0, 0, weights / torch.where(values == 0, 1, values))
    elif metric == "cosine":
        (x, reciprocal), (p, _) = _directions(x), _directions(p)

    def pull(chunk: slice) -> Tensor:
        slopes = _differences(x, p, chunk)
        if metric == "manhattan":
            slopes = torch.where(slopes.isnan(), slopes, slopes.sign())
        return (weights[..., chunk, :, None] * slopes).sum(-2)

    result = map_chunks(pull, -2, x, p)
    if metric == "cosine":
        result = (result - x * (result * x).sum(-1, keepdim=True)) * reciprocal
    return result.to(result_dtype(embeds, protos))
