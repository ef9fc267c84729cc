"""Starts, resumes or reopens a training run."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from torch import nn

from wfsl_ext._core.settings import differences
from wfsl_ext._core.spelling import keyword
from wfsl_ext._core.storage import PathLike, file_errors, refuse_existing, remove_drafts
from wfsl_ext.data.images import ImageDataset
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress
from wfsl_ext.protonet.backbones import build_backbone
from wfsl_ext.protonet.checkpoint import Checkpoint, TrainingState, stored_recipe
from wfsl_ext.protonet.episodes import require_recipe, scored_ways
from wfsl_ext.protonet.ranks import Ranks, choose_device
from wfsl_ext.protonet.recipe import Recipe, recipe_for
from wfsl_ext.protonet.run import (
    CHECKPOINT,
    RECORD,
    WEIGHTS,
    OtherRunError,
    Protocol,
    Run,
    SplitFacts,
    read_record,
    read_weights,
    restore,
)
from wfsl_ext.protonet.trainer import Trainer

_VALIDATION_EPISODES = 2_000


def _name_of(module: nn.Module) -> str:
    """Two networks of one class and size may still differ in their layers."""
    layers = re.sub(r"0x[0-9a-f]+", "", repr(module))
    digest = hashlib.sha256(layers.encode()).hexdigest()[:8]
    return f"{type(module).__qualname__}#{digest}"


def network_and_protocol(
    data: ImageDataset, backbone: str | nn.Module, recipe: Recipe, ranks: int
) -> tuple[nn.Module, Protocol]:
    if isinstance(backbone, nn.Module):
        model, name = backbone, _name_of(backbone)
    else:
        model, name = build_backbone(backbone, data.channels, data.size, recipe.seed), backbone
    require_recipe(data, recipe)
    train, val = data.split("train"), data.split("val") if recipe.validate_every else None
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError("the backbone has no parameter to train")
    return model, Protocol(
        dataset=data.kind.name,
        size=data.size,
        channels=data.channels,
        train=SplitFacts.of(train),
        val=SplitFacts.of(val) if val else None,
        backbone=name,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        recipe=recipe,
        validation_ways=scored_ways(val) if val else 0,
        validation_episodes=_VALIDATION_EPISODES if val else 0,
        ranks=ranks,
        white_level=data.white_level,
        like=data.kind.like,
    )


def _require_same(stored: Protocol, wanted: Protocol, folder: Path, which: str) -> None:
    if stored != wanted:
        found = differences(stored.model_dump(), wanted.model_dump())
        raise OtherRunError(
            f"{folder}: holds {which} run with {found}; choose another folder, or "
            f"pass {keyword('overwrite', True)}"
        )


def starting_point(folder: Path, protocol: Protocol, overwrite: bool) -> Checkpoint | None:
    """None if the run is already finished."""
    if file := next(filter(Path.is_file, (folder, *folder.parents)), None):
        raise InputError(f"{file}: is a file, and a run needs a folder")
    if not overwrite:
        # Beside a finished run, a checkpoint is what its overwriting had reached.
        path = folder / CHECKPOINT
        checkpoint = Checkpoint.load(path) if path.exists() else None
        if checkpoint and checkpoint.state.protocol == protocol:
            return checkpoint
        if (folder / RECORD).exists():
            _require_same(read_record(folder).protocol, protocol, folder, "a finished")
            return None
        if checkpoint:
            _require_same(checkpoint.state.protocol, protocol, folder, "an unfinished")
        refuse_existing(folder / WEIGHTS)
    return Checkpoint(TrainingState(protocol=protocol, threads=torch.get_num_threads()))


def _lock_folder(folder: Path, stack: contextlib.ExitStack) -> None:
    with file_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise InputError(f"{folder}: another process is training there") from None
        remove_drafts(folder / CHECKPOINT)


@contextlib.contextmanager
def own_threads_and_seeds(device: torch.device, threads: int) -> Iterator[None]:
    """Gives the caller back their thread count and random state."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        torch.set_num_threads(before)


def _holds_a_run(folder: Path) -> bool:
    try:
        read_record(folder)
    except InputError:
        return False
    return True


def train(
    data: ImageDataset,
    backbone: str | nn.Module,
    out: PathLike,
    recipe: Recipe | None = None,
    *,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    distributed: bool = True,
    progress: Progress | None = None,
    compile: bool = False,
) -> Run:
    """Trains a ProtoNet, and keeps the weights that score best on the validation classes.

    Called again with the same arguments, it resumes an unfinished run and opens a finished one.

    Args:
        data: from `open_dataset`.
        backbone: `conv4`, `resnet7`, `resnet12`, or a module from `[B, C, H, W]` pictures to
            `[B, ...]` features, which is trained in place.
        out: the run's folder.
        recipe: by default that of the run in `out`, or for a new run the `quick` one that
            `recipe_for` gives for this backbone.
        device: by default a GPU if there is one.
        overwrite: start again. An earlier finished run stays whole until this one finishes.
        distributed: if a process group is initialised, share the episodes among its ranks.
        progress: `Progress(shown=True)` reports on standard error.
        compile: train the backbone through `torch.compile`. On one GPU, each step of a built-in
            backbone is then also replayed as a CUDA graph.

    Returns:
        A `Run`, with the trained model and the record of its training. Both are saved in `out`.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import protonet
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> data = protonet.open_dataset("folder", "shades", size=16, cache="cache")
        >>> recipe = protonet.recipe_for(data, backbone="conv4", episodes=2)
        >>> run = protonet.train(data, "conv4", "run", recipe)
        >>> run.record.best.episodes
        2
    """
    folder, device = Path(out), choose_device(device)
    ranks = Ranks.current() if distributed else Ranks()
    progress = progress if progress and ranks.leads else Progress()
    built_in = backbone if isinstance(backbone, str) else None
    if recipe is None and not overwrite:
        recipe = stored_recipe(folder)
    recipe = recipe or recipe_for(data, backbone=built_in)
    model, protocol = network_and_protocol(data, backbone, recipe, ranks.size)

    with contextlib.ExitStack() as stack:
        ranks.from_leader(lambda: _lock_folder(folder, stack))
        checkpoint = ranks.from_leader(lambda: starting_point(folder, protocol, overwrite))
        if checkpoint is None:
            progress.note(f"{folder} is already finished, and is kept.")
        else:
            if checkpoint.state.episodes:
                progress.note(f"Resuming at episode {checkpoint.state.episodes:,}.")
            replaces = overwrite or _holds_a_run(folder)  # Then an overwriting is being resumed.
            with own_threads_and_seeds(device, checkpoint.state.threads):
                trainer = Trainer(model, data, checkpoint, folder, device, ranks, compile)
                trainer.run(progress)
                ranks.from_leader(lambda: trainer.finish(replaces))
        record = ranks.from_leader(lambda: read_record(folder))
        restore(model, ranks.from_leader(lambda: read_weights(folder, record)), folder)
    return Run(model.to(device).eval(), record)
