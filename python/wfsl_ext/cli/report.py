"""`wfsl report`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from wfsl_ext._core.storage import write_text
from wfsl_ext.cli.messages import tell
from wfsl_ext.cli.options import SEED, AsJson, Overwrite, as_flag, file_option, option
from wfsl_ext.cli.outputs import check_output, writing
from wfsl_ext.cli.reading import EncoderName, LabelledReading, with_reading_options
from wfsl_ext.errors import InputError


class _Data(NamedTuple):
    embeddings: Any
    labels: Any
    held_out: tuple[Any, Any] | None
    guesses: list[str]
    suggested: Any = None
    digests: Any = None


def _digits(reading: LabelledReading, **options: Any) -> _Data:
    from wfsl_ext.data.embeddings import load_digits

    reading.choices()  # A wrong limit is refused even so.
    for name, value in (options | dataclasses.asdict(reading)).items():
        if (value is False or value) and not name.startswith("max_"):
            raise InputError(f"{as_flag(name)} says how to read a FILE; give one")
    return _Data(*load_digits(), None, [])


def _read(
    file: Path,
    held_out: Path | None,
    encoder: str | None,
    page: Path | None,
    reading: LabelledReading,
) -> _Data:
    from wfsl_ext.cli.sources import read_source
    from wfsl_ext.data.readers.labels import of_one_kind
    from wfsl_ext.data.readers.precision import narrowed
    from wfsl_ext.guarantees.copies.texts import joined_digests

    pool, held = read_source(file, reading, encoder is not None), None
    if held_out is not None:
        dimensions = pool.inputs.dimensions
        held = read_source(held_out, reading.for_another_file(), encoder is not None, dimensions)
        held.require_random_sample()
        held.protect(None, page, "--html")
    found = pool.encoder(encoder)
    pool.protect(found, page, "--html")
    # As text is narrowed, so that a table's report does not depend on its format.
    rows = pool.rows(found)
    embeddings, labels = narrowed(rows.vectors), pool.named_labels()
    if held is None:
        return _Data(embeddings, labels, None, pool.guesses, pool.suggested, rows.digests)
    held_labels = held.named_labels(pool) if labels.dtype.kind == "U" else held.labels
    labels, held_labels = of_one_kind(labels, held_labels)
    others = held.rows(found)
    digests = joined_digests((rows.digests, len(rows)), (others.digests, len(others)))
    held_rows, guesses = (narrowed(others.vectors), held_labels), pool.guesses + held.guesses
    return _Data(embeddings, labels, held_rows, guesses, pool.suggested, digests)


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
        option("FILE", "Other labelled rows, to certify the classifier made from all of FILE."),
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
    embeddings, labels, held, guesses, suggested, digests = (
        _digits(reading, encoder=encoder)
        if file is None
        else _read(file, held_out, encoder, html, reading)
    )
    source = "digits" if file is None else str(file)

    from wfsl_ext.report.build import build_report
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
                held_out=held,
                held_out_source=None if held_out is None else str(held_out),
                suggested=suggested,
                digests=digests,
                curves=html is not None,
            )
        except InputError as error:
            # A wrong guess may be the cause.
            notes = "".join(f" (note: {guess.removeprefix(f'{source}: ')})" for guess in guesses)
            raise InputError(f"{source}: {error}{notes}") from None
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
