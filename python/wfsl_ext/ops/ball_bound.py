"""The op behind `bound` when it is given one radius for each class."""

from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext._core.shapes import query_shape, with_vector
from wfsl_ext._runtime.fast_path import one_for_each_query
from wfsl_ext._runtime.registration import Op
from wfsl_ext.ops.ball_bound_backward import backward
from wfsl_ext.reference.ball_bound import ball_bound as twin


def allocate_bounds(
    embeds: Tensor, protos: Tensor, radii: Tensor, shots: Tensor | None, targets: Tensor | None
) -> Tensor:
    episodes, queries, classes = query_shape(embeds, protos)
    episodes = with_vector(episodes, "radii", radii, classes, "class")
    episodes = with_vector(episodes, "shots", shots, classes, "class")
    episodes = with_vector(episodes, "targets", targets, queries, "query")
    return embeds.new_empty((*episodes, queries), dtype=result_dtype(embeds, protos, radii))


ball_bound_op = Op(
    "ball_bound(Tensor embeds, Tensor protos, Tensor radii, Tensor? shots, Tensor? targets,"
    " bool strict) -> Tensor",
    allocate=allocate_bounds,
    twin=twin,
    samples=lambda tiny: {
        "nearest": (tiny.embeds, tiny.protos, tiny.radii, None, None),
        "targets": (tiny.embeds, tiny.protos, tiny.radii, tiny.shots, tiny.targets),
    },
    backward=backward,
    allocate_fast=one_for_each_query,
)
