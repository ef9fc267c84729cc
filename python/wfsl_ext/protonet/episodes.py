"""The episodes of a split: drawing them for training, and scoring embeddings on them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wfsl_ext._core.spelling import keyword
from wfsl_ext.analysis.evaluation import Evaluation, evaluate
from wfsl_ext.data.images import ImageDataset, ImageSplit
from wfsl_ext.errors import InputError
from wfsl_ext.protonet.recipe import Recipe

_USUAL_QUERIES = 15


class Episode(NamedTuple):
    images: Tensor  # [ways, pictures, channels, size, size]
    shots: int
    seed: int  # For the backbone's own draws, such as dropout.


def require_task(split: ImageSplit, ways: int, pictures: int, purpose: str) -> None:
    if len(split.classes) < ways:
        raise InputError(
            f"episodes need {ways} classes, but the {split.name} split has {len(split.classes)}"
        )
    label, size = split.smallest_class
    if size < pictures:
        raise InputError(
            f"each {split.name} class needs {pictures} pictures ({purpose}), but class {label!r} "
            f"has {size}"
        )


def require_recipe(data: ImageDataset, recipe: Recipe) -> None:
    shots, pictures = recipe.shots[1], recipe.pictures_per_class
    purpose = f"{shots} shots and {pictures - shots} queries"
    require_task(data.split("train"), recipe.ways, pictures, purpose)
    if not recipe.validate_every:
        return
    require_task(data.split("val"), 2, shots + 1, f"{shots} shots and a query")
    if recipe.validation_pictures and recipe.validation_pictures <= shots:
        raise InputError(
            f"{keyword('validation_pictures')} must be more than the {shots} shots, "
            f"got {recipe.validation_pictures}"
        )


def scored_ways(split: ImageSplit) -> int:
    return min(split.kind.test_ways, len(split.classes))


def queries_left(split: ImageSplit, shots: int) -> int:
    return max(0, min(_USUAL_QUERIES, split.smallest_class[1] - shots))


def score_split(
    embeddings: Tensor, split: ImageSplit, shots: int, episodes: int, seed: int = 0
) -> Evaluation:
    """With one seed every model meets the same episodes, so their differences are paired."""
    ways, queries = scored_ways(split), queries_left(split, shots)
    return evaluate(
        embeddings,
        split.targets,
        ways=ways,
        shots=shots,
        queries=queries,
        episodes=episodes,
        seed=seed,
    )


def _distorted(images: Tensor, amount: float, random: np.random.Generator) -> Tensor:
    maps = np.eye(2, 3) + random.uniform(-amount, amount, (len(images), 2, 3))
    affine = torch.from_numpy(maps).float().to(images.device, non_blocking=True)
    grid = functional.affine_grid(affine, list(images.shape), align_corners=False)
    # Bilinear sampling would blur the training pictures, and not the test ones.
    moved = functional.grid_sample(images, grid, "bicubic", "border", align_corners=False)
    return moved.clamp_(0, 1)


def draw_episode(split: ImageSplit, recipe: Recipe, index: int, device: torch.device) -> Episode:
    """Depends only on the seed and the index, so a resumed run and any rank draw the same."""
    random = np.random.default_rng([recipe.seed, index])
    shape = recipe.ways, recipe.pictures_per_class
    sides = 2 if recipe.mirror and split.kind.strokes else 1
    chosen = random.choice(sides * len(split.classes), recipe.ways, replace=False)
    side, classes = np.divmod(chosen, len(split.classes))
    rows = [random.choice(split.members[c], shape[1], replace=False) for c in classes]
    images = split.batch(np.concatenate(rows), device)
    if (size := recipe.size_at(index, images.shape[-1])) < images.shape[-1]:
        images = functional.interpolate(images, size, mode="bilinear", antialias=True)
    if recipe.mirror:
        flips = (
            side.repeat(shape[1]) if split.kind.strokes else random.integers(2, size=len(images))
        )
        flipped = torch.from_numpy(flips == 1).to(device, non_blocking=True)
        images = torch.where(flipped[:, None, None, None], images.flip(-1), images)
    if recipe.distort:
        images = _distorted(images, recipe.distort, random)
    shots = int(random.integers(*recipe.shots, endpoint=True))
    return Episode(images.contiguous().unflatten(0, shape), shots, int(random.integers(2**63)))
