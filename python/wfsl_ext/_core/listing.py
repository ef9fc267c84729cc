"""Lists things in a message, without letting the list grow long."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any


def first_few(phrases: Iterable[str], total: int, most: int = 5, separator: str = ", ") -> str:
    """Up to `most` of the `total` phrases, and a count of the rest."""
    rest = f"{separator}and {total - most:,} more" if total > most else ""
    return separator.join(islice(phrases, most)) + rest


def name_some(labels: Sequence[Any]) -> str:
    return first_few(map(repr, labels), len(labels))
