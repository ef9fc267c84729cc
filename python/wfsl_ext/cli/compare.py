"""`wfsl compare`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wfsl_ext._core.spelling import data_named
from wfsl_ext.cli.messages import counted, say, say_json
from wfsl_ext.cli.options import SEED, AsJson, option
from wfsl_ext.cli.reading import ENCODERS, LabelledReading, with_reading_options
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from wfsl_ext.analysis.comparison import Comparison
    from wfsl_ext.cli.sources import Source


def _count(meaning: str, least: int = 1) -> Any:
    return typer.Option(metavar="N", min=least, help=meaning)


def _check_same_rows(first: "Source", second: "Source") -> None:
    from wfsl_ext.data.readers.labels import of_one_kind

    advice = "compare needs the same rows in the same order"
    if len(first) != len(second):
        raise InputError(
            f"{first.path} has {counted(len(first), 'row')}, but {second.path} has "
            f"{len(second):,}; {advice}"
        )
    ours, theirs = of_one_kind(first.labels, second.labels)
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


def _better(result: "Comparison") -> int | None:
    """Which of the two, if the interval over classes shows it."""
    low, high = result.class_interval or (-1.0, 1.0)
    return 0 if low > 0 else 1 if high < 0 else None


def _verdict(result: "Comparison", names: list[str]) -> str:
    ahead = int(result.difference < 0)
    sign = -1 if ahead else 1
    low, high = sorted(sign * end for end in result.class_interval or result.episode_interval)
    ends = f"{math.floor(low * 1000) / 10:.1f} to {math.ceil(high * 1000) / 10:.1f}"  # Outwards.
    lead = f"by {abs(result.difference) * 100:.1f} points (95% interval: {ends})"
    if _better(result) is not None:
        return f"{names[ahead]} is better, {lead}."
    if result.difference == 0:
        return "The data cannot tell which is better: they score the same."
    if result.class_interval is None:
        return (
            f"The data cannot tell which is better on new data, since every episode uses every "
            f"class. On these very rows, {names[ahead]} is ahead {lead}."
        )
    return f"The data cannot tell which is better. {names[ahead]} is ahead {lead}."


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
    """Say which of two embeddings is better at few-shot tasks, or that the data cannot tell."""
    if (len(files), len(encoder or ())) not in ((2, 0), (1, 2)):
        raise InputError("compare needs two files of embeddings, or one FILE and --encoder twice")

    from wfsl_ext.analysis import comparison
    from wfsl_ext.cli.sources import read_source

    sources = [read_source(file, reading, bool(encoder)).noted() for file in files]
    first, second = sources[0], sources[-1]
    _check_same_rows(first, second)
    ways, shots, queries = _task(first.labels, ways, shots, queries)
    encoders = [first.encoder(name) for name in encoder] if encoder else [None, None]
    a, b = first.rows(encoders[0]).vectors, second.rows(encoders[1]).vectors
    task: dict[str, Any] = {
        "ways": ways,
        "shots": shots,
        "queries": queries,
        "episodes": episodes,
        "seed": seed,
    }
    names = encoder or [str(file) for file in files]
    with data_named(a=names[0], b=names[1]):
        result = comparison.compare(a, b, first.labels, **task)

    better = _better(result)
    if as_json:
        say_json(
            names=names,
            better=None if better is None else names[better],
            accuracies=result.accuracies,
            difference=result.difference,
            class_interval=result.class_interval,
            episode_interval=result.episode_interval,
            **task,
        )
        return
    say(
        _verdict(result, names),
        f"Accuracy on the same {episodes:,} episodes, {ways}-way and {shots}-shot:",
        *(
            f"{accuracy:7.1%}  {name}"
            for name, accuracy in zip(names, result.accuracies, strict=True)
        ),
    )
