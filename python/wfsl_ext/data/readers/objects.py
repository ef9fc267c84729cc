"""Finds the arrays in what a pickle or a torch file held."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickled_numpy import finished
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.labels import from_objects
from wfsl_ext.data.readers.names import EMBEDDING_KEYS, LABEL_KEYS, names_a_split, quote, quote_all
from wfsl_ext.data.readers.precision import narrowed
from wfsl_ext.data.readers.stored import UNNAMED, Keyed, Stored
from wfsl_ext.errors import InputError

_MOST_DIMENSIONS = 5
# X and y could also be the names of classes.
_TELLING_KEYS = {key for keys in (*EMBEDDING_KEYS[:2], *LABEL_KEYS[:2]) for key in keys} - {*"Xxy"}


def _is_tensor(item: Any) -> bool:
    return "torch" in sys.modules and isinstance(item, sys.modules["torch"].Tensor)


def _is_sequence(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.dtype.hasobject and item.ndim > 0
    return isinstance(item, (list, tuple))


def _numpy_lacks_type(item: Any) -> bool:
    return str(getattr(item, "dtype", "")).startswith(("torch.bfloat16", "torch.float8"))


def _itemsize(item: Any) -> int:
    """Once it is read."""
    return 4 if _numpy_lacks_type(item) else getattr(item, "itemsize", 8)


def _shape(item: Any) -> tuple[int, ...]:
    """Judged by the first item at each depth."""
    outer: list[int] = []
    while _is_sequence(item := finished(item)) and len(outer) < _MOST_DIMENSIONS:
        outer.append(len(item))
        item = item[0] if len(item) else None
    if _is_tensor(item) and item.is_nested:
        raise InputError("holds a nested tensor; save a dense one")
    return (*outer, *(item.shape if _is_tensor(item) or isinstance(item, np.ndarray) else ()))


def _values(
    item: Any, shape: tuple[int, ...], name: str, check: Callable[[int], None]
) -> NDArray[Any]:
    """Nested lists become one array. A flat list keeps its objects, as they may be labels."""
    item = finished(item)
    check(_itemsize(item))  # Every row will take the type of the widest.
    if _is_tensor(item):
        if item.is_sparse or item.is_sparse_csr or item.is_quantized or item.is_meta:
            raise InputError("holds a sparse, quantized or meta tensor; save a dense one")
        return (item.float() if _numpy_lacks_type(item) else item).numpy(force=True)
    if not _is_sequence(item):
        return np.asarray(item)
    if len(shape) == 1:
        scalars = (x.item() if _is_tensor(x) and x.numel() == 1 else finished(x) for x in item)
        return np.fromiter(scalars, object, len(item))
    rows = []
    for index, row in enumerate(item):
        where = f"row {index} of {name}"
        if _shape(row) != shape[1:]:
            raise InputError(
                f"{where} has shape {list(_shape(row))}, but row 0 has {list(shape[1:])}"
            )
        values = _values(row, shape[1:], where, check)
        is_label = shape[1:] == (1,) and _is_sequence(row) and isinstance(row[0], str)
        rows.append(values if is_label else _numbers(values, where))
    return np.stack(rows)


def _numbers(array: NDArray[Any], name: str) -> NDArray[Any]:
    if array.dtype.kind not in "OSU":  # Joined with text, every number would become text.
        return array
    for value in array.flat:
        if not isinstance(value, (float, int, np.number)):
            found = quote(value) if isinstance(value, (str, type(None))) else type(value).__name__
            raise InputError(f"{name} holds {found}, which is not a number")
    return array.astype(np.float64)


def _from_python_floats(item: Any) -> bool:
    for _ in range(_MOST_DIMENSIONS):
        if _is_sequence(item := finished(item)) and len(item):
            item = item[0]
    return type(item) in (float, int, np.float32) or (_is_tensor(item) and item.ndim == 0)


def stored_object(item: Any, name: str, limits: Limits) -> Stored:
    item = finished(item)
    if not (_is_sequence(item) or _is_tensor(item) or isinstance(item, (np.ndarray, int))):
        raise InputError(f"{name} is a {type(item).__name__}, not an array or a list")
    shape = _shape(item)

    def check(itemsize: int) -> None:
        limits.check_unpacked(math.prod(shape) * itemsize, name)

    def fetch() -> NDArray[Any]:
        array = _values(item, shape, name, check)
        return narrowed(array) if _is_sequence(item) and _from_python_floats(item) else array

    return Stored(shape, _itemsize(item), fetch)


def by_class(keyed: Keyed, choices: Choices) -> Keyed:
    choices.refuse("embeddings_key", "labels_key", "label_file", because="the keys are the classes")
    arrays = {label: array() for label, array in keyed.items()}
    if not arrays:
        raise InputError("holds no classes")
    first = next(iter(arrays))
    for label, array in arrays.items():
        if len(array.shape) != 2 or not array.shape[0]:
            raise InputError(
                f"class {quote(label)} must have shape [points, width], got {list(array.shape)}"
            )
        if array.shape[1] != arrays[first].shape[1]:
            raise InputError(
                f"class {quote(label)} has width {array.shape[1]}, but class {quote(first)} has "
                f"{arrays[first].shape[1]}"
            )
    sizes = [array.shape[0] for array in arrays.values()]
    names = from_objects(list(arrays), choices.limits, "key {}".format)
    embeddings = Stored(
        (sum(sizes), arrays[first].shape[1]),
        max(array.itemsize for array in arrays.values()),
        lambda: np.concatenate(
            [_numbers(a.fetch(), f"class {quote(c)}") for c, a in arrays.items()]
        ),
    )
    labels = Stored((sum(sizes),), names.itemsize, lambda: np.repeat(names, sizes))
    return {"embeddings": lambda: embeddings, "labels": lambda: labels}


def _holds_classes(content: dict[Any, Any], choices: Choices) -> bool:
    if choices.embeddings_key or choices.labels_key or choices.label_file:
        return False
    if set(content) <= {"X", "y"} or any(str(key).casefold() in _TELLING_KEYS for key in content):
        return False
    shapes = [_shape(rows) for rows in content.values()]
    if not all(len(shape) >= 2 or shape == (0,) for shape in shapes):
        return False
    if all(map(names_a_split, content)):
        raise InputError(
            f"the keys {quote_all(content)} do not look like classes; name the arrays with "
            f"{keyword('embeddings_key')}, and {keyword('labels_key')} or {keyword('label_file')}, "
            f"or pass {keyword('keys_as_classes', True)}"
        )
    return True


def _keyed(content: dict[Any, Any], choices: Choices) -> Keyed:
    """The dict's own keys, and those of any inner dict that an option's `outer/inner` names."""
    entries = {str(key): value for key, value in content.items()}
    for path in filter(None, (choices.embeddings_key, choices.labels_key)):
        item: Any = content
        for step in path.split("/"):
            item = item.get(step) if isinstance(item, dict) else None
        if item is not None:
            entries[path] = item
    return {
        key: partial(stored_object, item, quote(key), choices.limits)
        for key, item in entries.items()
    }


def _is_name(key: Any) -> bool:
    if isinstance(key, int):
        return key.bit_length() <= 64
    return isinstance(key, (str, bytes, float, np.generic))


def open_object(content: Any, choices: Choices) -> Keyed:
    if isinstance(content, dict):
        if not all(map(_is_name, content)):
            raise InputError("has a dict whose keys are neither text nor numbers of 64 bits")
        if not (choices.keys_as_classes or _holds_classes(content, choices)):
            return _keyed(content, choices)
        classes: Keyed = {  # These keys keep their types, as labels.
            label: partial(stored_object, rows, f"class {quote(label)}", choices.limits)
            for label, rows in content.items()
        }
        # The option has them joined later, as it has for any other format.
        return classes if choices.keys_as_classes else by_class(classes, choices)
    is_pair = isinstance(content, (list, tuple)) and len(content) == 2
    if is_pair and [len(_shape(item)) for item in content] == [2, 1]:
        return _keyed(dict(zip(("embeddings", "labels"), content, strict=True)), choices)
    return {UNNAMED: partial(stored_object, content, "the content", choices.limits)}
