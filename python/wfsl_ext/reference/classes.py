"""Runs dense code over classes of unequal size, by stacking those of equal size."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wfsl_ext._core.dtypes import widen


class Stack(NamedTuple):
    """G classes of m points. Their means are `anchor + shift`, to twice the working precision."""

    classes: list[int] | None  # Positions in the class order. None is all of them.
    positions: Tensor | None  # The same on the device, since to index with a list waits for it.
    anchor: Tensor  # [..., G, D]
    shift: Tensor  # [..., G, D]
    offsets: Tensor  # [..., G, m, D]

    def pick(self, per_class: Tensor) -> Tensor:
        return per_class if self.positions is None else per_class.index_select(-1, self.positions)


def _center(classes: list[int] | None, positions: Tensor | None, points: Tensor) -> Stack:
    points = widen(points)
    # About the first point, equal points average exactly. But it can be a far outlier.
    first = points[..., :1, :].detach()
    anchor = first[..., 0, :] + (points.detach() - first).mean(-2)
    differences = points - anchor[..., None, :]
    shift = differences.mean(-2)
    return Stack(classes, positions, anchor, shift, differences - shift[..., None, :])


def stack_classes(
    support: Tensor, order: Tensor | None, starts: Tensor | None, sizes: Sequence[int]
) -> list[Stack]:
    if order is None or starts is None:
        return [_center(None, None, support)]
    by_size: dict[int, list[int]] = {}
    for position, size in enumerate(sizes):
        by_size.setdefault(size, []).append(position)
    groups, stacks = sorted(by_size.items()), []
    ranked = starts.diff().argsort(stable=True).split([len(classes) for _, classes in groups])
    for (size, classes), positions in zip(groups, ranked, strict=True):
        rows = order[starts[positions][:, None] + torch.arange(size, device=order.device)]
        points = support.index_select(-2, rows.flatten()).unflatten(-2, rows.shape)
        stacks.append(_center(classes, positions, points))
    return stacks


def in_class_order(stacks: Sequence[Stack], parts: Sequence[Tensor], dim: int) -> Tensor:
    """Joins one result for each stack along its class dimension."""
    if len(stacks) == 1:
        return parts[0]
    positions = torch.cat([stack.positions for stack in stacks if stack.positions is not None])
    return torch.cat(list(parts), dim).index_select(dim, positions.argsort())


def class_means(stacks: Sequence[Stack]) -> Tensor:
    return in_class_order(stacks, [stack.anchor + stack.shift for stack in stacks], -2)
