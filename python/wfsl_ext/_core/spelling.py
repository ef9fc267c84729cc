"""Spells an argument in a message as the user would type it: in Python, or as a command's flag.

Call these while the message is being made, never at import, since the spelling can change.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

# While the command runs, it sets this to a function from an option's name and value to its flag.
FLAG_SPELLING: ContextVar[Callable[[str, Any], str] | None] = ContextVar("flags", default=None)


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
