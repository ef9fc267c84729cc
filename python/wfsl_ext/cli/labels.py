"""Brings the labels of several files, and a model's classes, to one spelling."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.listing import name_some
from wfsl_ext.cli.messages import note
from wfsl_ext.cli.sources import Source, named, named_as_in_another, read_names, two_labels
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.labels import of_one_kind, spelled_as
from wfsl_ext.errors import InputError
from wfsl_ext.report.formatting import counted

if TYPE_CHECKING:
    from wfsl_ext.classifiers.base import Classifier


@contextmanager
def _noting(path: object, source: Source) -> Iterator[Choices]:
    """How the user asked for labels to be read. What is guessed with it is told."""
    yield (choices := source.reading.choices())
    for guess in choices.guesses:
        note(f"{path}: {guess}")


def comparable_labels(sources: list[Source]) -> list[NDArray[Any]]:
    """Each file's labels, spelled alike. Class numbers stay numbers where the files agree."""
    parts = [source.labels for source in sources]
    if namer := next((source for source in sources if source.inputs.class_names), None):
        by_name, names = [s.named_labels(namer) for s in sources], namer.inputs.class_names
        are_numbers = all(part.dtype.kind != "U" for part in parts)
        agree = all(map(np.array_equal, by_name, (named(part, names) for part in parts)))
        parts = parts if are_numbers and agree else by_name
    labels = parts[0]
    for source, part in zip(sources[1:], parts[1:], strict=True):
        with _noting(source.path, source) as choices:
            labels = np.concatenate(of_one_kind(labels, part, choices))
    return np.split(labels, np.cumsum([len(part) for part in parts[:-1]], dtype=int))


def joined_labels(sources: list[Source]) -> NDArray[Any]:
    labels = np.concatenate(comparable_labels(sources))
    if len(sources) > 1 and all(source.holds == "texts" for source in sources):
        for remark in two_labels([text for s in sources for text in s.inputs.items], labels):
            if not any(guess.endswith(remark) for s in sources for guess in s.guesses):
                note(remark)
    if len(np.unique(labels)) < 2:
        only = labels.tolist()[0]
        raise InputError(
            f"{sources[0].path}: has one class, and needs two: every label is {only!r}"
        )
    if len(np.unique(labels)) == len(labels):
        note(f"{sources[0].path}: no label comes twice, so each row is a class of its own")
    # scikit-learn would take other floats for the targets of a regression.
    are_plain = labels.dtype.kind != "f" or all(
        abs(label) < 2**63 and label.is_integer() for label in np.unique(labels).tolist()
    )
    return labels if are_plain else labels.astype(str)


def unknown_as_fitted(text: str | None, labels: NDArray[Any], source: Source) -> Any:
    """The unknown label, spelled as the rows that have it are, if any does."""
    if text is None:
        return None
    is_number = labels.dtype.kind != "U" and text.removeprefix("-").isdecimal()
    typed = np.array([int(text) if is_number else text])
    return names_as_fitted(typed, source.path, labels, source).tolist()[0]


def names_as_fitted(
    labels: NDArray[Any], path: Path, fitted: NDArray[Any], source: Source
) -> NDArray[Any]:
    """The labels of the names table at `path`, spelled as those that were read from `source`."""
    with _noting(path, source) as choices:
        return _as_classes(labels, None, np.unique(fitted), source.inputs.class_names, choices)


def descriptions_of(
    path: Path | None, first: Source, labels: NDArray[Any]
) -> dict[Any, str] | None:
    """From a table of them, or else from the names that the file gives its class numbers."""

    if path is None:
        titles = named(labels, first.inputs.class_names)
        if first.holds != "texts" or titles.dtype == labels.dtype:
            return None
        return {
            n: t.replace("_", " ") for n, t in zip(labels.tolist(), titles.tolist(), strict=True)
        }
    if first.holds != "texts":
        raise InputError("--names describes the classes in words, so it needs a text --encoder")
    described, texts = read_names(path, first.reading)
    return dict(zip(names_as_fitted(described, path, labels, first).tolist(), texts, strict=True))


def _as_classes(
    labels: NDArray[Any],
    own_names: list[str] | None,
    classes: NDArray[Any],
    names: list[str] | None,
    choices: Choices,
) -> NDArray[Any]:
    """Class numbers on either side are matched by their names, where they have any."""
    titles = named(classes, names)
    if own_names:
        by_name = spelled_as(named(labels, own_names), titles, choices)
        # Against bare numbers, names help only if they are those numbers.
        if titles.dtype.kind == "U" or set(by_name.tolist()) <= set(titles.tolist()):
            labels = by_name
        else:
            choices.guesses.append(
                "its classes are matched by number, since the model has no names"
            )
    else:
        labels = spelled_as(named_as_in_another(labels, names), titles, choices)
    numbers = dict(zip(titles.tolist(), classes.tolist(), strict=True))
    found = [numbers.get(label, label) for label in labels.tolist()]
    return np.array(found, dtype=object if len(set(map(type, found))) > 1 else None)


def held_out_labels(source: Source, classifier: "Classifier") -> NDArray[Any]:
    """The labels in the classifier's own type."""
    classes = classifier.classes_.tolist()
    titles = json.loads((classifier.encoder_ or {}).get("class_names", "null"))
    with _noting(source.path, source) as choices:
        own = source.inputs.class_names
        labels = _as_classes(source.labels, own, classifier.classes_, titles, choices).tolist()
    known = set(classes)
    unknown = classifier.unknown_label_
    strangers = [label for label in labels if label not in known]
    names = list(dict.fromkeys(strangers))
    if len(strangers) == len(labels) and unknown is None:
        raise InputError(
            f"{source.path}: none of its labels ({name_some(names)}) is a class of the model "
            f"({name_some(classes)})"
        )
    if {*map(str, names)} - {str(unknown)}:
        fate = "wrong" if unknown is None else "right only if they are rejected"
        note(
            f"{source.path}: labels that fit never saw count as {fate}: {name_some(names)}, "
            f"in {counted(len(strangers), 'row')}"
        )
    if not isinstance(classes[0], str):  # Among numbers, a word needs a number that is no class.
        numbers = {name: int(max(classes)) + step for step, name in enumerate(names, 1)}
        labels = [numbers.get(label, label) for label in labels]
    return np.array(labels)
