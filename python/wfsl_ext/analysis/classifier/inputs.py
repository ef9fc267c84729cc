"""Holds the classifier's `X` and `y` to scikit-learn's conventions, and finds class positions."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, column_or_1d, validate_data
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats, finite_magnitude
from wfsl_ext._core.arrays import as_array, on_host
from wfsl_ext._core.duplicates.texts import DIGESTS_OF_A_TEXT, Digests
from wfsl_ext._core.labels import as_labels, label_array
from wfsl_ext._core.listing import name_some
from wfsl_ext.errors import InputError


class EmbeddedTexts(NamedTuple):
    """An `X` that also says which rows have the same words, so that edited copies are found."""

    vectors: NDArray[Any]
    digests: Digests | None


Points = TensorLike | EmbeddedTexts


def digests_of(X: Any) -> Digests | None:
    return X.digests if isinstance(X, EmbeddedTexts) else None


def joined_digests(*parts: tuple[Digests | None, int]) -> Digests | None:
    """Each part is some rows' digests, if they have any, and the number of those rows."""
    if all(digests is None for digests, _ in parts):
        return None
    return np.concatenate(
        [np.zeros((rows, DIGESTS_OF_A_TEXT), np.uint64) if d is None else d for d, rows in parts]
    )


def as_points(estimator: Any, X: Any, reset: bool) -> Tensor:
    """`[M, D]` finite points. Their width and column names are kept with `reset`, or checked."""
    X = X.vectors if isinstance(X, EmbeddedTexts) else X
    array = on_host(as_array("X", X))
    array = check_array(array, ensure_all_finite=False, estimator=estimator, input_name="X")
    # The name of a column of vectors is not that of a dimension.
    names_dimensions = hasattr(X, "columns") and len(X.columns) == array.shape[1]
    validate_data(estimator, X if names_dimensions else array, reset=reset, skip_check_array=True)
    (points,) = as_floats(X=array)
    finite_magnitude("X", points)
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
