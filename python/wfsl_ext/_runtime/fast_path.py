"""Takes the usual call, on plain CPU tensors of one type, straight to its kernel.

Converting arguments, checking shapes in Python and passing through the dispatcher take longer than
the kernel does on one episode. The extension checks every shape again, so a call can be tried as it
stands. If anything is unusual or wrong, the caller takes the long way, which also words the errors.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.compiler import is_compiling

from wfsl_ext import _native
from wfsl_ext._runtime.torch_internals import dispatch_state

# Takes a kernel's inputs, and gives its outputs. None means that the call must take the long way.
Attempt = Callable[..., tuple[Tensor, ...] | None]


def fast_path(kernel: Callable[..., int], allocate: Attempt | None) -> Attempt:
    """`allocate` takes the episodes and the type of the empty outputs from the first input."""
    if allocate is None or (state := dispatch_state()) is None:
        return lambda *_: None
    attempt = _native.fast_path(kernel, allocate, state)
    return lambda *inputs: None if is_compiling() else attempt(inputs)


def one_for_each_query(embeds: Tensor, *_: Any) -> tuple[Tensor] | None:
    shape = [*embeds.shape][:-1]  # A list is sliced faster than a Size.
    return (embeds.new_empty(*shape),) if shape else None


def one_for_each_pair(embeds: Tensor, protos: Any, *_: Any) -> tuple[Tensor] | None:
    shape: tuple[int, ...] = getattr(protos, "shape", ())
    return (embeds.new_empty(*embeds.shape[:-1], shape[-2]),) if len(shape) > 1 else None
