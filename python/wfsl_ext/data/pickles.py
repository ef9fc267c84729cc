"""Opens pickles of dicts, lists and arrays, and lets them run no code."""

import math
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any, ClassVar

import numpy as np

from wfsl_ext._core.storage import PathLike, file_errors
from wfsl_ext.data.damage import WEB_PAGE, is_web_page, library_errors, naming
from wfsl_ext.data.limits import DEFAULT_LIMITS, FileLimits, Limits, unpacked_bytes
from wfsl_ext.data.pickled_numpy import NUMPY_STAND_INS, Unfinished, finished
from wfsl_ext.errors import InputError

Step = Callable[[Any], None]

_NUMBERS = pickle.BINFLOAT + pickle.FLOAT + pickle.BININT + pickle.BININT1 + pickle.BININT2
_CALLS = pickle.REDUCE + pickle.NEWOBJ + pickle.BUILD
# About what Python takes for each, though an empty dict is one byte of the file.
_NUMBER_BYTES, _OBJECT_BYTES = 32, 80
_KEY_TYPES = (str, bytes, int, float, type(None), np.generic)
# These make sets and instances, or find a name without asking `find_class`.
_UNUSED_OPCODES = b"".join(
    [
        *(pickle.EMPTY_SET, pickle.ADDITEMS, pickle.FROZENSET),
        *(pickle.INST, pickle.OBJ, pickle.NEWOBJ, pickle.NEWOBJ_EX),
        *(pickle.EXT1, pickle.EXT2, pickle.EXT4),
    ]
)


def _maker_of(empty: type) -> Callable[[], Any]:
    """It takes no arguments: `bytes(n)` would take any amount of memory."""
    return lambda: empty()


# Every name that a pickle may ask for, but for `_codecs.encode`, and what it is given instead.
STAND_INS: dict[str, Callable[..., Any]] = {
    **NUMPY_STAND_INS,
    "collections.defaultdict": lambda *factory: {},
    "collections.OrderedDict": _maker_of(dict),
    **{
        f"{module}.{empty.__name__}": _maker_of(empty)
        for module in ("builtins", "__builtin__")
        for empty in (list, dict, bytes)
    },
}


class _Memo(dict[int, Any]):
    def __getitem__(self, index: int) -> Any:
        return finished(super().__getitem__(index))


def _encode(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise InputError("the pickle asks for a codec other than latin1, which could run code")
    return text.encode("latin1")


def arguments_in(given: Any) -> Iterator[Any]:
    """What a call is given, and what is in any tuple among that."""
    for item in given if isinstance(given, tuple) else [given]:
        yield from item if isinstance(item, tuple) else [item]


def size_of(given: Any) -> int:
    return sum(map(sys.getsizeof, arguments_in(given)))


def counted(opcode: int, step: Step) -> Step:
    """An unpickler's step, which first counts what it may build."""
    nbytes, is_call = _NUMBER_BYTES if opcode in _NUMBERS else _OBJECT_BYTES, opcode in _CALLS

    def run(self: "Unpickler") -> None:
        # A call may copy its arguments, and one stored string can be given to any number.
        self.count(nbytes + size_of(self.stack[-1]) if is_call else nbytes)
        step(self)

    return run


class Unpickler(pickle._Unpickler):
    """The unpickler written in Python: the one in C lets five damaged bytes claim 64 GB."""

    stack: list[Any]
    read: Callable[[int], bytes]
    pop_mark: Callable[[], list[Any]]
    dispatch: ClassVar[dict[int, Step]] = dict(pickle._Unpickler.dispatch)

    def __init__(self, file: IO[bytes], size: float, limits: Limits) -> None:
        super().__init__(file, encoding="latin1")
        self._file, self._size, self._limits = file, size, limits
        self._file_read, self._file_readline = self._read, self._readline
        self._room, self._taken, self._built = unpacked_bytes(limits), 0, 0
        self.memo = _Memo()

    def _readline(self) -> bytes:
        if not (line := self._file.readline()).endswith(b"\n"):
            raise EOFError("it ends before its data does")
        return line

    def _read(self, count: int) -> bytes:
        """A stated length is checked before it is read."""
        self._taken += count
        if self._taken <= self._size:
            self._limits.check_unpacked(self._taken, "the pickle")
            if len(data := self._file.read(count)) == count:
                return data
        raise EOFError("it ends before its data does")

    def count(self, nbytes: int) -> None:
        self._built += nbytes
        if self._built > self._room:
            self._limits.check_unpacked(self._built, "the pickle")

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        if path == "_codecs.encode":
            return _encode
        if path not in STAND_INS:
            raise InputError(
                f"the pickle asks for {path[:100]!r}, which could run code; only dicts, lists, "
                "numbers, text, NumPy arrays, and tensors from torch.save are read"
            )
        return STAND_INS[path]

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack.pop()
        if not isinstance(target, Unfinished):
            raise TypeError(f"a {type(target).__name__} has no state")
        target.__setstate__(state)
        self.stack.append(target.value)

    def _put(self, items: list[Any]) -> None:
        # Hashing a deeply nested key would overflow the interpreter's own stack.
        if not all(isinstance(key, _KEY_TYPES) for key in items[::2]):
            raise InputError("the pickle has a dict whose keys are neither numbers nor text")
        dict.update(self.stack[-1], zip(items[::2], items[1::2], strict=True))

    def _set_item(self) -> None:
        value, key = self.stack.pop(), self.stack.pop()
        self._put([key, value])

    def _set_items(self) -> None:
        self._put(self.pop_mark())

    def _dict(self) -> None:
        items = self.pop_mark()
        self.stack.append({})
        self._put(items)

    def _bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _refuse(self) -> None:
        raise InputError("the pickle holds more than dicts, lists, numbers, text and NumPy arrays")

    dispatch.update(dict.fromkeys(_UNUSED_OPCODES, _refuse))
    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.SETITEM[0]] = _set_item
    dispatch[pickle.SETITEMS[0]] = _set_items
    dispatch[pickle.DICT[0]] = _dict
    dispatch[pickle.BYTEARRAY8[0]] = _bytearray
    dispatch = {opcode: counted(opcode, step) for opcode, step in dispatch.items()}


def _with_text_keys(content: Any) -> Any:
    if not isinstance(content, dict):
        return content
    renamed = {
        key.decode("utf-8", "backslashreplace") if isinstance(key, bytes) else key: value
        for key, value in content.items()
    }
    if len(renamed) < len(content):
        raise InputError("the pickle has the same key both as bytes and as text")
    return renamed


def unpickle(file: IO[bytes], limits: Limits, size: float = math.inf) -> Any:
    """As `read_pickle`, but its errors do not name the file."""
    with library_errors():
        if hasattr(file, "peek") and is_web_page(file.peek(512)):
            raise InputError(WEB_PAGE)
        return _with_text_keys(Unpickler(file, size, limits).load())


def read_pickle(
    file: IO[bytes], name: PathLike, limits: Limits = DEFAULT_LIMITS, size: float = math.inf
) -> Any:
    """Reads a pickle from an open file of at most `size` bytes, which errors call `name`.

    Python 2's strings become `str`, as do the keys of the outermost dict. Every kind of dict
    becomes a plain one. Arrays may be read-only, since they are not copied.
    """
    with naming(name):
        return unpickle(file, FileLimits.of(limits, size), size)


def load_pickle(path: PathLike, limits: Limits = DEFAULT_LIMITS) -> Any:
    """As `read_pickle`, from a path."""
    limits.check_file(path)
    with file_errors(path), open(path, "rb") as file:
        return read_pickle(file, path, limits, os.fstat(file.fileno()).st_size)
