"""The options that say how to read a file of embeddings."""

import re
from pathlib import Path
from typing import Annotated

import typer

from wfsl_ext.cli.options import option
from wfsl_ext.errors import InputError

EmbeddingsKey = Annotated[str | None, option("KEY", "The array of embeddings.")]
LabelsKey = Annotated[str | None, option("KEY", "The array of labels.")]
LabelFile = Annotated[Path | None, option("FILE", "One label for each row, in the same order.")]
ClassRange = Annotated[
    str | None, option("START:STOP", "Keep these classes: 80:100 is the last 20 of 100.")
]
LabelColumn = Annotated[
    str | None, option("NAME", "The column of labels. With no header: 1, 2, ...")
]
EmbeddingColumns = Annotated[
    str | None, option("NAMES", "A table's embedding: a,b,c or first:last, or one list column.")
]
IgnoreColumns = Annotated[str | None, option("NAMES", "Columns to leave out: a,b,c or first:last.")]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether a table's first row names its columns."),
]
SkipLines = Annotated[int, option("N", "Lines to skip at the top of a table.")]
Delimiter = Annotated[str | None, option("CHAR", "The character between cells, or 'tab'.")]
Decimal = Annotated[str | None, option("CHAR", "A table's decimal mark, '.' or ','.")]
Encoding = Annotated[str | None, option("NAME", "A table's text encoding, such as cp1250.")]


def as_class_range(text: str | None) -> tuple[int | None, int | None] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,18})?:(\d{1,18})?", text.strip())):
        raise InputError(f"--class-range must look like 80:100, 80: or :64, got {text!r}")
    start, stop = (None if end is None else int(end) for end in match.groups())
    return start, stop


def as_delimiter(text: str | None) -> str | None:
    return "\t" if text in ("tab", r"\t") else text
