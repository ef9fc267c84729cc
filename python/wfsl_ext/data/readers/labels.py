"""Turns what a file holds into one flat array of labels, none of them missing."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.data.limits import Limits
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import quote, quote_all
from wfsl_ext.errors import InputError

MISSING_MARKS = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-"}

_OBJECT_BYTES = 128  # A label as bytes and as text, and its places in their lists.
_NEVER_A_CLASS = {"nan", "#n/a", "<na>"}  # Among class numbers.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# How pandas and numpy.savetxt write a class number that was kept as a float.
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9][0-9]{0,14})[.,]0+|-?[0-9]([.,][0-9]+)?[eE]\+(0[0-9]|1[0-4])")
# A terminal's colour codes, and characters of no width.
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?")


def _missing(row: int) -> InputError:
    return InputError(f"the label of row {row} is missing")


def _texts(labels: Sequence[str], limits: Limits) -> NDArray[Any]:
    # Every label takes the room of the longest.
    limits.check_unpacked(4 * len(labels) * max(map(len, labels), default=0), "the labels")
    return np.array(labels, dtype=str)


def from_objects(labels: Sequence[Any], limits: Limits) -> NDArray[Any]:
    # Before they are decoded: every row may point to one long label.
    sizes = (len(x) if isinstance(x, bytes) else getattr(x, "nbytes", 0) for x in labels)
    limits.check_unpacked(len(labels) * max(sizes, default=0), "the labels")
    values: list[Any] = []
    for row, label in enumerate(labels):
        if isinstance(label, (np.ndarray, np.generic)) and label.size == 1:
            label = label.item()
        if isinstance(label, bytes):
            label = label.decode("utf-8", "backslashreplace")
        if label is None or (isinstance(label, float) and np.isnan(label)):
            raise _missing(row)
        if not isinstance(label, (str, int, float)):
            raise InputError(
                f"the label of row {row} is a {type(label).__name__}, not a number or text"
            )
        values.append(label)
        if isinstance(label, str) != isinstance(values[0], str):
            raise InputError(f"the labels mix text with numbers, first at row {row}")
    if values and isinstance(values[0], str):
        return _texts(values, limits)
    array = np.array(values)
    if array.dtype.hasobject or array.tolist() != values:
        raise InputError("the labels hold numbers too large to keep apart; save them as text")
    return array


def from_array(labels: NDArray[Any], limits: Limits) -> NDArray[Any]:
    if labels.dtype.kind in "OS":
        limits.check_unpacked(labels.size * _OBJECT_BYTES, "the labels")
        labels = from_objects(labels.tolist(), limits)
    if labels.dtype.kind not in "fiubU":
        raise InputError(f"the labels must be numbers or text, got {labels.dtype}")
    missing = labels == "" if labels.dtype.kind == "U" else labels != labels
    if missing.any():
        raise _missing(int(missing.argmax()))
    return labels


def check_class_count(labels: NDArray[Any], choices: Choices) -> None:
    """Of the classes that will be kept."""
    choices.limits.check_classes(len(np.unique(labels)[slice(*choices.class_range or [None])]))


def _number(text: str) -> int | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _WHOLE_FLOAT.fullmatch(text) and (value := float(text.replace(",", "."))).is_integer():
        return int(value)
    return None


def _loose_spelling(text: str) -> str:
    """One for labels that were probably meant to be the same."""
    return unicodedata.normalize("NFKC", _UNSEEN.sub("", text)).casefold().removesuffix(".")


def _doubts(numbers: dict[str, int | None]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for text, number in numbers.items():
        alike.setdefault(_loose_spelling(text) if number is None else str(number), []).append(text)
    doubts = [
        f"the labels {quote_all(texts)} are read as different classes; if they are one, spell "
        "them alike"
        for texts in alike.values()
        if len(texts) > 1
    ][:1]
    words = [text for text, number in numbers.items() if number is None]
    if len(words) == 1 < len(numbers) and words[0].casefold() in MISSING_MARKS:
        doubts.append(
            f"the label {quote(words[0])} is read as a class; if it marks a missing label, "
            "remove those rows"
        )
    return doubts


def _spelling(cell: str) -> str:
    """One for labels that look the same."""
    return unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ")


def _meaning(label: Any) -> Any:
    """The same for 7, 7.0 and "7", which one class may be in different files."""
    is_whole = isinstance(label, float) and label.is_integer()
    text = _spelling(str(int(label) if is_whole else label))
    return text if (number := _number(text)) is None else number


def spelled_as(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """Each label as the class that it means. One that is no class stays as it is.

    A file's labels are numbers only if all of them are, so two files can disagree on a type.
    """
    known = classes.tolist()
    exact = {str(label): label for label in known}
    meant = {_meaning(label): label for label in known}
    distinct, positions = np.unique(labels, return_inverse=True)
    found = [exact.get(str(x), meant.get(_meaning(x), x)) for x in distinct.tolist()]
    if isinstance(known[0], str):
        found = list(map(str, found))
    is_mixed = len({isinstance(label, str) for label in found}) > 1
    return np.array(found, dtype=object if is_mixed else None)[positions]


def of_one_kind(first: NDArray[Any], second: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two files' labels, alike where they mean one class, and all text if any has to be."""
    if second.dtype.kind == "U" != first.dtype.kind:
        first = spelled_as(first, np.unique(second))
    return first, spelled_as(second, np.unique(first))


def from_cells(cells: Sequence[str], place: Callable[[int], str], choices: Choices) -> NDArray[Any]:
    """Labels stay text, like `007` and `NA`, unless every one is a plain whole number."""
    spelling = {cell: _spelling(cell) for cell in dict.fromkeys(cells)}
    numbers = {text: _number(text) for text in spelling.values()}
    words = [cell for cell, text in spelling.items() if numbers[text] is None]
    if len(words) == 1 < len(numbers) and words[0].casefold() in _NEVER_A_CLASS:
        raise InputError(f"{place(cells.index(words[0]))} has no label, only {words[0]!r}")
    choices.guesses.extend(_doubts(numbers))
    choices.guesses.extend(
        f"{place(cells.index(word))} is read as a point of the class {quote(word)}; if it "
        "sums up other rows, remove it"
        for word in words
        if _SUMMARY.fullmatch(word.casefold()) and cells.count(word) == 1
    )
    if None not in numbers.values() and len(set(numbers.values())) == len(numbers):
        return np.array([numbers[spelling[cell]] for cell in cells], np.int64)
    return _texts([spelling[cell] for cell in cells], choices.limits)
