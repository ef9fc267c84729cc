"""Joins a file's embeddings with their labels, if it needs any, and checks them."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.readers.arrays import read_arrays, read_labels
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.formats import Content, opened
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labels import check_class_count
from wfsl_ext.data.readers.names import quote
from wfsl_ext.errors import InputError

Labelled = tuple[NDArray[Any], NDArray[Any]]

# How many classes a data set has in all its splits, and where its test classes begin.
_JOINED_SPLITS = {100: ("miniImageNet and CIFAR-FS", 80), 608: ("tieredImageNet", 448)}


def read_label_file(choices: Choices) -> Inputs[None] | None:
    if not choices.label_file:
        return None
    own = dataclasses.replace(choices, skip_lines=0, keys_as_classes=None)
    with opened(choices.label_file, own) as content:
        if callable(content):
            from wfsl_ext.data.readers.tables.roles import read_label_table

            found = read_label_table(content("labels"))
        else:
            found = Inputs(None, read_labels(content, choices))
        assert found.labels is not None
        check_class_count(found.labels, choices)
        return found


def labelled_rows(labels: NDArray[Any], names: list[str] | None, choices: Choices) -> NDArray[Any]:
    """A mask. In a `ClassLabel` column, which has names, -1 marks a row with no label."""
    kept = np.ones(len(labels), bool) if names is None else labels != -1
    if not kept.any():
        raise InputError("no row has a label: all are -1, which marks a row as unlabelled")
    if left_out := len(kept) - int(kept.sum()):
        choices.guesses.append(
            f"{left_out:,} of the {len(kept):,} rows are left out, since their label is -1, which "
            "marks a row as unlabelled"
        )
    return kept


def _contents(content: Content, choices: Choices) -> Inputs[NDArray[Any]]:
    if not callable(content):
        return read_arrays(content, choices)
    from wfsl_ext.data.readers.tables.roles import read_embedding_table

    return read_embedding_table(content("embeddings"))


def _one_row_per_point(
    blocks: NDArray[Any], labels: NDArray[Any] | None, choices: Choices
) -> Labelled:
    """From `[classes, points, width]`, with no labels, one per class, or one per point."""
    classes, points, width = blocks.shape
    if labels is None:
        labels = np.arange(classes)
        if classes in _JOINED_SPLITS and choices.class_range is None:
            name, start = _JOINED_SPLITS[classes]
            choices.guesses.append(
                f"all {classes} classes are read, and may include training classes; for the test "
                f"classes of {name}, pass {keyword('class_range', (start, classes))}"
            )
    if labels.shape == (classes,) and points > 1:
        if len(np.unique(labels)) < classes:
            raise InputError(
                f"the embeddings have shape {list(blocks.shape)} and their {classes:,} labels "
                "repeat, so the first axis is not the classes; pool or flatten each point to one "
                "vector"
            )
        labels = labels.repeat(points)
    elif labels.shape == (classes, points):
        labels = labels.ravel()
    return blocks.reshape(classes * points, width), labels


def _paired(embeddings: NDArray[Any], labels: NDArray[Any] | None, choices: Choices) -> Labelled:
    if embeddings.ndim == 3:
        embeddings, labels = _one_row_per_point(embeddings, labels, choices)
    if labels is None:
        raise InputError(f"holds embeddings and no labels; give them with {keyword('label_file')}")
    if labels.shape not in ((len(embeddings),), (len(embeddings), 1)):
        found = f"{len(labels):,}" if labels.ndim == 1 else f"labels of shape {list(labels.shape)}"
        raise InputError(
            f"{len(embeddings):,} rows of embeddings need as many labels, got {found}"
            + (f" in {choices.label_file}" if choices.label_file else "")
        )
    return embeddings, labels.ravel()


def _rows_in_range(labels: NDArray[Any], choices: Choices) -> NDArray[np.bool_]:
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


def _check_finite(embeddings: NDArray[Any], labels: NDArray[Any] | None, kept: Any = True) -> None:
    if embeddings.dtype.kind != "f":
        return
    # The extremes show any NaN or infinity, with no array the size of the data.
    with np.errstate(invalid="ignore"):
        bad = kept & ~(np.isfinite(embeddings.min(1)) & np.isfinite(embeddings.max(1)))
    if bad.any():
        row, more = int(bad.argmax()), int(bad.sum()) - 1
        raise InputError(
            f"the embeddings have a NaN or an infinity in row {row} (counting from 0)"
            + ("" if labels is None else f", of class {quote(labels[row].item())}")
            + (f", and in {more:,} more" if more else "")
        )


def _checked(
    found: Inputs[NDArray[Any]], given: Inputs[Any], choices: Choices
) -> Inputs[NDArray[Any]]:
    """The rows that were `found` and have one of the labels that are `given`."""
    embeddings, labels = _paired(found.items, given.labels, choices)
    kept = labelled_rows(labels, given.class_names, choices)
    kept[kept.copy()] = _rows_in_range(labels[kept], choices)
    _check_finite(embeddings, labels, kept)
    if not kept.all():
        embeddings, labels = embeddings[kept], labels[kept]
    embeddings, labels = (np.require(array, requirements="W") for array in (embeddings, labels))
    suggested = found.suggested_among(kept)
    return Inputs(embeddings, labels, [], found.dimensions, given.class_names, suggested)


def _unlabelled(embeddings: NDArray[Any], choices: Choices) -> NDArray[Any]:
    if embeddings.ndim == 3:
        choices.guesses.append(
            f"the shape {list(embeddings.shape)} is read as [classes, points, width], so each "
            "point of each class is one row"
        )
        embeddings = embeddings.reshape(-1, embeddings.shape[2])
    _check_finite(embeddings, None)
    return np.require(embeddings, requirements="W")


def read_embeddings(source: Any, choices: Choices) -> Inputs[NDArray[Any]]:
    choices.refuse("text_column", because="the file is read as embeddings, with no encoder")
    given = read_label_file(choices)
    with opened(source, choices) as content:
        found = _contents(content, choices)
        if found.items.size == 0:
            raise InputError(f"the embeddings are empty, of shape {list(found.items.shape)}")
        if not choices.labelled:
            return dataclasses.replace(found, items=_unlabelled(found.items, choices))
        return _checked(found, given or found, choices)
