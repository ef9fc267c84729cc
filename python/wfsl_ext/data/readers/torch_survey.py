"""Walks a torch file's pickle without building it, to learn what torch would allocate.

`weights_only` keeps code out, but still lets a file ask for `bytearray(10**12)`, or for a copy of
a tensor that repeats one stored value.
"""

import math
import pickle
import sys
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from wfsl_ext.data.pickles import Step, Unpickler, arguments_in, counted, size_of
from wfsl_ext.errors import InputError

_VIEWS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3")
# Given a tensor, these would make an object of each of its rows.
_ITERATING = ("builtins.", "__builtin__.", "collections.", "numpy.", "torch.Size")


@dataclass(eq=False)
class _StandIn:
    """Stands for a name, or for what a call of it would make, and has the size of a copy."""

    path: str
    nbytes: int = 0

    @property
    def short_name(self) -> str:
        return self.path.rpartition(".")[2]

    def __sizeof__(self) -> int:
        return min(max(self.nbytes, 0), sys.maxsize // 2)

    def append(self, items: Any) -> None:
        """The pickle may fill it as a list."""


class _Tensor(_StandIn):
    pass


@dataclass
class _Storage:
    nbytes: int
    itemsize: int


def _view(storage: _Storage, offset: int, shape: Any, strides: Any, *rest: Any) -> _Tensor:
    if not all(type(number) is int for number in (offset, *shape, *strides)):
        raise TypeError("a tensor has no shape")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=False))
    if all(shape) and (last + 1) * storage.itemsize > storage.nbytes:  # torch would enlarge it.
        raise ValueError("a tensor reaches past its data")
    return _Tensor("", storage.itemsize * math.prod(shape))


def _iterates(name: _StandIn, given: Any) -> bool:
    has_tensor = any(isinstance(item, _Tensor) for item in arguments_in(given))
    return has_tensor and name.path.startswith(_ITERATING)


def _is_misuse(name: _StandIn, arguments: tuple[Any, ...]) -> bool:
    if name.short_name == "encode":  # Some codecs double their input, and can be chained.
        return arguments[1:] != ("latin1",)
    if name.short_name == "bytearray":
        return not all(
            isinstance(x, str) or getattr(x, "short_name", "") == "encode" for x in arguments
        )
    if name.path.startswith("torch.") and name.short_name.endswith(("Tensor", "Storage")):
        return bool(arguments)
    return _iterates(name, arguments)


class Survey(Unpickler):
    """Calls nothing, and leaves it to torch to refuse the names that it does not allow."""

    dispatch: ClassVar[dict[int, Step]] = dict(Unpickler.dispatch)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.storages: dict[str, int] = {}  # The bytes that each key must have in the file.

    def find_class(self, module: str, name: str) -> Any:
        return _StandIn(f"{module}.{name}")

    def persistent_load(self, saved: Any) -> Any:
        if saved[0] != "storage":
            return saved[1]  # The class of a module, in the old format.
        kind, key, _, count = saved[1:5]
        if not isinstance(key, str) or type(count) is not int or count < 0:
            raise TypeError("a tensor's data has no name or no size")
        itemsize = 1
        if kind.short_name != "UntypedStorage":
            itemsize = torch.serialization.StorageType(kind.short_name).dtype.itemsize
        self.storages[key] = max(self.storages.get(key, 0), count * itemsize)
        return _Storage(count * itemsize, itemsize)

    def _result(self, name: _StandIn, arguments: Any) -> Any:
        if not isinstance(arguments, tuple):
            raise TypeError("a call has no arguments")
        # A tensor with attributes: it calls another.
        if name.short_name == "_rebuild_from_type_v2":
            self.count(size_of(arguments[2]))
            return self._result(arguments[0], arguments[2])
        if name.short_name in _VIEWS:
            return _view(*arguments)
        if _is_misuse(name, arguments):
            raise InputError(
                f"the file calls {name.path[:100]!r} as torch.save never does, which could take "
                "any amount of memory"
            )
        is_rebuilt, nbytes = name.short_name.startswith("_rebuild"), size_of(arguments)
        if is_rebuilt and "parameter" not in name.short_name:  # It may convert to a wider type.
            self.count(7 * nbytes)
        is_tensor = is_rebuilt or name.short_name.endswith(("Tensor", "Parameter"))
        return (_Tensor if is_tensor else _StandIn)(name.path, nbytes)

    def _call(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = self._result(self.stack[-1], arguments)

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(state, _Tensor) or _iterates(target, state):
            raise TypeError("a tensor is given as a state")
        if target.short_name.endswith("Tensor"):  # As the first releases of torch saved one.
            target.nbytes = _view(*state).nbytes

    def _put(self, items: list[Any]) -> None:
        """No dict is filled."""

    dispatch[pickle.REDUCE[0]] = dispatch[pickle.NEWOBJ[0]] = counted(pickle.REDUCE[0], _call)
    dispatch[pickle.BUILD[0]] = counted(pickle.BUILD[0], _build)
