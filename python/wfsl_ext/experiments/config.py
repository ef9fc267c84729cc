"""Which cells the grid has, and how much work each gets."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, PositiveInt, field_validator

from wfsl_ext._core.settings import Settings
from wfsl_ext._core.storage import PathLike, file_errors
from wfsl_ext.data.images.catalog import kind_named
from wfsl_ext.errors import InputError
from wfsl_ext.protonet.projection import PAPER_COMPONENTS
from wfsl_ext.protonet.recipe import Recipe, Shots, shots_in_words

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MIXED = (1, 5)
_TABLE_1 = ((1, 1), (5, 5), MIXED)
_TABLE_2 = (*((shots, shots) for shots in range(1, 6)), MIXED)
_USUAL_DATASETS = ("omniglot", "miniimagenet", "tieredimagenet", "cifar-fs")

DatasetName = Annotated[str, AfterValidator(lambda name: kind_named(name).name)]


class Training(NamedTuple):
    dataset: str
    backbone: str
    shots: tuple[int, int]

    @property
    def name(self) -> str:
        return f"{self.dataset}-{self.backbone}-{shots_in_words(self.shots)}shot"


class Config(Settings):
    """docs/experiments.md describes each field."""

    budget: Literal["quick", "paper"] = "quick"
    datasets: tuple[DatasetName, ...] = ()
    data: dict[DatasetName, Path] = Field(default_factory=dict)
    size: PositiveInt | None = None
    backbones: tuple[Literal["conv4", "resnet7"], ...] = Field(
        default=("conv4", "resnet7"), min_length=1
    )
    training_shots: tuple[Shots, ...] = ()
    recipe: dict[str, Any] = Field(default_factory=dict)
    pca_shots: tuple[Shots, ...] = ((1, 1), MIXED)
    components: PositiveInt = PAPER_COMPONENTS
    sweep: tuple[PositiveInt, ...] = (5, 10, 20, 30, 40, 50, 60, 80, 100, 200, 400)
    test_shots: tuple[PositiveInt, ...] = Field(default=(1, 2, 3, 4, 5, 10), min_length=1)
    episodes: int = Field(default=10_000, ge=2)
    bound_tasks: PositiveInt = 200
    seed: int = Field(default=0, ge=0, lt=2**63)

    @field_validator("recipe")
    @classmethod
    def _is_part_of_a_recipe(cls, changes: dict[str, Any]) -> dict[str, Any]:
        if "shots" in changes:
            raise InputError("the shots are set by training_shots")
        Recipe(**changes)
        return changes

    @property
    def dataset_names(self) -> list[str]:
        return list(dict.fromkeys(self.datasets or (*_USUAL_DATASETS, *self.data)))

    def trainings(self, dataset: str) -> list[Training]:
        """Unless they are named, the quick budget trains what the paper's tables show."""
        found = []
        for backbone in dict.fromkeys(self.backbones):
            whole = self.budget == "paper" or (dataset, backbone) == ("omniglot", "resnet7")
            shots = self.training_shots or (_TABLE_2 if whole else _TABLE_1)
            found += [Training(dataset, backbone, each) for each in dict.fromkeys(shots)]
        return found


def read_config(path: PathLike) -> Config:
    """Reads a TOML file of `Config`'s fields. Its data folders are relative to the file."""
    with file_errors(path):
        content = Path(path).read_bytes()
    try:
        stored = Config(**tomllib.loads(content.decode("utf-8-sig")))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    data = {name: Path(path).parent / os.path.expanduser(at) for name, at in stored.data.items()}
    return Config(**{**stored.model_dump(), "data": data})
