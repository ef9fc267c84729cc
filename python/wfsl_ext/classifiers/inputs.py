"""Holds the classifier's `X` and `y` to scikit-learn's conventions, and finds class positions."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.utils.validation import check_array, column_or_1d, validate_data
from torch import Tensor

from wfsl_ext._core.arguments import as_floats, finite_magnitude
from wfsl_ext._core.arrays import as_array, on_host
from wfsl_ext._core.labels import as_labels, label_array
from wfsl_ext._core.listing import name_some
from wfsl_ext.errors import InputError

_ENCODED = str, os.PathLike, Image.Image
_LOOKED_AT = 100


def raw_inputs(X: Any, name: str) -> list[Any] | None:
    """The texts or pictures in a list, an array or a column, or None if it holds neither."""
    if isinstance(X, _ENCODED):
        raise InputError(f"{name} must be a list of inputs, so put this one in a list: {X!r:.60}")
    if not isinstance(X, (list, tuple)):
        shape = tuple(getattr(X, "shape", ()))
        if isinstance(X, Tensor) or not shape or shape[1:] not in ((), (1,)):
            return None
        X = np.asarray(X).ravel()
    # A column of texts may start with missing ones.
    return list(X) if any(isinstance(item, _ENCODED) for item in X[:_LOOKED_AT]) else None


def as_points(estimator: Any, X: Any, reset: bool, name: str = "X") -> Tensor:
    """`[M, D]` finite points. Their width and column names are kept with `reset`, or checked."""
    array = on_host(as_array(name, X))
    array = check_array(array, ensure_all_finite=False, estimator=estimator, input_name=name)
    # The name of a column of vectors is not that of a dimension.
    names_dimensions = hasattr(X, "columns") and len(X.columns) == array.shape[1]
    validate_data(estimator, X if names_dimensions else array, reset=reset, skip_check_array=True)
    (points,) = as_floats(**{name: array})
    finite_magnitude(name, points)
    return points


def as_class_labels(y: Any, rows: int, unknown_label: Any = None) -> NDArray[Any]:
    """`y` may mix numbers and text only if it holds the `unknown_label`."""
    if y is None:
        raise InputError("this call requires y to be passed, but the target y is None")
    array = label_array(y, "y")
    if array.ndim != 1 or array.dtype.kind == "c":
        array = column_or_1d(array, warn=True)
    labels = as_labels(array, "y", may_mix=True)
    if labels.dtype == object and unknown_label not in labels.tolist():
        labels = as_labels(labels, "y")
    if len(labels) != rows:
        raise InputError(f"y has {len(labels)} labels, but X has {rows} rows")
    return labels


def require_same_kind(labels: list[Any], classes: NDArray[Any]) -> None:
    """The label "7" beside the class 7 is a slip, and not a class of its own."""
    is_text = isinstance(classes[0], str)
    if others := [label for label in labels if isinstance(label, str) != is_text]:
        kind = "text" if is_text else "numbers"
        raise InputError(f"the classes are {kind}, but y has the labels {name_some(others)}")


def apart_from(labels: NDArray[Any], unknown_label: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The labels that name a class, and a mask of the rows that have the `unknown_label`."""
    is_unknown = np.zeros(len(labels), dtype=bool)
    if unknown_label is not None:
        is_unknown = labels.astype(object) == unknown_label
    known = labels[~is_unknown]
    return as_labels(known, "y") if is_unknown.any() and len(known) else known, is_unknown


def joined(fitted: NDArray[Any], added: NDArray[Any]) -> NDArray[Any]:
    """Both arrays of labels, in a type that changes none of them."""
    if not len(added):
        return fitted
    require_same_kind(list(dict.fromkeys(added.tolist())), fitted)
    if fitted.dtype.kind == added.dtype.kind:
        return np.concatenate([fitted, added])
    return as_labels([*fitted.tolist(), *added.tolist()])


def class_positions(
    labels: NDArray[Any], classes: NDArray[Any], strangers: bool = False, unknown_label: Any = None
) -> NDArray[np.intp]:
    """Each label's position in `classes`. With `strangers`, other labels get positions after."""
    known, given = classes.tolist(), labels.tolist()
    position_of = {label: position for position, label in enumerate(known)}
    new_labels = [label for label in dict.fromkeys(given) if label not in position_of]
    if new_labels and not strangers:
        raise InputError(f"y has labels that fit did not see: {name_some(new_labels)}")
    require_same_kind([label for label in new_labels if label != unknown_label], classes)
    position_of.update((label, len(known) + step) for step, label in enumerate(new_labels))
    return np.array([position_of[label] for label in given], dtype=np.intp)
