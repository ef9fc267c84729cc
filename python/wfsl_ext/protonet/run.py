"""A training run on disk: its weights, and the record of how they were made."""

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from torch import Tensor, nn

from wfsl_ext._core.settings import Growing, read_checked
from wfsl_ext._core.storage import Format, NameTakenError, PathLike, file_errors, write_together
from wfsl_ext.data.images import ImageSplit
from wfsl_ext.errors import InputError
from wfsl_ext.protonet.backbones import BACKBONES, build_backbone
from wfsl_ext.protonet.ranks import choose_device
from wfsl_ext.protonet.recipe import Recipe

RUN_FORMAT = Format("wfsl_ext run", 2)
RECORD, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"

StateDict = dict[str, Tensor]


class OtherRunError(InputError):
    """A folder holds a run that cannot be carried on, and that only `overwrite` would replace."""


class SplitFacts(BaseModel):
    classes: int
    pictures: int
    standard: bool  # Of the published size.
    sha256: str  # Of the decoded pictures and their labels.

    @staticmethod
    def of(split: ImageSplit) -> "SplitFacts":
        return SplitFacts(
            classes=len(split.classes),
            pictures=len(split),
            standard=split.is_standard,
            sha256=split.stored.digest,
        )


class Protocol(Growing):
    """All that decides the result. Only a run with the same protocol is resumed."""

    dataset: str
    size: int
    channels: int
    train: SplitFacts
    val: SplitFacts | None  # Without validation, this is None and its ways and episodes are 0.
    backbone: str
    parameters: int
    recipe: Recipe
    validation_ways: int
    validation_episodes: int
    ranks: int
    white_level: float | None = None  # These two are as in `open_dataset`.
    like: str | None = None


class Score(BaseModel):
    episodes: int
    loss: float  # The mean since the last score.
    accuracy: float | None  # On the validation classes, unless validation is off.


def best_of(history: list[Score]) -> Score:
    """The first with the highest accuracy. A run without validation has only its last score."""
    return max(history, key=lambda score: score.accuracy or 0)


class Record(BaseModel):
    protocol: Protocol
    history: list[Score]
    best: Score  # Whose weights were kept.
    seconds: float
    machine: dict[str, Any]
    weights_sha256: str


@dataclass(frozen=True)
class Run:
    """A finished training run, as `train` and `load_run` return it.

    Attributes:
        model: the backbone, in evaluation mode, with the weights that scored best.
        record: how it was trained. It has the `protocol` (data, backbone and recipe), the `history`
            of validation scores, the `best` of them, the `seconds` taken and the `machine`.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import protonet
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> data = protonet.open_dataset("folder", "shades", size=16, cache="cache")
        >>> recipe = protonet.recipe_for(data, episodes=2)
        >>> run = protonet.train(data, "conv4", "run", recipe)
        >>> run.model.training, run.record.protocol.backbone
        (False, 'conv4')
    """

    __module__ = "wfsl_ext.protonet"

    model: nn.Module
    record: Record


def snapshot(model: nn.Module) -> StateDict:
    """A copy that safetensors takes: on the CPU, contiguous, and with no memory shared."""
    return {
        name: value.detach().to("cpu", copy=True).contiguous()
        for name, value in model.state_dict().items()
    }


def save_run(folder: Path, weights: StateDict, overwrite: bool, **facts: Any) -> None:
    content = safetensors.torch.save(weights)
    record = Record(weights_sha256=hashlib.sha256(content).hexdigest(), **facts)
    text = RUN_FORMAT.dumps(record.model_dump(mode="json"))
    files = {folder / WEIGHTS: content, folder / RECORD: text.encode()}
    with contextlib.suppress(OSError):
        if (folder / WEIGHTS).read_bytes() == content:  # The process was killed between the two.
            del files[folder / WEIGHTS]
    try:
        write_together(files, overwrite=overwrite)
    except NameTakenError:
        raise InputError(
            f"{folder}: another {WEIGHTS} or {RECORD} has appeared since training began; move it "
            "away, and repeat the command to finish the run"
        ) from None


def read_record(folder: Path) -> Record:
    if not (folder / RECORD).exists():
        if (folder / CHECKPOINT).exists():
            raise InputError(f"{folder}: the run is unfinished; repeat its command to resume it")
        raise InputError(f"{folder}: is not a run, since it has no {RECORD}")
    return read_checked(Record, RUN_FORMAT, folder / RECORD)


def read_weights(folder: Path, record: Record) -> StateDict:
    with file_errors(folder / WEIGHTS):
        content = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != record.weights_sha256:
        raise InputError(f"{folder / WEIGHTS}: is damaged, or not the file that {RECORD} records")
    try:
        return safetensors.torch.load(content)
    except SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS}: {error}") from None


def restore(model: nn.Module, weights: StateDict, source: Path) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{source}: the weights do not fit the backbone ({cause:.300})") from None


def load_run(
    folder: PathLike, backbone: nn.Module | None = None, *, device: str | torch.device = "cpu"
) -> Run:
    """Opens a finished run, and returns a `Run` with its model and its record.

    Args:
        folder: the `out` that `train` was given.
        backbone: a module to load the weights into. A run that trained your own module needs one.
        device: where to put the model.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import protonet
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> data = protonet.open_dataset("folder", "shades", size=16, cache="cache")
        >>> recipe = protonet.recipe_for(data, episodes=2)
        >>> trained = protonet.train(data, "conv4", "run", recipe)
        >>> protonet.load_run("run").record == trained.record
        True
    """
    folder = Path(folder)
    record = read_record(folder)
    protocol = record.protocol
    if backbone is None:
        if protocol.backbone not in BACKBONES:
            raise InputError(
                f"{folder}: trained the module {protocol.backbone}; pass one to "
                "wfsl_ext.protonet.load_run as backbone"
            )
        backbone = build_backbone(protocol.backbone, protocol.channels, protocol.size)
    restore(backbone, read_weights(folder, record), folder)
    return Run(backbone.to(choose_device(device)).eval(), record)
