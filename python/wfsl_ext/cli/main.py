"""The `wfsl` command. Each subcommand imports what it needs, so that help is instant."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from wfsl_ext.errors import InputError

app = typer.Typer(
    help="How far to trust a few-shot prototype classifier.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@app.command()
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


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or "none"


@app.command()
def info(as_json: AsJson = False) -> None:
    """Show how the kernels were built, and which of them run here."""
    from wfsl_ext.ops.native import build_info

    facts = build_info()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        print(f"{name:<20}{_in_words(value)}")


def main() -> None:
    # A label that the terminal cannot encode must not cost the user the report.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="wfsl")
    except InputError as error:
        print(f"wfsl: {error}", file=sys.stderr)
        sys.exit(2)
