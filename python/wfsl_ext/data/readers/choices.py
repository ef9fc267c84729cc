"""What the user has said about a file, and how a reader answers back."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wfsl_ext._core.spelling import argument
from wfsl_ext._core.storage import PathLike
from wfsl_ext.data.limits import DEFAULT_LIMITS, Limits
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from wfsl_ext.data.readers.inputs import Inputs

Column = str | int
Columns = Column | Sequence[Column]
ClassRange = tuple[int | None, int | None]


@dataclass(frozen=True)
class Choices:
    """The options of `load_embeddings`, and of the command. None leaves a choice to the reader."""

    embeddings_key: str | None = None
    labels_key: str | None = None
    keys_as_classes: bool | None = None
    label_file: PathLike | None = None
    class_range: ClassRange | None = None
    label_column: Column | None = None
    embedding_columns: Columns | None = None
    ignore_columns: Columns = ()
    header: bool | None = None
    skip_lines: int = 0
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    text_column: Column | None = None
    merge_labels: bool | None = None
    class_folders: str | None = None
    labelled: bool = True  # False for rows to predict on, whose labels are not read.
    dimensions: Sequence[str] | None = None  # The named columns that a classifier was fitted on.
    known_columns: Sequence[str] = ()  # Any other names that show a header.
    apart: "Inputs[Any] | None" = None  # The labels of `label_file`, once they are read.
    limits: Limits = DEFAULT_LIMITS
    guesses: list[str] = field(default_factory=list)  # Readers add each one that they make.

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(
                f"{argument('delimiter')} must be one character, got {self.delimiter!r}"
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{argument('decimal')} must be '.' or ',', got {self.decimal!r}")
        if self.skip_lines < 0:
            raise InputError(f"{argument('skip_lines')} must be at least 0, got {self.skip_lines}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"{argument('encoding')} {self.encoding!r} is not a text encoding"
            ) from None

    def refuse(self, *options: str, because: str) -> None:
        """An option that was silently ignored would pass for one that was obeyed."""
        for option in options:
            if getattr(self, option) not in (None, (), []):
                raise InputError(f"{argument(option)} does not apply: {because}")
