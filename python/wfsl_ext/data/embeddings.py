"""Reads labelled embeddings from a file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.storage import PathLike
from wfsl_ext.data.limits import DEFAULT_LIMITS, Limits
from wfsl_ext.data.readers.choices import Choices, ClassRange, Column, Columns
from wfsl_ext.errors import warn_caller

Labelled = tuple[NDArray[Any], NDArray[Any]]


class GuessWarning(UserWarning):
    """A file could be read in more than one way, and the likeliest reading was taken.

    The message says what was guessed, and which argument or change to the file settles it.
    """

    __module__ = "wfsl_ext"


def load_embeddings(
    path: PathLike | Any,
    *,
    embeddings_key: str | None = None,
    labels_key: str | None = None,
    label_file: PathLike | None = None,
    class_range: ClassRange | None = None,
    label_column: Column | None = None,
    embedding_columns: Columns | None = None,
    ignore_columns: Columns = (),
    header: bool | None = None,
    skip_lines: int = 0,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    keys_as_classes: bool = False,
    merge_labels: bool | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Labelled:
    r"""Reads labelled embeddings from a file, and lets the file run no code.

    The format is told from the content, and the file may be compressed. A file of arrays (npz, npy,
    safetensors, torch, pickle, HDF5, MATLAB) usually holds `[M, D]` under `embeddings`, `features`
    or `X`, and M labels under `labels` or `y`. One `[classes, points, D]` array needs no labels. A
    table (CSV, xlsx, JSON, Parquet, Feather) has a column of labels, and either a column for each
    dimension or one column of lists.

    Args:
        path: the file, a folder of tables, `"-"` for standard input, or a data frame.
        embeddings_key: the name of the array of embeddings, in a file of several arrays.
        labels_key: the name of the array of labels.
        label_file: a file with one label for each row, in the same order.
        class_range: `(start, stop)`, the positions of the classes to keep, in sorted order.
        label_column: a table's column of labels. With no header, columns are called 1, 2, ...
        embedding_columns: names, and ranges `"first:last"`; or one column of lists.
        ignore_columns: columns to leave out, given in the same way.
        header: whether a text table's first row names its columns.
        skip_lines: lines to skip at the top of a text table.
        delimiter: the character between its cells.
        decimal: its decimal mark, "." or ",".
        encoding: its encoding.
        sheet: the sheet to read, in a workbook that has several.
        keys_as_classes: read each key as a class, even if the keys look like `train_x`.
        merge_labels: whether labels that differ only in case, spacing or a final period are one
            class. By default they are, unless that is in doubt.
        limits: the largest sizes to accept.

    Returns:
        `(embeddings, labels)`, NumPy arrays of shapes `[M, D]` and `[M]`.

    Raises:
        InputError: the file is faulty, past a limit, or cannot be read without an option.

    Warns:
        GuessWarning: one reading was far likelier than another, and was taken.

    Example:
        >>> from pathlib import Path
        >>> import wfsl_ext
        >>> _ = Path("birds.csv").write_text("label,e0,e1\nwren,0.5,1.25\nrook,-3.0,0.75\n")
        >>> embeddings, labels = wfsl_ext.load_embeddings("birds.csv")
        >>> embeddings.tolist(), labels.tolist()
        ([[0.5, 1.25], [-3.0, 0.75]], ['wren', 'rook'])
    """
    options: dict[str, Any] = locals() | {"keys_as_classes": keys_as_classes or None}
    from wfsl_ext.data.readers.labelled import read_embeddings

    choices = Choices(**{name: value for name, value in options.items() if name != "path"})
    found = read_embeddings(path, choices)
    for guess in choices.guesses:
        warn_caller(guess, GuessWarning)
    assert found.labels is not None
    return found.items, found.labels


def load_digits() -> Labelled:
    """The 1,797 handwritten digits that scikit-learn bundles, as 64 raw pixels each."""
    from sklearn import datasets

    pixels, labels = datasets.load_digits(return_X_y=True)
    return pixels.astype(np.float32), labels
