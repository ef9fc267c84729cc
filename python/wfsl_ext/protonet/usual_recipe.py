"""The recipe for a caller who gives none: the tuned one, unless the work began without it."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wfsl_ext.data.images import ImageDataset
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress
from wfsl_ext.protonet.checkpoint import Checkpoint
from wfsl_ext.protonet.recipe import Recipe, recipe_for
from wfsl_ext.protonet.run import CHECKPOINT, read_record

_DECIDED_BY_SHOTS = ("shots", "ways", "queries", "pictures")


def apart_from_shots(recipe: dict[str, Any]) -> dict[str, Any]:
    return {**recipe, **dict.fromkeys(_DECIDED_BY_SHOTS)}


def stored_recipes(folder: Path) -> Iterator[Recipe]:
    """Of its unfinished run, then of its finished one. What needs a damaged file reports it."""
    with contextlib.suppress(InputError):
        yield Checkpoint.load(folder / CHECKPOINT).state.protocol.recipe
    with contextlib.suppress(InputError):
        yield read_record(folder).protocol.recipe


def recipe_like(
    stored: Iterable[Recipe], data: ImageDataset, budget: str, backbone: str | None, **changes: Any
) -> Recipe:
    """Release 0.1 gave every backbone the untuned recipe, and its runs must still resume."""
    tuned, untuned = (recipe_for(data, budget, backbone=b, **changes) for b in (backbone, None))
    for recipe in stored:
        for form in (tuned, untuned):
            if apart_from_shots(form.model_dump()) == apart_from_shots(recipe.model_dump()):
                return form
    return tuned


def usual_recipe(
    data: ImageDataset,
    backbone: str | None,
    folder: Path,
    overwrite: bool,
    progress: Progress,
    budget: str = "quick",
    **changes: Any,
) -> Recipe:
    stored = () if overwrite else stored_recipes(folder)
    recipe = recipe_like(stored, data, budget, backbone, **changes)
    if recipe != recipe_for(data, budget, backbone=backbone, **changes):
        progress.note(f"{folder} keeps the untuned recipe that it began with.")
    return recipe
