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
from wfsl_ext.protonet.backbones import BACKBONES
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


def _known_backbone(name: str) -> str:
    if name not in BACKBONES:
        raise InputError(f"there is no backbone {name!r}; choose from {', '.join(BACKBONES)}")
    return name


BackboneName = Annotated[str, AfterValidator(_known_backbone)]
DatasetName = Annotated[str, AfterValidator(lambda name: kind_named(name).name)]


class Training(NamedTuple):
    dataset: str
    backbone: str
    shots: tuple[int, int]

    @property
    def name(self) -> str:
        return f"{self.dataset}-{self.backbone}-{shots_in_words(self.shots)}shot"


class Config(Settings):
    """The grid of experiments: which networks to train, and how to measure each.

    A network is trained for each data set, backbone and count of training shots. A cell is one
    model measured at one count of test shots. An unknown name or a wrong value raises `InputError`.

    Attributes:
        budget: the training recipe: `quick`, or `paper` for that of Snell et al.
        datasets: their names. By default, all that are found.
        data: the folder of each data set that does not lie in the common one.
        size: the pictures' side in pixels. By default each data set's own.
        white_level: the value of white in pictures with more than 8 bits. By default 65535.
        backbones: any that `protonet.train` knows by name. By default `conv4` and `resnet7`.
        training_shots: counts, or ranges such as `"1-5"` for mixed shots. By default the `paper`
            budget trains at 1 to 5 and at mixed shots, and `quick` what the paper's tables show.
        recipe: fields of `protonet.Recipe` to change, other than `shots`.
        pca_shots: the training shots of the networks that are also measured with PCA.
        components: how many principal components PCA keeps.
        sweep: the numbers of components to try on the validation classes.
        test_shots: the counts of shots at which each model is measured.
        episodes: how many test episodes each accuracy is measured on.
        bound_tasks: how many tasks each bound is averaged over.
        seed: fixes every random draw.

    Example:
        >>> from wfsl_ext import experiments
        >>> config = experiments.Config(backbones=["conv4"], training_shots=[1, "1-5"])
        >>> [training.name for training in config.trainings("omniglot")]
        ['omniglot-conv4-1shot', 'omniglot-conv4-1-5shot']
    """

    __module__ = "wfsl_ext.experiments"

    budget: Literal["quick", "paper"] = "quick"
    datasets: tuple[DatasetName, ...] = ()
    data: dict[DatasetName, Path] = Field(default_factory=dict)
    size: PositiveInt | None = None
    backbones: tuple[BackboneName, ...] = Field(default=("conv4", "resnet7"), min_length=1)
    training_shots: tuple[Shots, ...] = ()
    recipe: dict[str, Any] = Field(default_factory=dict)
    pca_shots: tuple[Shots, ...] = ((1, 1), MIXED)
    components: PositiveInt = PAPER_COMPONENTS
    sweep: tuple[PositiveInt, ...] = (5, 10, 20, 30, 40, 50, 60, 80, 100, 200, 400)
    test_shots: tuple[PositiveInt, ...] = Field(default=(1, 2, 3, 4, 5, 10), min_length=1)
    episodes: int = Field(default=10_000, ge=2)
    bound_tasks: PositiveInt = 200
    seed: int = Field(default=0, ge=0, lt=2**63)
    white_level: float | None = Field(default=None, gt=0)

    @field_validator("recipe")
    @classmethod
    def _is_part_of_a_recipe(cls, changes: dict[str, Any]) -> dict[str, Any]:
        if "shots" in changes:
            raise InputError("the shots are set by training_shots")
        Recipe(**changes)
        return changes

    @property
    def dataset_names(self) -> list[str]:
        """The data sets to look for: `datasets`, or else the four usual ones and any in `data`."""
        return list(dict.fromkeys(self.datasets or (*_USUAL_DATASETS, *self.data)))

    def trainings(self, dataset: str) -> list[Training]:
        """The networks to train on a data set, each with its `dataset`, `backbone` and `shots`."""
        found = []
        for backbone in dict.fromkeys(self.backbones):
            whole = self.budget == "paper" or (dataset, backbone) == ("omniglot", "resnet7")
            shots = self.training_shots or (_TABLE_2 if whole else _TABLE_1)
            found += [Training(dataset, backbone, each) for each in dict.fromkeys(shots)]
        return found


def read_config(path: PathLike) -> Config:
    """Reads a `Config` from a TOML file whose keys are its fields, all of them optional.

    The folders under `data` are relative to the file.

    Example:
        >>> from pathlib import Path
        >>> from wfsl_ext import experiments
        >>> _ = Path("grid.toml").write_text("test_shots = [1, 5]")
        >>> experiments.read_config("grid.toml").test_shots
        (1, 5)
    """
    with file_errors(path):
        content = Path(path).read_bytes()
    try:
        stored = Config(**tomllib.loads(content.decode("utf-8-sig")))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    data = {name: Path(path).parent / os.path.expanduser(at) for name, at in stored.data.items()}
    return Config(**{**stored.model_dump(), "data": data})
