"""What a grid's folder holds: for each network a run, and a file of cells."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from wfsl_ext.errors import InputError
from wfsl_ext.experiments.results import Outcome, load_results
from wfsl_ext.protonet.checkpoint import stored_recipe
from wfsl_ext.protonet.recipe import Recipe

CELLS, RUNS = "cells", "runs"


def cell_files(out: Path) -> list[Path]:
    """Not a backup or another stray file, which would be counted twice."""
    paths = sorted((out / CELLS).glob("*.json"))
    return [path for path in paths if re.fullmatch(r"[a-z-]+-\w+-[\d-]+shot", path.stem)]


def read_outcome(path: Path) -> Outcome:
    """Of any version: a field that recipes have gained since it was stored has its default."""
    outcomes = load_results(path).outcomes
    if len(outcomes) != 1:
        raise InputError(f"{path}: must hold one network, and holds {len(outcomes)}")
    (outcome,) = outcomes
    if not isinstance(recipe := outcome.basis.get("recipe"), dict):
        raise InputError(f"{path}: holds cells that record no recipe")
    try:
        outcome.basis["recipe"] = Recipe(**recipe).model_dump(mode="json")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return outcome


def stored_recipes(out: Path, dataset: str) -> Iterator[Recipe]:
    """Of a data set's cells, and then of its runs. Whatever needs a damaged file reports it."""
    for path in cell_files(out):
        if path.name.startswith(f"{dataset}-"):
            with contextlib.suppress(InputError):
                yield read_outcome(path).run.protocol.recipe
    yield from filter(None, map(stored_recipe, sorted((out / RUNS).glob(f"{dataset}-*"))))
