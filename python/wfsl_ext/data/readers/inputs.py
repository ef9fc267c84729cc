"""What a reader gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Items = TypeVar("Items")
Beside = list[tuple[str, list[Any]]]  # Named columns. Two may share a name.
# Lines are the texts of a .txt file, and names are one label and its description in each row.
Wanted = Literal["embeddings", "labels", "texts", "lines", "names"]


@dataclass(frozen=True)
class Inputs(Generic[Items]):
    """The rows of a file or a folder, in order."""

    items: Items  # `[M, D]` embeddings, M texts, or the paths of M pictures.
    labels: NDArray[Any] | None  # None for rows to predict on.
    beside: Beside = field(default_factory=list)  # What comes back with the answers, such as ids.
    dimensions: list[str] | None = None  # The names of the embedding's columns, if it has any.
    class_names: list[str] | None = None  # What the labels 0, 1, ... of a `ClassLabel` stand for.
    suggested: NDArray[Any] | None = None  # A mask of the rows that `wfsl suggest` chose.
    columns: dict[str, str] = field(default_factory=dict)  # By the option that would name each.
    kept: NDArray[np.bool_] | None = None  # A mask of the file's rows, if some were left out.

    @property
    def row_numbers(self) -> NDArray[np.intp]:
        items: Any = self.items
        return np.arange(len(items)) if self.kept is None else np.flatnonzero(self.kept)

    def rows(self, wanted: NDArray[np.bool_]) -> "Inputs[Any]":
        """Those of the labelled rows that a mask keeps."""
        if wanted.all():
            return self
        items: Any = self.items
        items = list(compress(items, wanted)) if isinstance(items, list) else items[wanted]
        kept = np.zeros_like(wanted if self.kept is None else self.kept)
        kept[self.row_numbers] = wanted
        return replace(
            self,
            items=items,
            labels=None if self.labels is None else self.labels[wanted],
            suggested=None if self.suggested is None else self.suggested[wanted],
            kept=kept,
        )

    def beside_rows(self, rows: Sequence[int]) -> list[list[Any]]:
        """Each column of `beside`, at these rows."""
        return [[cells[row] for row in rows] for _, cells in self.beside]
