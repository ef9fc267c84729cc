"""The options that say how to read a file, declared once for every command that reads one."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from wfsl_ext.cli import images
from wfsl_ext.cli.options import MaxClasses, MaxFileGb, MaxUnpackedGb, MaxWidth, option
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.readers.choices import Choices, ClassRange
from wfsl_ext.errors import InputError

ENCODERS = "a sentence-transformers model, a Hugging Face image model, or a run of `wfsl train`"
EncoderName = Annotated[str | None, option("NAME", f"Embed texts or pictures with {ENCODERS}.")]
MovedEncoder = Annotated[
    str | None, option("NAME", "Where the model's encoder is now. Default: where it was.")
]


def _class_range(text: str | None) -> ClassRange | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,18})?:(\d{1,18})?", text.strip())):
        raise InputError(f"--class-range must look like 80:100, 80: or :64, got {text!r}")
    start, stop = (None if end is None else int(end) for end in match.groups())
    return start, stop


@dataclasses.dataclass(frozen=True)
class Reading:
    """For rows that need no labels."""

    text_column: Annotated[str | None, option("NAME", "The column of texts to embed.")] = None
    label_column: Annotated[
        str | None, option("NAME", "The column of labels. With no header: 1, 2, ...")
    ] = None
    embeddings_key: Annotated[str | None, option("KEY", "The array of embeddings.")] = None
    embedding_columns: Annotated[
        str | None, option("NAMES", "A table's embedding: a,b,c or first:last, or one list column.")
    ] = None
    ignore_columns: Annotated[
        str | None, option("NAMES", "Columns to leave out: a,b,c or first:last.")
    ] = None
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether a table's first row names its columns."),
    ] = None
    skip_lines: Annotated[int, option("N", "Lines to skip at the top of a table.")] = 0
    delimiter: Annotated[str | None, option("CHAR", "The character between cells, or 'tab'.")] = (
        None
    )
    decimal: Annotated[str | None, option("CHAR", "A table's decimal mark, '.' or ','.")] = None
    encoding: Annotated[str | None, option("NAME", "A table's text encoding, such as cp1250.")] = (
        None
    )
    white_level: images.WhiteLevel = None
    sheet: Annotated[str | None, option("NAME", "The sheet to read, in a workbook.")] = None
    keys_as_classes: Annotated[
        bool | None, typer.Option("--keys-as-classes", help="Read each key of the file as a class.")
    ] = None
    prompt: Annotated[str | None, option("TEXT", "What the encoder reads before each text.")] = None
    device: images.Device = None
    max_file_gb: MaxFileGb = Limits.file_gb
    max_unpacked_gb: MaxUnpackedGb = Limits.unpacked_gb
    max_width: MaxWidth = Limits.width
    max_ratio: Annotated[
        float, option("N", "Refuse a file that unpacks to more times its size.")
    ] = Limits.ratio

    def choices(self) -> Choices:
        limits = Limits(
            self.max_file_gb, self.max_unpacked_gb, width=self.max_width, ratio=self.max_ratio
        )
        return Choices(
            labelled=False,
            text_column=self.text_column,
            label_column=self.label_column,
            embeddings_key=self.embeddings_key,
            embedding_columns=self.embedding_columns,
            ignore_columns=self.ignore_columns or (),
            header=self.header,
            skip_lines=self.skip_lines,
            delimiter="\t" if self.delimiter in ("tab", r"\t") else self.delimiter,
            decimal=self.decimal,
            encoding=self.encoding,
            sheet=self.sheet,
            keys_as_classes=self.keys_as_classes or None,
            limits=limits,
        )


@dataclasses.dataclass(frozen=True)
class LabelledReading(Reading):
    labels_key: Annotated[str | None, option("KEY", "The array of labels.")] = None
    label_file: Annotated[
        Path | None, option("FILE", "One label for each row, in the same order.")
    ] = None
    class_range: Annotated[
        str | None, option("START:STOP", "Keep these classes: 80:100 is the last 20 of 100.")
    ] = None
    merge_labels: Annotated[
        bool | None,
        typer.Option(
            "--merge-labels/--no-merge-labels",
            help="Whether labels that differ only in case, spacing or a final period are one.",
        ),
    ] = None
    class_folders: Annotated[
        str | None, option("top|deepest", "Which of nested folders of pictures are the classes.")
    ] = None
    max_classes: MaxClasses = Limits.classes

    def choices(self) -> Choices:
        unlabelled = super().choices()
        return dataclasses.replace(
            unlabelled,
            labelled=True,
            labels_key=self.labels_key,
            label_file=self.label_file,
            class_range=_class_range(self.class_range),
            merge_labels=self.merge_labels,
            class_folders=self.class_folders,
            limits=dataclasses.replace(unlabelled.limits, classes=self.max_classes),
        )

    def without_labels(self) -> Reading:
        return Reading(**{f.name: getattr(self, f.name) for f in dataclasses.fields(Reading)})

    def for_another_file(self) -> "LabelledReading":
        """A label file belongs to the first file, and the others hold their own labels."""
        if self.class_range is not None:
            raise InputError("--class-range counts the classes of one file, so it cannot read two")
        if self.label_file is None:
            return self
        return dataclasses.replace(self, label_file=None, label_column=None, labels_key=None)


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each field of the command's parameter `reading` as an option of its own."""
    parameters = dict(inspect.signature(command).parameters)
    group = parameters.pop("reading").annotation
    fields = inspect.signature(group).parameters
    parameters |= {name: field.replace(kind=field.KEYWORD_ONLY) for name, field in fields.items()}

    @functools.wraps(command)
    def run(**options: Any) -> None:
        reading = group(**{name: options.pop(name) for name in fields if name in options})
        command(**options, reading=reading)

    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run
