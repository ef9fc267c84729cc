"""Picks the embeddings and the labels from a file of arrays."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Beside, Inputs
from wfsl_ext.data.readers.labels import from_array
from wfsl_ext.data.readers.names import (
    EMBEDDING_KEYS,
    LABEL_KEYS,
    quote,
    quote_all,
    tells_rows_apart,
)
from wfsl_ext.data.readers.objects import by_class
from wfsl_ext.data.readers.stored import UNNAMED, Keyed, Stored
from wfsl_ext.errors import InputError

_LABEL_BYTES = 40  # Sorting them into classes takes five arrays of 8 bytes.


def usual_keys(keyed: Collection[str], usual: tuple[tuple[str, ...], ...]) -> list[str]:
    first, second, third = usual
    found = [key for key in keyed if key in first]
    for group in first + second, third:
        found = found or [key for key in keyed if key.casefold() in map(str.casefold, group)]
    return found


def _array(keyed: Keyed, chosen: str | None, role: str, choices: Choices) -> Stored:
    """The one that the option names, the only one, or the one with a usual name for its role."""
    option, found = f"{role}_key", f"found the keys {quote_all(keyed)}"
    if UNNAMED in keyed:
        choices.refuse(option, because="the file holds one array")
    if chosen is not None:
        if chosen not in keyed:
            raise InputError(f"{argument(option)} is {quote(chosen)}, but {found}")
        return keyed[chosen]()
    usual = LABEL_KEYS if role == "labels" else EMBEDDING_KEYS
    is_alone = len(keyed) == 1 and not usual_keys(keyed, LABEL_KEYS)
    matches = list(keyed) if is_alone else usual_keys(keyed, usual)
    if len(matches) != 1:
        other = "give " + keyword("label_file")
        other = other if role == "labels" else "pass " + keyword("keys_as_classes", True)
        raise InputError(
            f"expected the {role} under exactly one of the keys {', '.join(usual[0])}, and {found}"
            f"; name one with {keyword(option)}, or {other}"
        )
    return keyed[matches[0]]()


def _without_padding(array: NDArray[Any], keyed: Keyed, choices: Choices) -> NDArray[Any]:
    """CloserLookFewShot fills its last batch with zeros, and stores the true length."""
    if not {"all_feats", "count"} <= keyed.keys() or not array.ndim:
        return array
    stored = keyed["count"]()
    is_one = math.prod(stored.shape) == 1
    count = stored.read("'count'", choices.limits).ravel().tolist() if is_one else []
    if len(count) != 1 or not isinstance(count[0], (int, float)):
        raise InputError("'count' must be one number: how many rows are in use")
    if not (0 <= count[0] <= len(array) and count[0] % 1 == 0):
        raise InputError(f"'count' is {count[0]}, but there are {len(array):,} rows")
    return array[: int(count[0])]


def read_arrays(content: Keyed, choices: Choices) -> Inputs[NDArray[Any]]:
    """`[points, width]` or `[classes, points, width]`, and any labels that the file has."""
    choices.refuse("embedding_columns", "ignore_columns", because="the file is not a table")
    if UNNAMED in content:
        choices.refuse("keys_as_classes", because="the file holds one array")
    if choices.keys_as_classes:
        content = by_class(content, choices)
    stored = _array(content, choices.embeddings_key, "embeddings", choices)
    # A network's pooling layer leaves [points, width, 1, 1].
    shape = stored.shape[:2] if stored.shape[2:] == (1, 1) else stored.shape
    if len(shape) not in (2, 3) or min(shape) <= 0:
        raise InputError(
            "the embeddings must be real numbers of shape [points, width] or [classes, points, "
            f"width], with none of them 0, got shape {list(stored.shape)}"
        )
    choices.limits.check_width(shape[-1])
    labels = choices.apart.labels if choices.apart else None
    if choices.labelled and labels is None and len(content) == 1:
        choices.refuse("labels_key", "label_column", because="the file holds one array")
    elif choices.labelled and labels is None:
        labels = read_labels(content, choices)
    if labels is not None:
        choices.limits.check_classes(len(np.unique(labels)[slice(*choices.class_range or [None])]))
    elif len(shape) == 3 and not choices.class_range:
        choices.limits.check_classes(shape[0])
    choices.limits.check_unpacked(math.prod(shape[:-1]) * _LABEL_BYTES, "the labels")
    array = stored.read("the embeddings", choices.limits)
    if array.dtype.kind not in "fiub" or array.shape != stored.shape:
        raise InputError(
            f"the embeddings must be real numbers of shape [points, width], got {array.dtype}"
        )
    array = _without_padding(array.reshape(shape), content, choices)
    has_names = array.ndim == 2 and not choices.labelled
    return Inputs(array, labels, _row_names(content, len(array), choices) if has_names else [])


def _row_names(content: Keyed, rows: int, choices: Choices) -> Beside:
    """The arrays of ids, texts or file names. One that cannot be read costs only itself."""
    beside: Beside = []
    for key in filter(tells_rows_apart, content):
        try:
            if (stored := content[key]()).shape == (rows,):
                names = stored.read(key, choices.limits)
                if not all(isinstance(name, str) for name in names):  # Texts may be long.
                    names = from_array(names, choices.limits)
                beside.append((key, names.tolist()))
        except InputError as error:
            choices.guesses.append(f"{quote(key)} is left out of the answers: {error}")
    return beside


def read_labels(content: Keyed, choices: Choices) -> NDArray[Any]:
    """Labels, in the shape that the file gives them."""
    choices.refuse("label_column", because="the file is not a table")
    stored = _array(content, choices.labels_key, "labels", choices)
    choices.limits.check_unpacked(math.prod(stored.shape) * _LABEL_BYTES, "the labels")
    array = _without_padding(stored.read("the labels", choices.limits), content, choices)
    return np.reshape(from_array(array.ravel(), choices.limits), array.shape)
