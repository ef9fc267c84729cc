"""Spells an argument in a message as the user would type it: in Python, or as a command's flag.

Call these while the message is being made, never at import, since the spelling can change.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

# While the command runs, it sets this to a function from an option's name and value to its flag.
FLAG_SPELLING: ContextVar[Callable[[str, Any], str] | None] = ContextVar("flags", default=None)
_DATA_NAMES: ContextVar[dict[str, object] | None] = ContextVar("data", default=None)


def _spelled(in_python: str, option: str, value: Any = None) -> str:
    as_flag = FLAG_SPELLING.get()
    return as_flag(option, value) if as_flag else in_python


def argument(name: str) -> str:
    """An argument that a message speaks of, such as `ways`."""
    return _spelled(name, name)


def keyword(name: str, value: Any = None) -> str:
    """An argument that a message suggests, such as `label_column=` or `overwrite=True`."""
    return _spelled(f"{name}={'' if value is None else repr(value)}", name, value)


def limit(field: str) -> str:
    """A field of `Limits`, such as `Limits(file_gb=...)`."""
    return _spelled(f"Limits({field}=...)", f"max_{field}")


def data_name(name: str) -> str:
    """An argument that holds data, such as `X`. In the command it is the file that was read."""
    return str((_DATA_NAMES.get() or {}).get(name, name))


@contextlib.contextmanager
def data_named(**names: object) -> Iterator[None]:
    before = _DATA_NAMES.set(names)
    try:
        yield
    finally:
        _DATA_NAMES.reset(before)
