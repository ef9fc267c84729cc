"""`wfsl report`."""

from pathlib import Path
from typing import Annotated

import typer

from wfsl_ext.cli.options import AsJson
from wfsl_ext.errors import InputError


def report(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="An npz with the keys 'embeddings' and 'labels'. Default: scikit-learn's digits.",
        ),
    ] = None,
    ways: Annotated[
        int | None, typer.Option(metavar="N", help="Classes in an episode. Default: all.")
    ] = None,
    shots: Annotated[
        int | None,
        typer.Option(
            metavar="K", help="Labelled points a class. Default: 5, or what the smallest allows."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Fixes every random draw.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Measure few-shot accuracy on labelled embeddings, and bound it."""
    from rich.console import Console

    from wfsl_ext.data.embeddings import load_digits, load_embeddings

    embeddings, labels = load_digits() if file is None else load_embeddings(file)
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
            )
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    if as_json:
        print(result.to_json())
    else:
        show(result, Console(markup=False, highlight=False, emoji=False))
