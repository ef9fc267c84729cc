"""How far an op's result is from the same work done in float64."""

import functools
from typing import Any

import torch
from torch import Tensor

from workloads import WORKLOADS, data_for


def as_tuple(value: Any) -> tuple[Tensor, ...]:
    return value if isinstance(value, tuple) else (value,)


@functools.lru_cache(maxsize=1)
def exact_result(op: str, shape: str, device: torch.device) -> Any:
    workload = WORKLOADS[op]
    arguments = workload.arguments(data_for(shape, device))
    in_float64 = (value.double() if torch.is_tensor(value) else value for value in arguments)
    return workload.around(workload.eager)(*in_float64)


def error_of(found: Any, exact: Any) -> float:
    """The largest, relative to the exact value or, if that is larger, to the median one."""
    errors = []
    for values, truth in zip(as_tuple(found), as_tuple(exact), strict=True):
        # With many classes Eq. 26 overflows float32, and the bound from a tensor underflows it.
        same = values.isinf() & (values == truth.float())
        typical = truth.abs().flatten()[:100_000].median().clamp(min=1e-30)
        scale = truth.abs().clamp(min=typical)
        errors.append(((values - truth) / scale).masked_fill(same, 0).abs().max())
    return torch.stack(errors).max().item()
