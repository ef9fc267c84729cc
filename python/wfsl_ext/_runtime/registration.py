"""Declares an op, and registers it with `torch.library` under `torch.ops.wfsl_ext`."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from wfsl_ext import _native
from wfsl_ext._runtime.bad_values import complain_of
from wfsl_ext._runtime.devices import Devices
from wfsl_ext._runtime.fast_path import Attempt, fast_path
from wfsl_ext._runtime.gradients import Backward, register_backward
from wfsl_ext._runtime.launch import as_tuple, launch
from wfsl_ext._runtime.self_check import Samples, find_fault
from wfsl_ext._runtime.torch_internals import below_autograd, may_be_transformed

OPS: dict[str, "Op"] = {}

_library = torch.library.Library("wfsl_ext", "DEF")


class Op:
    """All that the package knows of one op. Its kernel is the extension's function of that name.

    A schema may end in `bool strict`, which says whether bad values are errors. The op sets that
    itself, so neither its callers nor the functions below see it.

    Args:
        schema: the op's name and signature.
        allocate: checks the arguments' shapes, and returns empty outputs.
        twin: computes the same in plain torch, for tests and for devices with no kernel.
        samples: gives small arguments, for a GPU's first use and for the tests of every op.
        kernel_omits: the arguments that the kernel does not take. The outputs follow the others.
        backward: returns the gradients of the leading arguments.
        keep_outputs: whether `backward` needs the outputs, given the arguments.
        allocate_fast: gives `try_fast` its empty outputs, from the kernel's unchecked inputs.
    """

    def __init__(
        self,
        schema: str,
        *,
        allocate: Callable[..., Any],
        twin: Callable[..., Any],
        samples: Samples,
        kernel_omits: tuple[str, ...] = (),
        backward: Backward | None = None,
        keep_outputs: Callable[..., bool] = lambda *_: False,
        allocate_fast: Attempt | None = None,
    ) -> None:
        self.name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.registered = getattr(torch.ops.wfsl_ext, self.name).default
        names = re.findall(r"(\w+)[,)]", schema.partition("->")[0])
        self.has_strict, self._names = "strict" in names, [n for n in names if n != "strict"]
        self.allocate, self.twin, self.samples, self.backward = allocate, twin, samples, backward
        self._kernel = getattr(_native, self.name)
        self._taken = [place for place, name in enumerate(self._names) if name not in kernel_omits]
        self.try_fast = fast_path(self._kernel, allocate_fast)

        count = len(self._names)
        _library.impl(self.name, self.run_kernel, "CPU")
        _library.impl(self.name, self._run_off_the_cpu, "CompositeExplicitAutograd")
        torch.library.register_fake(self.registered, lambda *a: allocate(*a[:count]), lib=_library)
        torch.library.register_vmap(self.registered, self._run_for_each, lib=_library)
        if backward:
            register_backward(self.registered, _library, count, backward, keep_outputs)
        OPS[self.name] = self

    def __call__(self, *arguments: Any) -> Any:
        # torch.func and forward mode cannot see through a registered backward pass.
        if self.backward and may_be_transformed():
            self.allocate(*arguments)
            return self.twin(*arguments)
        is_compiling = torch.compiler.is_compiling()
        strict = (not is_compiling,) if self.has_strict else ()
        if is_compiling:
            return self.registered(*arguments, *strict)
        if torch.is_grad_enabled() and any(
            isinstance(value, Tensor) and value.requires_grad for value in arguments
        ):
            return self.registered(*arguments, *strict)
        # Passing through the Python autograd layer would cost as much as a small kernel.
        with below_autograd():
            return self.registered(*arguments, *strict)

    def kernel_inputs(self, arguments: tuple[Any, ...]) -> list[Any]:
        return [arguments[place] for place in self._taken]

    def run_kernel(self, *arguments: Any) -> Any:
        count = len(self._names)
        outputs = self.allocate(*arguments[:count])
        findings = launch(self._kernel, *self.kernel_inputs(arguments), *as_tuple(outputs))
        if findings and any(arguments[count:]):
            complain_of(findings, dict(zip(self._names, arguments, strict=False)))
        return outputs

    def find_fault(self, device: torch.device) -> str | None:
        return find_fault(self.run_kernel, self.twin, self.samples, device)

    def _run_for_each(self, info: Any, dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, int]:
        """The rule for `vmap`, where no twin stands in. torch's own loop warns on every call."""
        found = []
        for i in range(info.batch_size):
            pairs = zip(arguments, dims, strict=True)
            one = [value.select(dim, i) if isinstance(dim, int) else value for value, dim in pairs]
            found.append(self.registered(*one))
        return tree_map(lambda *parts: torch.stack(parts), *found), 0

    def _run_off_the_cpu(self, *arguments: Any) -> Any:
        if devices.has_kernel(self.name, arguments[0].device):
            return self.run_kernel(*arguments)
        arguments = arguments[: len(self._names)]
        outputs = self.allocate(*arguments)
        for output, values in zip(as_tuple(outputs), as_tuple(self.twin(*arguments)), strict=True):
            output.copy_(values)
        return outputs


def find_faults(device: torch.device) -> dict[str, str]:
    """The cause for each op whose kernel cannot be used on the device."""
    return {name: cause for name, op in OPS.items() if (cause := op.find_fault(device))}


devices = Devices(find_faults)
