"""`wfsl compare`."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wfsl_ext._core.spelling import data_named
from wfsl_ext.cli.messages import say, say_json
from wfsl_ext.cli.options import SEED, AsJson, option
from wfsl_ext.cli.reading import ENCODERS, LabelledReading, with_reading_options
from wfsl_ext.cli.report import saved_rule
from wfsl_ext.errors import InputError
from wfsl_ext.report.formatting import counted

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from wfsl_ext.cli.sources import Source
    from wfsl_ext.report.figures import Paired


def _count(meaning: str, least: int = 1) -> Any:
    return typer.Option(metavar="N", min=least, help=meaning)


def _check_same_rows(first: "Source", second: "Source") -> None:
    from wfsl_ext.cli.labels import comparable_labels

    advice = "compare needs the same rows in the same order"
    if len(first) != len(second):
        raise InputError(
            f"{first.path} has {counted(len(first), 'row')}, but {second.path} has "
            f"{len(second):,}; {advice}"
        )
    ours, theirs = comparable_labels([first, second])
    if (differs := ours != theirs).any():
        row = int(differs.argmax())
        raise InputError(
            f"row {row} (counting from 0) is {ours[row].item()!r} in {first.path}, but "
            f"{theirs[row].item()!r} in {second.path}; {advice}"
        )


def _task(
    labels: "NDArray[Any]", ways: int | None, shots: int | None, queries: int | None
) -> tuple[int, int, int]:
    """The ways, shots and queries, with defaults that fit the data."""
    import numpy as np

    classes, sizes = np.unique(labels, return_counts=True)
    # Only episodes that leave a class out can show how much the choice of classes matters.
    ways = ways or max(2, min(5, len(classes) - 1))
    smallest = int(sizes.min())
    shots = shots or max(1, min(5, smallest - (queries or 1)))
    queries = queries or max(1, min(15, smallest - shots))
    if ways > len(classes):
        raise InputError(f"episodes of {ways} ways need as many classes, got {len(classes)}")
    if shots + queries > smallest:
        raise InputError(
            f"class {classes[sizes.argmin()].item()!r} has {counted(smallest, 'row')}, but the "
            f"shots and queries of an episode take {shots + queries}"
        )
    return ways, shots, queries


def _better(paired: "Paired", names: list[str]) -> str | None:
    low, high = paired.interval
    return names[0] if low > 0 else names[1] if high < 0 else None


def _verdict(paired: "Paired", names: list[str]) -> str:
    if not paired.tested_rows:
        return "The data cannot tell which is better: no class has two distinct rows."
    ahead = int(paired.difference < 0)
    low, high = sorted(-end if ahead else end for end in paired.interval)
    ends = f"{math.floor(low * 1000) / 10:.1f} to {math.ceil(high * 1000) / 10:.1f}"  # Outwards.
    lead = f"by {abs(paired.difference) * 100:.1f} points (95% interval: {ends})"
    if _better(paired, names) is not None:
        return f"{names[ahead]} is better, {lead}."
    return f"The data cannot tell which is better. {names[ahead]} is ahead {lead}."


def _listed(names: list[str], accuracies: Sequence[float]) -> list[str]:
    return [f"{accuracy:7.1%}  {name}" for name, accuracy in zip(names, accuracies, strict=True)]


@with_reading_options
def compare(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE [FILE]",
            help="Two embeddings of the same labelled rows or, with two encoders, one table of "
            "texts or folder of class folders.",
        ),
    ],
    encoder: Annotated[list[str] | None, option("NAME", f"Give it twice: {ENCODERS}.")] = None,
    ways: Annotated[int | None, _count("Classes in an episode. Default: up to 5.", 2)] = None,
    shots: Annotated[int | None, _count("Labelled points per class. Default: up to 5.")] = None,
    queries: Annotated[int | None, _count("Queries per class. Default: up to 15.")] = None,
    episodes: Annotated[int, _count("Episodes to draw.", 2)] = 10_000,
    seed: Annotated[int, SEED] = 0,
    as_json: AsJson = False,
    *,
    reading: LabelledReading,
) -> None:
    """Say which of two embeddings gives the better classifier, or that the data cannot tell."""
    if (len(files), len(encoder or ())) not in ((2, 0), (1, 2)):
        raise InputError("compare needs two files of embeddings, or one FILE and --encoder twice")

    from rich.console import Console

    from wfsl_ext.analysis import comparison
    from wfsl_ext.cli.sources import read_source
    from wfsl_ext.report.figures import NEAREST_MEAN
    from wfsl_ext.report.saved_rule import compare_rules

    first = second = read_source(files[0], reading, bool(encoder)).noted()
    if len(files) == 2:
        second = read_source(files[1], reading, False, remembered=first.remembered()).noted()
        _check_same_rows(first, second)
    ways, shots, queries = _task(first.labels, ways, shots, queries)
    encoders = [first.encoder(name) for name in encoder] if encoder else [None, None]
    a, b = map(saved_rule, (first, second), encoders)
    task: dict[str, Any] = {
        "ways": ways,
        "shots": shots,
        "queries": queries,
        "episodes": episodes,
        "seed": seed,
    }
    names = encoder or [str(file) for file in files]
    with data_named(a=names[0], b=names[1]):
        result = comparison.compare(a.rows.vectors, b.rows.vectors, first.labels, **task)
    with Console(stderr=True).status("Cross-validating"):
        paired = compare_rules(a, b)

    if as_json:
        say_json(
            names=names,
            better=_better(paired, names),
            classifier=dataclasses.asdict(paired),
            rule=NEAREST_MEAN,
            **dataclasses.asdict(result),
            **task,
        )
        return
    say(
        _verdict(paired, names),
        f"The few-shot rule that `wfsl fit` saves, cross-validated on {paired.tested_rows:,} rows:",
        *_listed(names, paired.accuracies),
        f"The nearest mean, on the same {episodes:,} episodes, {ways}-way and {shots}-shot:",
        *_listed(names, result.accuracies),
    )
