"""Makes a result that has no gradient say so when one is asked for, and not before."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wfsl_ext._runtime.torch_internals import may_be_transformed, may_need_derivative


def _refuse(grad: Tensor, message: str) -> Tensor:
    # A compiled backward pass sends zeros to the results that the loss does not use.
    if grad.any():
        raise RuntimeError(message)
    return grad.new_zeros(())


class _NoGradient(torch.autograd.Function):
    """Copies a result, and ties it into the graph at a scalar that depends on the inputs."""

    generate_vmap_rule = True

    @staticmethod
    def forward(result: Tensor, _link: Tensor, _message: str) -> Tensor:
        return result.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.message = inputs[2]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return grad, torch.ops.wfsl_ext.refuse_gradient(grad.detach(), ctx.message), None

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> Tensor:
        raise RuntimeError(ctx.message)


def _tie(result: Tensor, link: Tensor, message: str) -> Tensor:
    return _NoGradient.apply(result, link, message) if may_need_derivative(link) else result.clone()


def _tie_batch(_info: Any, dims: Any, result: Tensor, link: Tensor, message: str) -> Any:
    return torch.ops.wfsl_ext.no_gradient(result, link.sum(), message), dims[0]


# As ops, the tie stays in an exported graph, and tracing a backward pass does not yet raise.
_library = torch.library.Library("wfsl_ext", "FRAGMENT")
_library.define("no_gradient(Tensor result, Tensor link, str message) -> Tensor")
_library.impl("no_gradient", _tie, "CompositeImplicitAutograd")
torch.library.register_vmap("wfsl_ext::no_gradient", _tie_batch, lib=_library)
_library.define("refuse_gradient(Tensor grad, str message) -> Tensor")
_library.impl("refuse_gradient", _refuse, "CompositeExplicitAutograd")
_refusal = torch.ops.wfsl_ext.refuse_gradient.default
torch.library.register_fake(_refusal, lambda grad, _: grad.new_empty(()), lib=_library)
torch.library.register_vmap(_refusal, lambda _info, _dims, *a: (_refusal(*a), None), lib=_library)


def without_gradient(result: Tensor, inputs: Sequence[Any], message: str) -> Tensor:
    """`result`, which raises `message` if it is differentiated by any tensor among `inputs`."""
    tracked = [value for value in inputs if isinstance(value, Tensor)]
    if tracked and not may_be_transformed():
        tracked = [tensor for tensor in tracked if tensor.requires_grad and torch.is_grad_enabled()]
    if not tracked:
        return result
    link = torch.stack([tensor.sum().to(result) for tensor in tracked]).sum()
    tie = torch.ops.wfsl_ext.no_gradient if torch.compiler.is_compiling() else _tie
    return tie(result, link, message)
