"""How a ProtoNet is trained."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from wfsl_ext._core.settings import Settings
from wfsl_ext.data.images import ImageDataset
from wfsl_ext.errors import InputError
from wfsl_ext.protonet.backbones import BACKBONES, SMALLEST_SIZE

_WARM_UP_SHARE = 0.1
_GROWING_SHARE = 0.95
_LEAST_SIZE_TO_GROW = 64

# The fields that are tuned for the built-in backbones. A stored run keeps the values it began with.
TUNED_FIELDS = {"sharpness", "distort", "start_size"}


def shot_range(shots: Any) -> tuple[int, int]:
    """Reads 5, "1-5", "mixed" or (1, 5)."""
    given = "-".join(map(str, shots)) if isinstance(shots, (tuple, list)) else str(shots)
    if match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", "1-5" if given == "mixed" else given):
        least, most = int(match[1]), int(match[2] or match[1])
        if 1 <= least <= most:
            return least, most
    raise InputError(f"expected a count of shots such as 1, or a range such as 1-5, got {shots!r}")


def shots_in_words(shots: tuple[int, int]) -> str:
    return "-".join(map(str, dict.fromkeys(shots)))


Shots = Annotated[tuple[int, int], BeforeValidator(shot_range)]


class Recipe(Settings):
    """Every setting of a training run. The defaults are those of Snell et al. on Omniglot.

    It is immutable. An unknown name or a wrong value raises `InputError`.

    Attributes:
        shots: the fewest and the most shots per class. Each episode draws a count between them.
            It may be given as `5`, `(1, 5)` or `"1-5"`.
        ways: the number of classes in an episode.
        queries: the fewest queries per class.
        pictures: the fewest pictures per class. All that are not shots are queries.
        episodes: how many to train on, over all processes together.
        learning_rate: Adam's highest learning rate.
        schedule: `halving` halves the rate every `halve_every` episodes. `one-cycle` raises it
            for the first tenth of the run, and then lowers it to 0.
        halve_every: episodes between halvings of the rate, under the `halving` schedule.
        rotate_roles: let every picture be a shot in turn, and average the losses. The expected
            loss is the same, and the pictures are embedded only once.
        mirror: on Omniglot add each class's mirror image as a class; elsewhere flip pictures.
        distort: the largest random change to each entry of a picture's affine map.
        validate_every: episodes between scores on the validation classes. With 0 there are none,
            and the last weights are kept.
        seed: fixes the first weights and every draw.
        validation_pictures: the most pictures of each validation class to score on. By default all.
        start_size: the pictures' side at the start, as a share of their full side. It grows in
            steps, so the backbone must take pictures of any size.
        precision: `bfloat16` runs the backbone under `torch.autocast` while it trains. The weights,
            the loss and validation stay in float32.
        sharpness: as in `episode_loss`.

    Example:
        >>> from wfsl_ext import protonet
        >>> recipe = protonet.Recipe(shots="1-5", queries=3)
        >>> recipe.shots, recipe.pictures_per_class, recipe.rate_at(2000)
        ((1, 5), 8, 0.0005)
    """

    __module__ = "wfsl_ext.protonet"

    shots: Shots = (1, 1)
    ways: int = Field(default=60, ge=2)
    queries: PositiveInt = 5
    pictures: PositiveInt = 1
    episodes: PositiveInt = 20_000
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    schedule: Literal["halving", "one-cycle"] = "halving"
    halve_every: PositiveInt = 2_000
    rotate_roles: bool = False
    mirror: bool = False
    distort: float = Field(default=0.0, ge=0, lt=0.5)
    validate_every: NonNegativeInt = 500
    seed: int = Field(default=0, ge=0, lt=2**63)
    validation_pictures: int | None = Field(default=None, ge=2)
    start_size: float = Field(default=1.0, gt=0, le=1)
    precision: Literal["float32", "bfloat16"] = "float32"
    sharpness: float | None = Field(default=None, gt=0)

    @property
    def pictures_per_class(self) -> int:
        """How many pictures an episode draws from each class, shots and queries together."""
        return max(self.pictures, self.shots[1] + self.queries)

    def rate_at(self, episode: int) -> float:
        """The learning rate at this episode, counting from 0."""
        if self.schedule == "halving":
            return self.learning_rate * 0.5 ** (episode // self.halve_every)
        done = (episode + 0.5) / self.episodes
        return self.learning_rate * min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))

    def size_at(self, episode: int, full_size: int) -> int:
        """The pictures' side at this episode, counting from 0."""
        grown = (episode + 1) / self.episodes / _GROWING_SHARE
        share = self.start_size + (1 - self.start_size) * grown
        # At a multiple of this, the backbones' poolings drop no pixel.
        size = max(1, int(share * full_size / SMALLEST_SIZE)) * SMALLEST_SIZE
        return full_size if share >= 1 or size + SMALLEST_SIZE > full_size else size


def _preset(budget: str, strokes: bool, shots: tuple[int, int]) -> dict[str, Any]:
    if budget == "paper":
        return {} if strokes else {"ways": 30 if shots == (1, 1) else 20, "queries": 15}
    if budget != "quick":
        raise InputError(f"there is no budget {budget!r}; choose from quick, paper")
    # Up to 5 shots, every model sees the same number of pictures.
    quick = {
        "episodes": 3_000,
        "queries": 1,
        "schedule": "one-cycle",
        "rotate_roles": True,
        "mirror": True,
    }
    if strokes:
        return {**quick, "ways": 32, "pictures": 6, "learning_rate": 0.015, "distort": 0.1}
    return {**quick, "ways": 16, "pictures": 8, "learning_rate": 0.004, "distort": 0.15}


def _tuned_for_colour(size: int) -> dict[str, Any]:
    """On miniImageNet's validation classes. Another module's output may have any scale."""
    start_size = 0.4 if size >= _LEAST_SIZE_TO_GROW else 1.0
    return {"sharpness": 20.0, "distort": 0.0, "start_size": start_size}


def recipe_for(
    data: ImageDataset,
    budget: str = "quick",
    *,
    shots: Any = 1,
    backbone: str | None = None,
    **changes: Any,
) -> Recipe:
    """A ready-made `Recipe`, with its ways and queries reduced to fit the training split.

    Args:
        data: from `open_dataset`.
        budget: `quick` for 3,000 episodes, or `paper` for the 20,000 of Snell et al.'s recipe.
        shots: a count, or a range such as `(1, 5)` for mixed-shot training.
        backbone: the name of a built-in one. On colour pictures `quick` then has the settings
            that were tuned for these, as in `wfsl train`, and learns several times as fast.
        changes: fields of `Recipe`, which are taken as they are.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import protonet
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> data = protonet.open_dataset("folder", "shades", size=16, cache="cache")
        >>> recipe = protonet.recipe_for(data, "quick", shots=2, episodes=100)
        >>> recipe.ways, recipe.queries, recipe.episodes
        (6, 1, 100)
    """
    shots = shot_range(shots)
    usual = Recipe(**_preset(budget, data.kind.strokes, shots))
    split = data.split("train")
    _, smallest = split.smallest_class
    is_tuned = budget == "quick" and backbone in BACKBONES and not data.kind.strokes
    fitted = {
        **(_tuned_for_colour(data.size) if is_tuned else {}),
        "shots": shots,
        "ways": max(2, min(usual.ways, len(split.classes))),
        "queries": max(1, min(usual.queries, smallest - shots[1])),
        "pictures": 1 if "queries" in changes else min(usual.pictures, smallest),
    }
    return Recipe(**{**usual.model_dump(), **fitted, **changes})
