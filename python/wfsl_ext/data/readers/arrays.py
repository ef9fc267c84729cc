"""Picks the embeddings and the labels from a file of arrays."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Beside
from wfsl_ext.data.readers.labels import check_class_count, from_array
from wfsl_ext.data.readers.names import (
    EMBEDDING_KEYS,
    LABEL_KEYS,
    quote,
    quote_all,
    tells_rows_apart,
)
from wfsl_ext.data.readers.objects import by_class
from wfsl_ext.data.readers.stored import Keyed, Stored
from wfsl_ext.errors import InputError

_LABEL_BYTES = 40  # Sorting them into classes takes five arrays of 8 bytes.


def usual_keys(keyed: Collection[str], usual: tuple[tuple[str, ...], ...]) -> list[str]:
    first, second, third = usual
    found = [key for key in keyed if key in first]
    for group in first + second, third:
        found = found or [key for key in keyed if key.casefold() in map(str.casefold, group)]
    return found


def label_keys(keyed: Keyed, choices: Choices) -> list[str]:
    return [choices.labels_key] if choices.labels_key else usual_keys(keyed, LABEL_KEYS)


def _key(keyed: Keyed, chosen: str | None, role: str) -> str:
    option, found = f"{role}_key", f"found the keys {quote_all(keyed)}"
    if chosen is not None:
        if chosen not in keyed:
            raise InputError(f"{argument(option)} is {quote(chosen)}, but {found}")
        return chosen
    usual = LABEL_KEYS if role == "labels" else EMBEDDING_KEYS
    matches = usual_keys(keyed, usual)
    if len(matches) != 1:
        raise InputError(
            f"expected the {role} under exactly one of the keys {', '.join(usual[0])}, and {found}"
            f"; name one with {keyword(option)}"
            + (f", or give {keyword('label_file')}" if role == "labels" else "")
            + (f", or pass {keyword('keys_as_classes', True)}" if role != "labels" else "")
        )
    return matches[0]


def _without_padding(array: NDArray[Any], keyed: Stored | Keyed, choices: Choices) -> NDArray[Any]:
    """CloserLookFewShot fills its last batch with zeros, and stores the true length."""
    if isinstance(keyed, Stored) or not {"all_feats", "count"} <= keyed.keys() or not array.ndim:
        return array
    stored = keyed["count"]()
    is_one = math.prod(stored.shape) == 1
    count = stored.read("'count'", choices.limits).ravel().tolist() if is_one else []
    if len(count) != 1 or not isinstance(count[0], (int, float)):
        raise InputError("'count' must be one number: how many rows are in use")
    if not (0 <= count[0] <= len(array) and count[0] % 1 == 0):
        raise InputError(f"'count' is {count[0]}, but there are {len(array):,} rows")
    return array[: int(count[0])]


def _embeddings(content: Stored | Keyed, choices: Choices) -> Stored:
    choices.refuse("embedding_columns", "ignore_columns", because="the file is not a table")
    if isinstance(content, Stored):
        choices.refuse("embeddings_key", "keys_as_classes", because="the file holds one array")
        return content
    if len(content) == 1 and choices.embeddings_key is None and not usual_keys(content, LABEL_KEYS):
        return next(iter(content.values()))()
    return content[_key(content, choices.embeddings_key, "embeddings")]()


def _own_labels(content: Stored | Keyed, choices: Choices) -> NDArray[Any] | None:
    if choices.label_file or not choices.labelled:
        return None
    if isinstance(content, Stored) or len(content) == 1:
        choices.refuse("labels_key", "label_column", because="the file holds one array")
        return None
    return read_labels(content, choices)


def read_arrays(
    content: Stored | Keyed, choices: Choices
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """`[points, width]` or `[classes, points, width]`, and any labels that the file has."""
    # A dict's classes are joined as it is opened, while its keys still have their types.
    if choices.keys_as_classes and isinstance(content, dict) and "embeddings" not in content:
        content = by_class({key: array() for key, array in content.items()}, choices)
    stored = _embeddings(content, choices)
    # A network's pooling layer leaves [points, width, 1, 1].
    shape = stored.shape[:2] if stored.shape[2:] == (1, 1) else stored.shape
    if len(shape) not in (2, 3) or min(shape) <= 0:
        raise InputError(
            "the embeddings must be real numbers of shape [points, width] or [classes, points, "
            f"width], with none of them 0, got shape {list(stored.shape)}"
        )
    choices.limits.check_width(shape[-1])
    labels = _own_labels(content, choices)
    if labels is not None:
        check_class_count(labels, choices)
    elif len(shape) == 3 and not (choices.class_range or choices.label_file):
        choices.limits.check_classes(shape[0])
    choices.limits.check_unpacked(math.prod(shape[:-1]) * _LABEL_BYTES, "the labels")
    array = stored.read("the embeddings", choices.limits)
    if array.dtype.kind not in "fiub" or array.shape != stored.shape:
        raise InputError(
            f"the embeddings must be real numbers of shape [points, width], got {array.dtype}"
        )
    return _without_padding(array.reshape(shape), content, choices), labels


def read_row_names(content: Stored | Keyed, rows: int, choices: Choices) -> Beside:
    """The arrays of ids, texts or file names. One that cannot be read costs only itself."""
    if isinstance(content, Stored):
        return []
    beside: Beside = []
    for key in filter(tells_rows_apart, content):
        try:
            if (stored := content[key]()).shape == (rows,):
                names = from_array(stored.read(key, choices.limits), choices.limits)
                beside.append((key, names.tolist()))
        except InputError as error:
            choices.guesses.append(f"{quote(key)} is left out of the answers: {error}")
    return beside


def read_labels(content: Stored | Keyed, choices: Choices) -> NDArray[Any]:
    """Labels, in the shape that the file gives them."""
    choices.refuse("label_column", because="the file is not a table")
    if isinstance(content, Stored):
        choices.refuse("labels_key", because="the file holds one array")
        stored = content
    else:
        is_alone = len(content) == 1 and choices.labels_key is None
        key = next(iter(content)) if is_alone else _key(content, choices.labels_key, "labels")
        stored = content[key]()
    choices.limits.check_unpacked(math.prod(stored.shape) * _LABEL_BYTES, "the labels")
    array = _without_padding(stored.read("the labels", choices.limits), content, choices)
    return np.reshape(from_array(array.ravel(), choices.limits), array.shape)
