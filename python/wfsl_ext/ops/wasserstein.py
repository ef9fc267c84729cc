"""The op behind `wasserstein`, its gradient, and the choice between its kernels and POT."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.shapes import query_shape
from wfsl_ext._runtime.registration import Op
from wfsl_ext._runtime.self_check import TinyEpisodes
from wfsl_ext._runtime.torch_internals import may_be_transformed
from wfsl_ext.errors import InputError
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.distances_backward import gradients
from wfsl_ext.reference import wasserstein as twins

# Past these numbers of pairs, POT's network simplex can be ahead. Shortest paths suffer most when
# both sets are sizeable and neither size divides the other, since most points are then split.
_MOST_PAIRS, _MOST_UNEVEN_PAIRS, _FEW_POINTS = 512 * 512, 128 * 128, 16
# One warp solves each problem, so larger ones go to the CPU.
_MOST_CUDA_PAIRS = 64 * 64
_MOST_ITERATIONS = 2**31 - 1
_OPTIMAL = 1


def _suits_kernel(shape: Sequence[int], other: Sequence[int]) -> bool:
    fewer, more = sorted((shape[-2], other[-2]))
    if fewer <= 1 or shape[-1] == 1:
        return True
    is_uneven = fewer > _FEW_POINTS and more % fewer != 0
    return fewer * more <= (_MOST_UNEVEN_PAIRS if is_uneven else _MOST_PAIRS)


def _allocate(a: Tensor, b: Tensor, _p: float, _cost: str, with_plan: bool) -> tuple[Tensor, ...]:
    episodes, rows, columns = query_shape(a, b)
    pairs = (rows, columns) if with_plan else (0, 0)
    return (
        a.new_empty(episodes, dtype=result_dtype(a, b)),
        a.new_empty((*episodes, *pairs), dtype=torch.int32),
    )


def _allocate_fast(a: Tensor, b: Any, *_: Any) -> tuple[Tensor, ...] | None:
    shape = a.shape
    other: tuple[int, ...] = getattr(b, "shape", ())
    if len(shape) < 2 or len(other) < 2 or 0 in shape or not _suits_kernel(shape, other):
        return None
    return a.new_empty(shape[:-2]), a.new_empty((*shape[:-2], 0, 0), dtype=torch.int32)


def _scaled(a: Tensor, b: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    a, b = a.to(dtype), b.to(dtype)
    scale = twins.common_scale(a, b)
    return a * scale, b * scale, scale


def _backward(inputs: list[Any], outputs: Any, grads: Any, needed: Any) -> list[Tensor | None]:
    """The optimal plan stays so under a small move, so only the lengths are differentiated."""
    a, b, p, ground_cost, with_plan = inputs
    plan = outputs[1] if with_plan else _op(a.detach(), b.detach(), p, ground_cost, True)[1]
    dtype = result_dtype(a, b)
    x, y, slopes = a, b, plan.to(dtype) / plan.sum((-2, -1), keepdim=True)
    lengths = slopes  # The Manhattan gradient does not read them.
    if p != 1 or ground_cost != "manhattan":
        x, y, _ = _scaled(a, b, dtype)  # The gradient is the same at any scale.
        lengths = distances(x, y, ground_cost)
    if p != 1:
        moves, ratios, longest = twins.relative_lengths(lengths, plan)
        slopes = slopes * moves * ratios ** (p - 1)
        means = (slopes * ratios).sum((-2, -1), keepdim=True)
        slopes = slopes * torch.where(longest == 0, 1, means) ** (1 / p - 1)
    found = gradients(grads[0][..., None, None] * slopes, x, y, lengths, ground_cost, needed)
    return [
        None if gradient is None else gradient.sum_to_size(points.shape)
        for gradient, points in zip(found, (a, b), strict=True)
    ]


def _samples(tiny: TinyEpisodes) -> dict[str, tuple[Any, ...]]:
    return {"usual": (tiny.protos[0], tiny.embeds, 2.0, "euclidean", True)}


_op = Op(
    "wasserstein(Tensor a, Tensor b, float p, str ground_cost, bool with_plan)"
    " -> (Tensor distances, Tensor plan)",
    allocate=_allocate,
    twin=twins.wasserstein,
    samples=_samples,
    backward=_backward,
    keep_outputs=lambda _a, _b, _p, _cost, with_plan: with_plan,
    allocate_fast=_allocate_fast,
)


def try_fast(a: Any, b: Any, p: float, ground_cost: str) -> Tensor | None:
    """The distances between small, finite sets in plain CPU tensors, and otherwise None."""
    outputs = _op.try_fast(a, b, p, ground_cost, False)
    return outputs[0] if outputs else None


def _by_network_simplex(costs: twins.Floats) -> twins.Plan:
    import ot

    rows, columns = costs.shape
    # Whole masses keep the flows exact.
    masses = [np.full(count, float(math.lcm(rows, columns) // count)) for count in costs.shape]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # It becomes the error below.
        plan, log = ot.emd(*masses, costs, numItermax=_MOST_ITERATIONS, log=True)
    if log["result_code"] != _OPTIMAL:
        raise InputError(
            f"the transport solver stopped before the optimum, on sets of {rows:,} and {columns:,} "
            f"points, so the distance is unknown; use fewer points ({log['warning']})"
        )
    return plan.round().astype(np.int32)


def _one_large_distance(a: Tensor, b: Tensor, p: float, ground_cost: str) -> Tensor:
    x, y, scale = _scaled(a, b, torch.float64)
    lengths = distances(x, y, ground_cost)
    plan = torch.from_numpy(twins.optimal_plan(lengths.detach().numpy(), p, _by_network_simplex))
    used = plan > 0 if plan.any() else plan == 0  # Points that are not finite have no plan.
    return (twins.distance_of_plan(lengths[used][None], plan[used][None], p) / scale)[0, 0]


def _large_distances(a: Tensor, b: Tensor, p: float, ground_cost: str) -> Tensor:
    episodes = query_shape(a, b)[0]
    left, right = (points.expand(*episodes, -1, -1) for points in (a, b))
    values = [_one_large_distance(left[i], right[i], p, ground_cost) for i in np.ndindex(episodes)]
    return torch.stack(values).reshape(episodes).to(result_dtype(a, b))


def _transformable_distances(a: Tensor, b: Tensor, p: float, ground_cost: str) -> Tensor:
    """torch.func and forward mode need plain torch, and NumPy cannot read their tensors."""
    plan = _op.registered(a.detach(), b.detach(), p, ground_cost, True)[1]
    x, y, scale = _scaled(a, b, torch.float64)
    values = twins.distance_of_plan(distances(x, y, ground_cost), plan, p) / scale
    return values[..., 0, 0].to(result_dtype(a, b))


def _distances_on_a_line(a: Tensor, b: Tensor, p: float) -> Tensor:
    """Points move in order. The kernel's plan, for a gradient, would list every pair."""
    x, y, scale = _scaled(a, b, torch.float64)
    rows, columns = x.shape[-2], y.shape[-2]
    steps = [torch.arange(0, rows * columns, step, device=x.device) for step in (rows, columns)]
    starts = torch.cat(steps).sort().values
    units = starts.diff(append=starts.new_full((1,), rows * columns))[:, None]
    moves = x.sort(-2).values[..., starts // columns, :] - y.sort(-2).values[..., starts // rows, :]
    return (twins.distance_of_plan(moves.abs(), units, p) / scale)[..., 0, 0].to(result_dtype(a, b))


def set_distances(a: Tensor, b: Tensor, p: float, ground_cost: str) -> Tensor:
    """For checked arguments of any size, on any device. Sets that are not finite give NaN."""
    is_small = a.shape[-2] * b.shape[-2] <= _MOST_CUDA_PAIRS
    with_plan = torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
    if a.shape[-1] == 1 and not is_small and (with_plan or may_be_transformed()):
        return _distances_on_a_line(a, b, p)
    if not (a.is_cpu or a.is_meta or (a.is_cuda and is_small)):
        return set_distances(a.cpu(), b.cpu(), p, ground_cost).to(a.device)
    if may_be_transformed():
        return _transformable_distances(a, b, p, ground_cost)
    may_use_pot = not torch.compiler.is_compiling() and a.is_cpu and a.numel() and b.numel()
    if may_use_pot and not _suits_kernel(a.shape, b.shape):
        return _large_distances(a, b, p, ground_cost)
    return _op(a, b, p, ground_cost, with_plan)[0]
