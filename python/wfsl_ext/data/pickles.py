"""Opens pickles of dicts, lists and arrays, and lets them run no code."""

import math
import os
import pickle
from collections.abc import Callable
from typing import IO, Any, ClassVar

import numpy as np

from wfsl_ext._core.storage import PathLike
from wfsl_ext.data.damage import WEB_PAGE, is_web_page, library_errors, naming
from wfsl_ext.data.limits import DEFAULT_LIMITS, Limits
from wfsl_ext.data.pickle_budget import BudgetedUnpickler, Step, counted
from wfsl_ext.data.pickled_numpy import NUMPY_STAND_INS, Unfinished, finished
from wfsl_ext.errors import InputError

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


def refusal_of(name: str) -> InputError:
    return InputError(
        f"the pickle asks for {name[:100]!r}, which could run code; only dicts, lists, numbers, "
        "text, NumPy arrays, and tensors from torch.save are read"
    )


class _Memo(dict[int, Any]):
    def __getitem__(self, index: int) -> Any:
        return finished(super().__getitem__(index))


def _encode(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise InputError("the pickle asks for a codec other than latin1, which could run code")
    return text.encode("latin1")


class _Unpickler(BudgetedUnpickler):
    dispatch: ClassVar[dict[int, Step]] = dict(BudgetedUnpickler.dispatch)

    def __init__(self, file: IO[bytes], size: float, limits: Limits) -> None:
        super().__init__(file, size, limits)
        self.memo = _Memo()

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        if path == "_codecs.encode":
            return _encode
        if path not in STAND_INS:
            raise refusal_of(path)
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

    def _refuse(self) -> None:
        raise InputError("the pickle holds more than dicts, lists, numbers, text and NumPy arrays")

    dispatch.update(dict.fromkeys(_UNUSED_OPCODES, _refuse))
    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.SETITEM[0]] = _set_item
    dispatch[pickle.SETITEMS[0]] = _set_items
    dispatch[pickle.DICT[0]] = _dict
    dispatch = counted(dispatch)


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
        return _with_text_keys(_Unpickler(file, size, limits).load())


def read_pickle(
    file: IO[bytes], name: PathLike, limits: Limits = DEFAULT_LIMITS, size: float = math.inf
) -> Any:
    """Reads a pickle from an open file of at most `size` bytes, which errors call `name`.

    Python 2's strings become `str`, as do the keys of the outermost dict. Every kind of dict
    becomes a plain one. Arrays may be read-only, since they are not copied.
    """
    with naming(name):
        return unpickle(file, limits, size)


def load_pickle(path: PathLike, limits: Limits = DEFAULT_LIMITS) -> Any:
    """As `read_pickle`, from a path."""
    limits.check_file(path)
    with naming(path), open(path, "rb") as file:
        return unpickle(file, limits, os.fstat(file.fileno()).st_size)
