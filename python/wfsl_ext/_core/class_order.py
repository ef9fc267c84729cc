"""Moves values between a support's own layout and a list of its points in class order."""

from torch import Tensor


def count_points(support: Tensor, order: Tensor | None) -> int:
    return support.shape[-3] * support.shape[-2] if order is None else order.shape[0]


def largest_class(support: Tensor, order: Tensor | None, sizes: list[int]) -> int:
    return support.shape[-2] if order is None else max(sizes)


def for_each_episode(support: Tensor, order: Tensor | None, episodes: tuple[int, ...]) -> Tensor:
    """The support, broadcast to the episodes."""
    return support.expand(*episodes, *support.shape[-3 if order is None else -2 :])


def to_class_order(values: Tensor, order: Tensor | None) -> Tensor:
    return values.flatten(-3, -2) if order is None else values.index_select(-2, order)


def from_class_order(values: Tensor, support: Tensor, order: Tensor | None) -> Tensor:
    """A gradient for `support`. Episodes that share it add up, and rows in no class get 0."""
    if order is None:
        # `unflatten` has no rule for the batched gradients of `jacobian(vectorize=True)`.
        return values.reshape(*values.shape[:-2], *support.shape[-3:]).sum_to_size(support.shape)
    values = values.sum_to_size(*support.shape[:-2], *values.shape[-2:])
    return values.new_zeros(support.shape).index_copy_(-2, order, values)
