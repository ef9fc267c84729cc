"""Registers ops with `torch.library`, under `torch.ops.wfsl_ext`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from wfsl_ext._runtime.devices import devices

_library = torch.library.Library("wfsl_ext", "DEF")


# Takes the op's arguments, its outputs, their gradients, and which arguments need one.
Backward = Callable[
    [list[Any], tuple[Tensor, ...], tuple[Tensor, ...], tuple[bool, ...]], list[Tensor | None]
]


def _register_backward(op: Any, backward: Backward, keep_outputs: Callable[..., bool]) -> None:
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = (output,) if isinstance(output, Tensor) else tuple(output)
        tensors = [value if isinstance(value, Tensor) else None for value in inputs]
        ctx.constants = [None if isinstance(value, Tensor) else value for value in inputs]
        ctx.save_for_backward(*tensors, *(outputs if keep_outputs(*inputs) else ()))

    def run(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved, count = ctx.saved_tensors, len(ctx.constants)
        inputs = [c if t is None else t for t, c in zip(saved, ctx.constants, strict=False)]
        found = backward(inputs, saved[count:], grads, ctx.needs_input_grad)
        return (*found, *[None] * (count - len(found)))

    torch.library.register_autograd(op, run, setup_context=setup_context, lib=_library)


def define(
    schema: str,
    *,
    allocate: Callable[..., Any],
    kernel: Callable[..., None],
    twin: Callable[..., Any],
    backward: Backward | None = None,
    keep_outputs: Callable[..., bool] = lambda *_: False,
) -> Callable[..., Any]:
    """Registers one op, and returns a function that calls it.

    Args:
        schema: the op's name and signature.
        allocate: checks the arguments' shapes, and returns empty outputs.
        kernel: takes those outputs and then the arguments, and fills the outputs in.
        twin: computes the same in plain torch, for devices with no kernel.
        backward: returns the gradients of the leading arguments.
        keep_outputs: whether `backward` needs the outputs, given the arguments.
    """
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.wfsl_ext, name).default

    def run_kernel(*arguments: Any) -> Any:
        outputs = allocate(*arguments)
        kernel(outputs, *arguments)
        return outputs

    def run_elsewhere(*arguments: Any) -> Any:
        if devices.has_kernels(arguments[0].device):
            return run_kernel(*arguments)
        outputs, values = allocate(*arguments), twin(*arguments)
        if isinstance(outputs, Tensor):
            return outputs.copy_(values)
        return tuple(map(Tensor.copy_, outputs, values))

    devices.add_op(name, run_kernel, twin)
    _library.impl(name, run_kernel, "CPU")
    _library.impl(name, run_elsewhere, "CompositeExplicitAutograd")
    torch.library.register_fake(op, allocate, lib=_library)
    if backward:
        _register_backward(op, backward, keep_outputs)

    def call(*arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return op(*arguments)
        # torch.func and forward mode cannot see through a registered backward pass.
        if backward and (
            forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
        ):
            allocate(*arguments)
            return twin(*arguments)
        if torch.is_grad_enabled() and any(
            isinstance(value, Tensor) and value.requires_grad for value in arguments
        ):
            return op(*arguments)
        # Passing through the Python autograd layer would cost as much as a small kernel.
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    return call
