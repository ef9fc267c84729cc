"""Keeps what a pickle reads and builds within the limit on unpacked size."""

import pickle
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any, ClassVar

from wfsl_ext.data.limits import Limits, unpacked_bytes

Step = Callable[[Any], None]

_NUMBERS = pickle.BINFLOAT + pickle.FLOAT + pickle.BININT + pickle.BININT1 + pickle.BININT2
_CALLS = pickle.REDUCE + pickle.NEWOBJ + pickle.BUILD
# About what Python takes for each, though an empty dict is one byte of the file.
_NUMBER_BYTES, _OBJECT_BYTES = 32, 80


class _Source:
    """A file whose stated lengths are checked before they are read."""

    def __init__(self, file: IO[bytes], size: float, limits: Limits) -> None:
        self._file, self._size, self._limits = file, size, limits
        self._taken = 0

    def readline(self) -> bytes:
        line = self._file.readline()
        if not line.endswith(b"\n"):
            raise EOFError("it ends before its data does")
        return line

    def read(self, count: int) -> bytes:
        self._taken += count
        if self._taken <= self._size:
            self._limits.check_unpacked(self._taken, "the pickle")
            data = self._file.read(count)
            if len(data) == count:
                return data
        raise EOFError("it ends before its data does")


def arguments_in(given: Any) -> Iterator[Any]:
    """What a call is given, and what is in any tuple among that."""
    for item in given if isinstance(given, tuple) else [given]:
        yield from item if isinstance(item, tuple) else [item]


def size_of(given: Any) -> int:
    return sum(map(sys.getsizeof, arguments_in(given)))


def counted(steps: dict[int, Step]) -> dict[int, Step]:
    """An unpickler's table of opcodes, each of which first counts what it may build."""

    def wrapped(opcode: int, step: Step) -> Step:
        nbytes, is_call = _NUMBER_BYTES if opcode in _NUMBERS else _OBJECT_BYTES, opcode in _CALLS

        def run(self: BudgetedUnpickler) -> None:
            # A call may copy its arguments, and one stored string can be given to any number.
            copied = size_of(self.stack[-1]) if is_call else 0
            self.count(nbytes + copied)
            step(self)

        return run

    return {opcode: wrapped(opcode, step) for opcode, step in steps.items()}


class BudgetedUnpickler(pickle._Unpickler):
    """The unpickler written in Python: the one in C lets five damaged bytes claim 64 GB.

    A subclass gives its own `find_class`, and passes its `dispatch` through `counted`.
    """

    stack: list[Any]
    read: Callable[[int], bytes]
    pop_mark: Callable[[], list[Any]]
    dispatch: ClassVar[dict[int, Step]] = dict(pickle._Unpickler.dispatch)

    def __init__(self, file: IO[bytes], size: float, limits: Limits) -> None:
        source: Any = _Source(file, size, limits)
        super().__init__(source, encoding="latin1")
        self._limits, self._room, self._built = limits, unpacked_bytes(limits), 0

    def count(self, nbytes: int) -> None:
        self._built += nbytes
        if self._built > self._room:
            self._limits.check_unpacked(self._built, "the pickle")

    def _bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch[pickle.BYTEARRAY8[0]] = _bytearray
