"""Turns what users pass to the classifier as `y` into arrays of labels and class positions."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d
from torch import Tensor

from wfsl_ext._core.labels import as_labels
from wfsl_ext._core.listing import name_some
from wfsl_ext.errors import InputError


def on_host(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    values = values.detach().cpu()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy()


def as_class_labels(y: Any, rows: int, unknown_label: Any = None) -> NDArray[Any]:
    """A list may mix numbers and text only if it holds the `unknown_label`."""
    if y is None:
        raise InputError("this call requires y to be passed, but the target y is None")
    y = on_host(y)
    if not isinstance(y, (list, tuple)) or np.ndim(y) != 1:
        y = np.asarray(y)
        y = y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)
    elif unknown_label is not None and unknown_label in y:
        y = np.array(y, dtype=object)
    labels = as_labels(y)
    if len(labels) != rows:
        raise InputError(f"y has {len(labels)} labels, but X has {rows} rows")
    return labels


def require_same_kind(labels: list[Any], classes: NDArray[Any]) -> None:
    """The label "7" beside the class 7 is a slip, and not a class of its own."""
    is_text = isinstance(classes[0], str)
    if others := [label for label in labels if isinstance(label, str) != is_text]:
        kind = "text" if is_text else "numbers"
        raise InputError(f"the classes are {kind}, but y has the labels {name_some(others)}")


def joined(fitted: NDArray[Any], added: NDArray[Any]) -> NDArray[Any]:
    """Both arrays of labels, in a type that changes none of them."""
    require_same_kind(list(dict.fromkeys(added.tolist())), fitted)
    if fitted.dtype.kind == added.dtype.kind:
        return np.concatenate([fitted, added])
    return as_labels([*fitted.tolist(), *added.tolist()])


def class_positions(
    labels: NDArray[Any], classes: NDArray[Any], strangers: bool = False, unknown_label: Any = None
) -> Tensor:
    """Each label's position in `classes`. With `strangers`, other labels get positions after."""
    known, given = classes.tolist(), labels.tolist()
    position_of = {label: position for position, label in enumerate(known)}
    new_labels = [label for label in dict.fromkeys(given) if label not in position_of]
    if new_labels and not strangers:
        raise InputError(f"y has labels that fit did not see: {name_some(new_labels)}")
    require_same_kind([label for label in new_labels if label != unknown_label], classes)
    position_of.update((label, len(known) + step) for step, label in enumerate(new_labels))
    return torch.tensor([position_of[label] for label in given])
