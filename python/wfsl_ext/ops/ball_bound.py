"""The op behind `bound` when it is given one radius a class."""

from typing import Any

from torch import Tensor

from wfsl_ext import _native
from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.shapes import query_shape, with_vector
from wfsl_ext._runtime.bad_values import never_strict, report
from wfsl_ext._runtime.gradients import through_twin_by_query
from wfsl_ext._runtime.launch import launch
from wfsl_ext._runtime.registration import define
from wfsl_ext.reference.ball_bound import ball_bound as twin


def allocate_bounds(
    embeds: Tensor, protos: Tensor, radii: Tensor, shots: Tensor | None, targets: Tensor | None
) -> Tensor:
    episodes, queries, classes = query_shape(embeds, protos)
    episodes = with_vector(episodes, "radii", radii, classes, "class")
    episodes = with_vector(episodes, "shots", shots, classes, "class")
    episodes = with_vector(episodes, "targets", targets, queries, "query")
    return embeds.new_empty((*episodes, queries), dtype=result_dtype(embeds, protos, radii))


def _kernel(out: Tensor, *arguments: Any) -> None:
    embeds, protos, radii, shots, targets, strict = arguments
    findings = launch(_native.ball_bound, embeds, protos, radii, shots, targets, out)
    if findings and strict:
        report(findings, protos.shape[-2], shots, targets, radii)


_twin = never_strict(twin)
ball_bound_op = define(
    "ball_bound(Tensor embeds, Tensor protos, Tensor radii, Tensor? shots, Tensor? targets,"
    " bool strict) -> Tensor",
    allocate=lambda *arguments: allocate_bounds(*arguments[:-1]),
    kernel=_kernel,
    twin=_twin,
    backward=through_twin_by_query(_twin, targets_at=4),
)
