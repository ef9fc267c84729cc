"""`wfsl report`."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wfsl_ext._core.storage import write_text
from wfsl_ext.cli.messages import tell
from wfsl_ext.cli.options import SEED, AsJson, Overwrite, as_flag, file_option, option
from wfsl_ext.cli.outputs import check_output, writing
from wfsl_ext.cli.reading import EncoderName, LabelledReading, with_reading_options
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from wfsl_ext.cli.sources import Source
    from wfsl_ext.encoders.encoder import Encoder
    from wfsl_ext.report.saved_rule import SavedRule


def saved_rule(source: "Source", encoder: "Encoder | None") -> "SavedRule":
    """What `wfsl fit` would make of the file, with its defaults."""
    from wfsl_ext.cli.labels import descriptions_of, joined_labels

    labels, rows = joined_labels([source]), source.rows(encoder)

    from wfsl_ext.report.saved_rule import SavedRule

    return SavedRule(rows, labels, source.suggested, encoder, descriptions_of(None, source, labels))


@contextmanager
def _with_guesses(source: object, guesses: list[str]) -> Iterator[None]:
    """A wrong guess of the reader's may be the cause of an error."""
    try:
        yield
    except InputError as error:
        cause, *notes = (str(text).removeprefix(f"{source}: ") for text in (error, *guesses))
        raise InputError(f"{source}: {cause}" + "".join(f" (note: {n})" for n in notes)) from None


def _digits(reading: LabelledReading, **options: Any) -> tuple[dict[str, Any], list[str]]:
    from wfsl_ext.data.embeddings import load_digits

    reading.choices()  # A wrong limit is refused even so.
    for name, value in (options | dataclasses.asdict(reading)).items():
        if (value is False or value) and not name.startswith("max_"):
            raise InputError(f"{as_flag(name)} says how to read a FILE; give one")
    return dict(zip(("embeddings", "labels"), load_digits(), strict=True)), []


def _read(
    file: Path,
    held_out: Path | None,
    encoder: str | None,
    page: Path | None,
    reading: LabelledReading,
) -> tuple[dict[str, Any], list[str]]:
    """The data, as arguments of `build_report`, and what the reader had to guess."""
    import numpy as np

    from wfsl_ext.cli.labels import comparable_labels
    from wfsl_ext.cli.sources import check_width, named, read_source
    from wfsl_ext.data.readers.precision import narrowed

    sources = [first := read_source(file, reading, encoder is not None)]
    if held_out is not None:
        like_first = reading.for_another_file(), encoder is not None, first.inputs.dimensions
        sources.append(held := read_source(held_out, *like_first, remembered=first.remembered()))
        held.require_random_sample()
        held.protect(None, page, "--html")
    found = first.encoder(encoder)
    first.protect(found, page, "--html")
    labels = named(np.concatenate(comparable_labels(sources)), first.inputs.class_names)
    with _with_guesses(file, first.guesses):
        rule = saved_rule(first, found)
    # As text is narrowed, so that a table's report does not depend on its format.
    data = {"embeddings": narrowed(rule.rows.vectors), "labels": labels[: len(first)], "rule": rule}
    if held_out is not None:
        check_width(held_out, rows := held.rows(found), rule.rows.vectors.shape[1], file)
        data |= {"held_out": (rows, labels[len(first) :]), "held_out_source": str(held_out)}
    return data, [guess for source in sources for guess in source.guesses]


@with_reading_options
def report(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="Labelled embeddings: a file of arrays, a table, a folder of tables, or - for "
            "standard input. With --encoder, texts or class folders. Default: scikit-learn's "
            "digits.",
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
    html: Annotated[Path | None, file_option("OUT", "Also write a web page with plots.")] = None,
    overwrite: Overwrite = False,
    encoder: EncoderName = None,
    held_out: Annotated[
        Path | None,
        option("FILE", "Other labelled rows, to certify what fit would make from FILE."),
    ] = None,
    *,
    reading: LabelledReading,
) -> None:
    """Measure, bound, forecast and certify few-shot accuracy on labelled embeddings."""
    from rich.console import Console

    inputs = [file, held_out, reading.label_file]
    check_output(html, overwrite, inputs, as_json, is_text=True, flag="--html")
    if file is None and held_out is not None:
        raise InputError("--held-out certifies the classifier made from a FILE; give one")
    data, guesses = (
        _digits(reading, encoder=encoder)
        if file is None
        else _read(file, held_out, encoder, html, reading)
    )
    source = "digits" if file is None else str(file)

    from wfsl_ext.report.build import build_report
    from wfsl_ext.report.terminal import show

    with Console(stderr=True).status("Reading") as status:
        with _with_guesses(source, guesses):
            result = build_report(
                **data,
                source=source,
                ways=ways,
                shots=shots,
                seed=seed,
                progress=status.update,
                target=target,
                curves=html is not None,
            )
        if html is not None:
            from wfsl_ext.report.html import render

            status.update("Drawing the page")
            page = render(result)
    if html is not None:  # The status line holds standard output while it is shown.
        with writing(html, overwrite) as draft:
            write_text(draft, page)
    if as_json:
        print(result.to_json())
    else:
        show(result, Console(markup=False, highlight=False, emoji=False))
    # Last, where a long report cannot scroll them away.
    for guess in guesses:
        tell(f"note: {guess}")
