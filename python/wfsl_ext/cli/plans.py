"""What `--dry-run` prints."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from wfsl_ext.progress import duration_in_words

if TYPE_CHECKING:
    import torch

    from wfsl_ext.experiments.estimate import NetworkEstimate
    from wfsl_ext.protonet.estimate import TrainingEstimate


def total_in_words(seconds: float, device: "torch.device") -> str:
    from wfsl_ext.protonet import hardware

    where = hardware.in_words(hardware.describe(device))
    return f"About {duration_in_words(seconds)} in all, on {where}. Nothing was trained."


def training_plan(estimate: "TrainingEstimate", size: int) -> list[str]:
    from wfsl_ext.protonet.recipe import shots_in_words

    recipe = estimate.recipe
    first = recipe.size_at(0, size)
    sizes = f"{size} pixels" if first == size else f"{first} pixels, growing to {size}"
    validation = f"{estimate.validations:,}, in {duration_in_words(estimate.validation_seconds)}"
    return [
        f"Each episode:  {recipe.ways} classes of {recipe.pictures_per_class} pictures, "
        f"{shots_in_words(recipe.shots)}-shot, at {sizes}",
        f"Episodes left: {min(estimate.episodes, recipe.episodes):,} of {recipe.episodes:,}, "
        f"in {duration_in_words(estimate.training_seconds)}",
        f"Validations:   {validation if estimate.validations else 'none'}",
    ]


def print_grid(networks: Iterable["NetworkEstimate"], ranks: int, device: "torch.device") -> None:
    """Each line comes as its network is timed. The ranks take the networks in turn."""
    row, totals = "{:<34}{:>9}{:>10}{:>7}{:>11}".format, [0.0] * ranks
    print(row("network", "episodes", "training", "cells", "measuring"))
    for place, (name, episodes, cells, training, measuring) in enumerate(networks):
        times = duration_in_words(training), cells, duration_in_words(measuring)
        print(row(name, f"{episodes:,}", *times), flush=True)
        totals[place % ranks] += training + measuring
    print(total_in_words(max(totals), device))
