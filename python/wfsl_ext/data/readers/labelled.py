"""Joins a file's rows with their labels, if it needs any, and checks them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.readers.arrays import read_arrays, read_labels
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.formats import Content, opened
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labels import is_heading, merged, note_missing
from wfsl_ext.data.readers.names import quote
from wfsl_ext.errors import InputError

# How many classes a data set has in all its splits, and where its test classes begin.
_JOINED_SPLITS = {100: ("miniImageNet and CIFAR-FS", 80), 608: ("tieredImageNet", 448)}


def with_label_file(choices: Choices) -> Choices:
    if not choices.label_file:
        return choices
    own = replace(choices, skip_lines=0, keys_as_classes=None, ignore_columns=(), label_file=None)
    with opened(choices.label_file, own) as (content, own):
        if not callable(content):
            return replace(choices, apart=Inputs(None, read_labels(content, own)))
        from wfsl_ext.data.readers.tables.roles import read_label_table

        return replace(choices, apart=read_label_table(content("labels")))


def _by_point(blocks: NDArray[Any], labels: NDArray[Any] | None, choices: Choices) -> NDArray[Any]:
    """The labels of `[classes, points, width]`, from none, one per class, or one per point."""
    classes, points, _ = blocks.shape
    if labels is None:
        labels = np.arange(classes)
        if classes in _JOINED_SPLITS and choices.class_range is None:
            name, start = _JOINED_SPLITS[classes]
            choices.guesses.append(
                f"all {classes} classes are read, and may include training classes; for the test "
                f"classes of {name}, pass {keyword('class_range', (start, classes))}"
            )
    if labels.shape != (classes,) or points == 1:
        return labels.ravel() if labels.shape == (classes, points) else labels
    if len(np.unique(labels)) < classes:
        raise InputError(
            f"the embeddings have shape {list(blocks.shape)} and their {classes:,} labels repeat, "
            "so the first axis is not the classes; pool or flatten each point to one vector"
        )
    return labels.repeat(points)


def with_labels(found: Inputs[Any], choices: Choices) -> Inputs[Any]:
    """The rows that were `found`, with their own labels or those of the label file."""
    if (apart := choices.apart) and apart.kept is not None and len(apart.kept) == len(found.items):
        found = replace(found, labels=None).rows(apart.kept)
    count, given = len(found.items), apart or found
    if (labels := given.labels if found.labels is None else found.labels) is None:
        raise InputError(f"holds embeddings and no labels; give them with {keyword('label_file')}")
    if labels.shape == (count + 1,) and labels.dtype.kind == "U" and is_heading(labels.tolist()):
        choices.guesses.append(f"the first label, {quote(labels[0].item())}, is read as a header")
        labels = labels[1:]
    if labels.shape not in ((count,), (count, 1)):
        what = "texts" if isinstance(found.items, list) else "rows of embeddings"
        got = f"{len(labels):,}" if labels.ndim == 1 else f"labels of shape {list(labels.shape)}"
        raise InputError(
            f"{count:,} {what} need as many labels, got {got}"
            + (f" in {choices.label_file}" if choices.label_file else "")
        )
    note_missing(labels := np.require(labels.ravel(), requirements="W"), choices)
    return replace(found, labels=labels, class_names=given.class_names)


def _in_class_range(labels: NDArray[Any], choices: Choices) -> NDArray[np.bool_]:
    classes, positions = np.unique(labels, return_inverse=True)
    start, stop = choices.class_range or (None, None)
    start, stop = start or 0, len(classes) if stop is None else stop
    if not 0 <= start < stop <= len(classes):
        raise InputError(
            f"{argument('class_range')} is {start}:{stop}, but the classes run over "
            f"0:{len(classes)}"
        )
    choices.limits.check_classes(stop - start)
    return (start <= positions) & (positions < stop)


def _check_finite(found: Inputs[NDArray[Any]], kept: NDArray[np.bool_]) -> None:
    # The extremes show any NaN or infinity, with no array the size of the data.
    embeddings, labels = found.items, found.labels
    if embeddings.dtype.kind != "f":
        return
    with np.errstate(invalid="ignore"):
        bad = kept & ~(np.isfinite(embeddings.min(1)) & np.isfinite(embeddings.max(1)))
    if bad.any():
        row, more = int(bad.argmax()), int(bad.sum()) - 1
        raise InputError(
            f"the embeddings have a NaN or an infinity in row {row} (counting from 0)"
            + ("" if labels is None else f", of class {quote(labels[row].item())}")
            + (f", and in {more:,} more" if more else "")
        )


def embeddings_in(content: Content, choices: Choices) -> Inputs[NDArray[Any]]:
    choices.refuse("text_column", because="the file is read as embeddings, with no encoder")
    if callable(content):
        from wfsl_ext.data.readers.tables.roles import read_embedding_table

        found = read_embedding_table(content("embeddings"))
    else:
        found = read_arrays(content, choices)
    if 0 in (shape := found.items.shape):
        raise InputError(f"the embeddings are empty, of shape {list(shape)}")
    if len(shape) == 3 and choices.labelled:
        found = replace(found, labels=_by_point(found.items, found.labels, choices))
    elif len(shape) == 3:
        choices.guesses.append(
            f"the shape {list(shape)} is read as [classes, points, width], so each point of each "
            "class is one row"
        )
    found = replace(found, items=found.items.reshape(-1, shape[-1]))
    kept = np.ones(len(found.items), bool)
    if choices.labelled:
        found = with_labels(found, choices)
        assert found.labels is not None
        found = replace(found, labels=(labels := merged(found.labels, choices)))
        kept = _in_class_range(labels, choices)
    _check_finite(found, kept)
    found = found.rows(kept)
    return replace(found, items=np.require(found.items, requirements="W"))


def read_embeddings(source: Any, choices: Choices) -> Inputs[NDArray[Any]]:
    with opened(source, with_label_file(choices)) as (content, own):
        return embeddings_in(content, own)
