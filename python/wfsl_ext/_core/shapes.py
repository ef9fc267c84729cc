"""Checks that an op's shapes fit together, and finds the shape of its episodes."""

from collections.abc import Sequence

from torch import Tensor

from wfsl_ext.errors import InputError

Shape = tuple[int, ...]


def _wrong_shape(name: str, tensor: Tensor, expected: str) -> InputError:
    return InputError(f"{name} must have shape {expected}, got {list(tensor.shape)}")


def broadcast(episodes: Shape, name: str, leading: Shape) -> Shape:
    """The episodes once one more argument, with these leading dimensions, takes part."""
    if len(leading) == 0 or (len(leading) == len(episodes) and leading == episodes):
        return episodes
    dims = max(len(episodes), len(leading))
    pairs = list(
        zip(*((1,) * (dims - len(s)) + tuple(s) for s in (episodes, leading)), strict=True)
    )
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise InputError(
            f"the leading dimensions of {name}, {list(leading)}, do not broadcast with those of "
            f"the other arguments, {list(episodes)}"
        )
    return tuple(b if a == 1 else a for a, b in pairs)


def query_shape(embeds: Tensor, protos: Tensor) -> tuple[Shape, int, int]:
    """The episodes, the number of queries and the number of classes."""
    rows, columns = tuple(embeds.shape), tuple(protos.shape)
    if len(rows) < 2:
        raise _wrong_shape("embeds", embeds, "[..., queries, width]")
    if len(columns) < 2 or columns[-2] == 0 or columns[-1] == 0:
        raise _wrong_shape("protos", protos, "[..., classes, width], with neither of them 0")
    if rows[-1] != columns[-1]:
        raise InputError(f"embeds has width {rows[-1]}, but protos has width {columns[-1]}")
    return broadcast(rows[:-2], "protos", columns[:-2]), rows[-2], columns[-2]


def support_shape(
    support: Tensor, order: Tensor | None, sizes: Sequence[int]
) -> tuple[Shape, int, int]:
    """The episodes, the number of classes and the width."""
    shape = tuple(support.shape)
    trailing = 3 if order is None else 2
    if len(shape) < trailing or any(size == 0 for size in shape[-trailing:]):
        expected = (
            "[..., classes, shots, width] (or [..., points, width] with labels)"
            if order is None
            else "[..., points, width]"
        )
        raise _wrong_shape("support", support, f"{expected}, with none of them 0")
    if order is None:
        return shape[:-3], shape[-3], shape[-1]
    return shape[:-2], len(sizes), shape[-1]


def with_vector(episodes: Shape, name: str, vector: Tensor | None, length: int, of: str) -> Shape:
    """Takes in an optional `[..., length]` argument, with one value for each of `of`."""
    if vector is None:
        return episodes
    shape = tuple(vector.shape)
    if len(shape) == 0 or shape[-1] != length:
        raise _wrong_shape(name, vector, f"[..., {length}], one value for each {of}")
    return broadcast(episodes, name, shape[:-1])


def redraw_shape(
    embeds: Tensor,
    protos: Tensor,
    support: Tensor,
    order: Tensor | None,
    sizes: Sequence[int],
    shots: Tensor | None,
    targets: Tensor | None,
) -> Shape:
    """The result's shape, `[..., Q]`, for an op that redraws the classes' points."""
    episodes, queries, classes = query_shape(embeds, protos)
    leading, measured_classes, width = support_shape(support, order, sizes)
    if measured_classes != classes or width != protos.shape[-1]:
        raise InputError(
            f"radii describes {measured_classes} classes of width {width}, but protos has "
            f"{classes} of width {protos.shape[-1]}"
        )
    episodes = broadcast(episodes, "radii", leading)
    episodes = with_vector(episodes, "shots", shots, classes, "class")
    return *with_vector(episodes, "targets", targets, queries, "query"), queries
