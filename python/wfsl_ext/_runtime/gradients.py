"""Registers backward passes, and makes them by differentiating an op's twin."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from wfsl_ext._runtime.launch import as_tuple
from wfsl_ext._runtime.torch_internals import may_be_transformed
from wfsl_ext.reference.chunks import MOST_ELEMENTS, query_chunks

# Takes the op's arguments, its outputs, their gradients, and which arguments need one.
Backward = Callable[
    [list[Any], tuple[Tensor, ...], tuple[Tensor, ...], tuple[bool, ...]], list[Tensor | None]
]


def register_backward(
    op: Any, library: Any, count: int, backward: Backward, keep_outputs: Callable[..., bool]
) -> None:
    """`backward` and `keep_outputs` get the op's first `count` arguments."""

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        inputs = inputs[:count]
        tensors = [value if isinstance(value, Tensor) else None for value in inputs]
        ctx.constants = [None if isinstance(value, Tensor) else value for value in inputs]
        ctx.save_for_backward(*tensors, *(as_tuple(output) if keep_outputs(*inputs) else ()))

    def run(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad
        inputs = [c if t is None else t for t, c in zip(saved, ctx.constants, strict=False)]
        found = backward(inputs, saved[count:], grads, needed)
        return (*found, *[None] * (len(needed) - len(found)))

    torch.library.register_autograd(op, run, setup_context=setup_context, lib=library)


def _pull_back(
    twin: Callable[..., Any], inputs: list[Any], grads: tuple[Tensor, ...], needed: tuple[bool, ...]
) -> list[Tensor | None]:
    higher_order = torch.is_grad_enabled()
    wanted = [position for position, need in enumerate(needed) if need is True]
    inputs = list(inputs)
    with torch.inference_mode(False), torch.enable_grad():
        for position in wanted:
            # A node of its own, so that one input's gradient leaves out paths through another.
            tensor = inputs[position]
            connected = higher_order and tensor.requires_grad
            inputs[position] = tensor.view_as(tensor) if connected else tensor.detach()
            inputs[position].requires_grad_()
        outputs = as_tuple(twin(*inputs))
    leaves = [inputs[position] for position in wanted]
    found = torch.autograd.grad(
        outputs, leaves, grads, create_graph=higher_order, materialize_grads=True
    )
    by_position = dict(zip(wanted, found, strict=True))
    return [by_position.get(position) for position in range(len(inputs))]


def through_twin(twin: Callable[..., Any]) -> Backward:
    return lambda inputs, _outputs, grads, needed: _pull_back(twin, inputs, grads, needed)


def through_twin_by_query(twin: Callable[..., Tensor], targets_at: int | None = None) -> Backward:
    """For an op from `embeds` and two more tensors to `[..., Q]`, a few queries at a time."""

    def backward(
        inputs: list[Any], _outputs: Any, grads: tuple[Tensor, ...], needed: tuple[bool, ...]
    ) -> list[Tensor | None]:
        embeds, chunks = inputs[0], query_chunks(*inputs[:3])
        if len(chunks) == 1:
            return _pull_back(twin, inputs, grads, needed)
        by_query: list[Any] = []
        totals: list[Any] = []
        for chunk in chunks:
            part = [embeds[..., chunk, :], *inputs[1:]]
            if targets_at is not None and inputs[targets_at] is not None:
                part[targets_at] = inputs[targets_at][..., chunk]
            first, *rest = _pull_back(twin, part, (grads[0][..., chunk],), needed)
            by_query.append(first)
            totals = [
                found if total is None else total + found
                for total, found in zip(totals or [None] * len(rest), rest, strict=True)
            ]
        return [torch.cat(by_query, -2) if needed[0] else None, *totals]

    return backward


def twin_gradients(
    by_twin: Backward, inputs: list[Any], grads: tuple[Tensor, ...], wanted: tuple[int, ...]
) -> list[Tensor]:
    """The gradients for the inputs at `wanted`, for the twin of an op that is a backward pass."""
    with torch.inference_mode(False), torch.no_grad():
        # Autograd refuses to save a tensor that was made in inference mode.
        inputs = [v.clone() if isinstance(v, Tensor) and v.is_inference() else v for v in inputs]
        found = by_twin(inputs, (), grads, tuple(place in wanted for place in range(len(inputs))))
    return [gradient for gradient in found if gradient is not None]


def by_kernel_or_twin(by_kernel: Backward, by_twin: Backward) -> Backward:
    """A kernel gives the first derivatives, unless they are to be differentiated in turn."""

    def backward(*arguments: Any) -> list[Tensor | None]:
        needs_twin = torch.is_grad_enabled() or may_be_transformed()
        return (by_twin if needs_twin else by_kernel)(*arguments)

    return backward


def is_too_large_for_a_block(support: Tensor, points: int) -> bool:
    """A CUDA backward kernel walks each class in one block, where a twin has the whole GPU."""
    return support.is_cuda and points > 64


def is_widely_shared(array: Tensor, broadcast: Tensor) -> bool:
    """Whether a gradient for each episode, as a kernel writes it, would take far too much room."""
    return broadcast.numel() > max(array.numel(), 4 * MOST_ELEMENTS)
