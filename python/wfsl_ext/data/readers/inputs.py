"""What a reader gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Items = TypeVar("Items")
Beside = list[tuple[str, list[Any]]]  # Named columns. Two may share a name.
Wanted = Literal["embeddings", "labels", "texts", "lines"]  # Lines are the texts of a .txt file.


@dataclass(frozen=True)
class Inputs(Generic[Items]):
    """The rows of a file or a folder, in order."""

    items: Items  # `[M, D]` embeddings, M texts, or the paths of M pictures.
    labels: NDArray[Any] | None  # None for rows to predict on.
    beside: Beside = field(default_factory=list)  # What comes back with the answers, such as ids.
    dimensions: list[str] | None = None  # The names of the embedding's columns, if it has any.
    class_names: list[str] | None = None  # What the labels 0, 1, ... of a `ClassLabel` stand for.
    suggested: NDArray[Any] | None = None  # A mask of the rows that `wfsl suggest` chose.

    def rows(self, kept: NDArray[np.bool_]) -> "Inputs[Any]":
        """Those of the labelled rows that a mask keeps."""
        if kept.all():
            return self
        items: Any = self.items
        items = list(compress(items, kept)) if isinstance(items, list) else items[kept]
        return replace(
            self,
            items=items,
            labels=None if self.labels is None else self.labels[kept],
            suggested=None if self.suggested is None else self.suggested[kept],
        )

    def beside_rows(self, rows: Sequence[int]) -> list[list[Any]]:
        """Each column of `beside`, at these rows."""
        return [[cells[row] for row in rows] for _, cells in self.beside]
