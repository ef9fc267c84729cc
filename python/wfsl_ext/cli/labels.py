"""Brings the labels of several files, and a model's classes, to one spelling."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.listing import name_some
from wfsl_ext.cli.messages import counted, note
from wfsl_ext.cli.sources import Source
from wfsl_ext.data.readers.labels import of_one_kind, spelled_as
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from wfsl_ext.classifiers.base import Classifier


def joined_labels(sources: list[Source]) -> NDArray[Any]:
    labels = sources[0].labels
    for source in sources[1:]:
        labels = np.concatenate(of_one_kind(labels, source.labels))
    if len(np.unique(labels)) < 2:
        raise InputError(f"{sources[0].path}: has one class, and a classifier needs two")
    if len(np.unique(labels)) == len(labels):
        raise InputError(
            f"{sources[0].path}: no label comes twice, and sets need two rows of some class"
        )
    # scikit-learn would take other floats for the targets of a regression.
    are_plain = labels.dtype.kind != "f" or all(
        abs(label) < 2**63 and label.is_integer() for label in np.unique(labels).tolist()
    )
    return labels if are_plain else labels.astype(str)


def typed_label(text: str | None, labels: NDArray[Any]) -> str | int | None:
    is_number = text and labels.dtype.kind != "U" and text.removeprefix("-").isdecimal()
    return int(text) if text and is_number else text


def held_out_labels(source: Source, classifier: "Classifier") -> NDArray[Any]:
    """The labels in the classifier's own type."""
    classes = classifier.classes_.tolist()
    labels = spelled_as(source.labels, classifier.classes_).tolist()
    known = set(classes)
    strangers = [label for label in labels if label not in known]
    names = list(dict.fromkeys(strangers))
    if len(strangers) == len(labels) and classifier.reject is None:
        raise InputError(
            f"{source.path}: none of its labels ({name_some(names)}) is a class of the model "
            f"({name_some(classes)})"
        )
    if strangers:
        fate = "wrong" if classifier.reject is None else "right only if they are rejected"
        note(
            f"{source.path}: labels that fit never saw count as {fate}: {name_some(names)}, "
            f"in {counted(len(strangers), 'row')}"
        )
    if not isinstance(classes[0], str):  # Among numbers, a word needs a number that is no class.
        numbers = {name: int(max(classes)) + step for step, name in enumerate(names, 1)}
        labels = [numbers.get(label, label) for label in labels]
    return np.array(labels)
