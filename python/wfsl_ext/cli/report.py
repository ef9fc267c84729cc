"""`wfsl report`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from wfsl_ext._core.storage import refuse_existing, write_text
from wfsl_ext.cli import reading
from wfsl_ext.cli.options import (
    SEED,
    AsJson,
    MaxClasses,
    MaxFileGb,
    MaxUnpackedGb,
    MaxWidth,
    Overwrite,
    as_flag,
    option,
)
from wfsl_ext.data.limits import Limits
from wfsl_ext.errors import InputError


def _check_page(page: Path, overwrite: bool, inputs: list[Path | None]) -> None:
    if page.exists() and any(path and path.exists() and page.samefile(path) for path in inputs):
        raise InputError(f"{page}: --html would replace the file that is being read")
    if not overwrite:
        refuse_existing(page)


def _read(file: Path | None, limits: Limits, **options: Any) -> tuple[Any, Any, list[str]]:
    """The embeddings, the labels, and what the reader had to guess."""
    from wfsl_ext.data.embeddings import GuessWarning, load_digits, load_embeddings

    if file is None:
        for name, value in options.items():
            if value is False or value:
                raise InputError(f"{as_flag(name)} says how to read a FILE; give one")
        return *load_digits(), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GuessWarning)
        embeddings, labels = load_embeddings(file, limits=limits, **options)
    return embeddings, labels, [str(warning.message) for warning in caught]


def report(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="Labelled embeddings: npz, npy, safetensors, torch, pickle, HDF5, Parquet or a "
            "text table. Default: scikit-learn's digits.",
        ),
    ] = None,
    ways: Annotated[int | None, option("N", "Classes in an episode. Default: all.")] = None,
    shots: Annotated[
        int | None,
        option("K", "Labelled points per class. Default: 5, or fewer for a small class."),
    ] = None,
    seed: Annotated[int, SEED] = 0,
    target: Annotated[
        float | None, option("A", "An extra accuracy to plan for, such as 0.92.")
    ] = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, option("OUT", "Also write a web page with plots.")] = None,
    overwrite: Overwrite = False,
    embeddings_key: reading.EmbeddingsKey = None,
    labels_key: reading.LabelsKey = None,
    label_file: reading.LabelFile = None,
    class_range: reading.ClassRange = None,
    label_column: reading.LabelColumn = None,
    embedding_columns: reading.EmbeddingColumns = None,
    ignore_columns: reading.IgnoreColumns = None,
    header: reading.Header = None,
    skip_lines: reading.SkipLines = 0,
    delimiter: reading.Delimiter = None,
    decimal: reading.Decimal = None,
    encoding: reading.Encoding = None,
    max_file_gb: MaxFileGb = Limits.file_gb,
    max_unpacked_gb: MaxUnpackedGb = Limits.unpacked_gb,
    max_classes: MaxClasses = Limits.classes,
    max_width: MaxWidth = Limits.width,
) -> None:
    """Measure, bound, forecast and certify few-shot accuracy on labelled embeddings."""
    from rich.console import Console

    if html is not None:
        _check_page(html, overwrite, [file, label_file])
    embeddings, labels, guesses = _read(
        file,
        Limits(max_file_gb, max_unpacked_gb, max_classes, max_width),
        embeddings_key=embeddings_key,
        labels_key=labels_key,
        label_file=label_file,
        class_range=reading.as_class_range(class_range),
        label_column=label_column,
        embedding_columns=embedding_columns,
        ignore_columns=ignore_columns or (),
        header=header,
        skip_lines=skip_lines,
        delimiter=reading.as_delimiter(delimiter),
        decimal=decimal,
        encoding=encoding,
    )
    source = "digits" if file is None else str(file)

    from wfsl_ext.report.summary import build_report
    from wfsl_ext.report.terminal import show

    with Console(stderr=True).status("Reading") as status:
        try:
            result = build_report(
                embeddings,
                labels,
                source=source,
                ways=ways,
                shots=shots,
                seed=seed,
                progress=status.update,
                target=target,
                curves=html is not None,
            )
        except InputError as error:
            # A wrong guess may be the cause.
            notes = "".join(f" (note: {guess.removeprefix(f'{source}: ')})" for guess in guesses)
            raise InputError(f"{source}: {error}{notes}") from None
        if html is not None:
            from wfsl_ext.report.html import render

            status.update("Drawing the page")
            write_text(html, render(result))
    if as_json:
        print(result.to_json())
    else:
        show(result, Console(markup=False, highlight=False, emoji=False))
    # Last, where a long report cannot scroll them away.
    for guess in guesses:
        print(f"wfsl: note: {guess}", file=sys.stderr)
