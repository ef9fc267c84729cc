"""Runs dense code over classes of unequal size, by stacking those of equal size."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wfsl_ext._core.dtypes import widen


class Stack(NamedTuple):
    """G classes of m points. Their means are `anchor + shift`, to twice the working precision."""

    classes: list[int] | None  # Positions in the class order. None is all of them.
    anchor: Tensor  # [..., G, D]
    shift: Tensor  # [..., G, D]
    offsets: Tensor  # [..., G, m, D]

    def pick(self, per_class: Tensor) -> Tensor:
        return per_class if self.classes is None else per_class[..., self.classes]


def _center(classes: list[int] | None, points: Tensor) -> Stack:
    points = widen(points)
    # About the first point, equal points average exactly. But it can be a far outlier.
    first = points[..., :1, :].detach()
    anchor = first[..., 0, :] + (points.detach() - first).mean(-2)
    differences = points - anchor[..., None, :]
    shift = differences.mean(-2)
    return Stack(classes, anchor, shift, differences - shift[..., None, :])


def stack_classes(
    support: Tensor, order: Tensor | None, starts: Tensor | None, sizes: Sequence[int]
) -> list[Stack]:
    if order is None or starts is None:
        return [_center(None, support)]
    by_size: dict[int, list[int]] = {}
    for position, size in enumerate(sizes):
        by_size.setdefault(size, []).append(position)
    stacks = []
    for size, classes in by_size.items():
        rows = order[starts[classes][:, None] + torch.arange(size, device=order.device)]
        stacks.append(_center(classes, support[..., rows, :]))
    return stacks


def in_class_order(stacks: Sequence[Stack], parts: Sequence[Tensor], dim: int) -> Tensor:
    """Joins one result for each stack along its class dimension."""
    if len(stacks) == 1:
        return parts[0]
    classes = [position for stack in stacks for position in stack.classes or ()]
    inverse = sorted(range(len(classes)), key=classes.__getitem__)
    return torch.cat(list(parts), dim).index_select(
        dim, torch.tensor(inverse, device=parts[0].device)
    )


def class_means(stacks: Sequence[Stack]) -> Tensor:
    return in_class_order(stacks, [stack.anchor + stack.shift for stack in stacks], -2)
