"""Turns what a file holds into one flat array of labels, none of them missing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.limits import LONGEST_LABEL, Limits
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import quote, quote_all
from wfsl_ext.errors import InputError

MISSING_MARKS = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-"}

_OBJECT_BYTES = 128  # A label as bytes and as text, and its places in their lists.
_NEVER_A_CLASS = {"nan", "#n/a", "<na>", "#ref!", "#value!", "#name?", "#div/0!"}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# How pandas and numpy.savetxt write a class number that was kept as a float.
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9][0-9]{0,14})[.,]0+|-?[0-9]([.,][0-9]+)?[eE]\+(0[0-9]|1[0-4])")
# A terminal's colour codes, characters of no width, and spaces that part no two numbers.
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\u00ad\u200b\u200e\u200f\u2060\ufeff]|(?<!\d)\s|\s(?!\d)")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?")

_ROW = "row {}".format

Place = Callable[[int], str]


def _check_lengths(lengths: list[int], place: Place, limits: Limits) -> None:
    if (longest := max(lengths, default=0)) > LONGEST_LABEL:
        raise InputError(
            f"the label of {place(lengths.index(longest))} has {longest:,} characters, over the "
            f"limit of {LONGEST_LABEL:,}"
        )
    limits.check_unpacked(4 * len(lengths) * longest, "the labels")  # Each takes that much room.


def from_objects(labels: Sequence[Any], limits: Limits, place: Place = _ROW) -> NDArray[Any]:
    values = [x.item() if getattr(x, "size", 0) == 1 else x for x in labels]
    _check_lengths([len(x) if isinstance(x, (str, bytes)) else 0 for x in values], place, limits)
    values = [x.decode("utf-8", "backslashreplace") if isinstance(x, bytes) else x for x in values]
    for row, label in enumerate(values):
        if not isinstance(label, (str, int, float, type(None))):
            kind = type(label).__name__
            raise InputError(f"the label of {place(row)} is a {kind}, not a number or text")
        if label in (None, "") or label != label:
            raise InputError(f"the label of {place(row)} is missing")
        if isinstance(label, str) != isinstance(values[0], str):
            raise InputError(f"the labels mix text with numbers, first at {place(row)}")
    array = np.array(values)
    if array.dtype.kind != "U" and (array.dtype.hasobject or array.tolist() != values):
        raise InputError("the labels hold numbers too large to keep apart; save them as text")
    return array


def from_array(labels: NDArray[Any], limits: Limits) -> NDArray[Any]:
    if labels.dtype.kind in "fiub" and (labels == labels).all():
        return labels
    if labels.dtype.kind not in "fOSU":
        raise InputError(f"the labels must be numbers or text, got {labels.dtype}")
    limits.check_unpacked(labels.size * _OBJECT_BYTES, "the labels")
    return from_objects(labels.tolist(), limits)


def _number(text: str) -> int | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _WHOLE_FLOAT.fullmatch(text) and (value := float(text.replace(",", "."))).is_integer():
        return int(value)
    return None


def _spelling(cell: str) -> str:
    """One for labels that look the same."""
    return unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ")


def from_cells(cells: Sequence[str], place: Place, choices: Choices) -> NDArray[Any]:
    """Labels stay text, like `007` and `NA`, unless every one is a plain whole number."""
    _check_lengths(list(map(len, cells)), place, choices.limits)
    counts = Counter(cells)
    spelling = {cell: _spelling(cell) for cell in counts}
    numbers = {cell: _number(text) for cell, text in spelling.items()}
    words = [cell for cell in counts if numbers[cell] is None]
    if len(words) == 1 < len(counts) and words[0].casefold() in _NEVER_A_CLASS:
        raise InputError(f"{place(cells.index(words[0]))} has no label, only {words[0]!r}")
    choices.guesses.extend(
        f"{place(cells.index(word))} is read as a point of the class {quote(word)}; if it "
        "sums up other rows, remove it"
        for word in words
        if _SUMMARY.fullmatch(word.casefold()) and counts[word] == 1
    )
    are_numbers = not words and len(set(numbers.values())) == len(numbers)
    return np.array([(numbers if are_numbers else spelling)[cell] for cell in cells])


def note_missing(labels: NDArray[Any], choices: Choices) -> None:
    """A missing value that was saved as text looks like a class."""
    distinct = set(labels.tolist()) if labels.dtype.kind == "U" else set()
    words = sorted(label for label in distinct if _number(label) is None)
    marks = MISSING_MARKS if len(words) == 1 < len(distinct) else _NEVER_A_CLASS
    if found := [word for word in words if word.casefold() in marks]:
        choices.guesses.append(
            f"the label {quote(found[0])} is read as a class; if it marks a missing label, remove "
            "those rows"
        )


def is_heading(cells: Sequence[Any]) -> bool:
    """Whether the first of these labels never comes again, while every other one does."""
    first, *others = Counter(cells).values()
    return first == 1 and min(others, default=0) > 1


def _meaning(label: Any, is_loose: bool = True) -> Any:
    """The same for 7, 7.0 and "7" and, if it is loose, for "Log in" and "login."."""
    is_whole = isinstance(label, float) and label.is_integer()
    text = _spelling(str(int(label) if is_whole else label))
    if is_loose:
        bare = _UNSEEN.sub("", " ".join(unicodedata.normalize("NFKC", text).split()))
        text = re.sub(r"(?<=[^.])\.$", "", bare.lower())
    return text if (number := _number(text)) is None else number


def has_twins(labels: NDArray[Any]) -> bool:
    """Whether it keeps apart two labels that `merged` would join."""
    distinct = set(labels.tolist())
    return len(set(map(_meaning, distinct))) < len(distinct)


def _note_merging(spellings: dict[Any, Any], choices: Choices) -> None:
    if spellings:
        choices.guesses.append(
            f"the labels {quote_all(spellings)} are read as {quote_all(spellings.values())}; "
            f"{keyword('merge_labels', False)} keeps them apart"
        )


def merged(labels: NDArray[Any], choices: Choices) -> NDArray[Any]:
    """Labels that differ only in case, spacing or a final period get their commonest spelling."""
    if labels.dtype.kind != "U" or choices.merge_labels is False:
        return labels
    counts, classes = Counter(labels.tolist()), dict[Any, list[str]]()
    for label, _ in counts.most_common():
        classes.setdefault(_meaning(label), []).append(label)
    pairs = [alike[:2] for alike in classes.values() if len(alike) > 1]
    filled = [(a, b) for a, b in pairs if counts[b] >= max(min(2, counts[a]), counts[a] / 4)]
    are_letters = any(len(a) == len(b) == 1 for a, b in filled)
    if choices.merge_labels is None and (are_letters or 2 * len(filled) > len(classes)):
        raise InputError(
            f"labels such as {quote_all(filled[0])} could be one class or two; say which with "
            f"{keyword('merge_labels', True)} or {keyword('merge_labels', False)}"
        )
    spellings = {other: first for first, *others in classes.values() for other in others}
    _note_merging({} if choices.merge_labels else spellings, choices)
    return np.array([spellings.get(x, x) for x in labels.tolist()]) if spellings else labels


def spelled_as(
    labels: NDArray[Any], classes: NDArray[Any], choices: Choices | None = None
) -> NDArray[Any]:
    """Each label as the class that it means. One that is no class stays as it is.

    A file's labels are numbers only if all of them are, so two files can disagree on a type.
    """
    choices, known = choices or Choices(), classes.tolist()
    distinct, positions = np.unique(labels, return_inverse=True)
    is_loose = choices.merge_labels is not False and not (has_twins(classes) or has_twins(distinct))
    exact = {str(label): label for label in known}
    meant = {_meaning(label, is_loose): label for label in known}
    own = distinct.tolist()
    found = [exact.get(str(x), meant.get(_meaning(x, is_loose), x)) for x in own]
    pairs = zip(own, found, strict=True)
    changed = {x: y for x, y in pairs if _meaning(x, False) != _meaning(y, False)}
    _note_merging({} if choices.merge_labels else changed, choices)
    if isinstance(known[0], str):
        found = list(map(str, found))
    is_mixed = len({isinstance(label, str) for label in found}) > 1
    return np.array(found, dtype=object if is_mixed else None)[positions]


def of_one_kind(
    first: NDArray[Any], second: NDArray[Any], choices: Choices | None = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two files' labels, alike where they mean one class, and all text if any has to be."""
    if second.dtype.kind == "U" != first.dtype.kind:
        first = spelled_as(first, np.unique(second), choices)
    return first, spelled_as(second, np.unique(first), choices)
