"""What `--dry-run` prints."""

from typing import TYPE_CHECKING

from wfsl_ext.progress import duration_in_words

if TYPE_CHECKING:
    import torch

    from wfsl_ext.protonet import Recipe
    from wfsl_ext.protonet.estimate import TrainingEstimate


def total_in_words(seconds: float, device: "torch.device") -> str:
    from wfsl_ext.protonet import hardware

    machine = hardware.describe(device)
    threads = f" at {machine['threads']} thread{'s' * (machine['threads'] > 1)}"
    where = machine["hardware"] + (threads if device.type == "cpu" else "")
    return f"About {duration_in_words(seconds)} in all, on {where}. Nothing was trained."


def training_plan(recipe: "Recipe", size: int, estimate: "TrainingEstimate") -> list[str]:
    from wfsl_ext.protonet.recipe import shots_in_words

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
