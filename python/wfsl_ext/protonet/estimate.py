"""What a run has left to do, and how long that should take, from a few timed steps."""

import functools
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wfsl_ext.data.images import ImageDataset, ImageSplit
from wfsl_ext.progress import Progress
from wfsl_ext.protonet.embedding import batch_size, embed_rows
from wfsl_ext.protonet.ranks import Ranks
from wfsl_ext.protonet.recipe import Recipe
from wfsl_ext.protonet.trainer import Trainer
from wfsl_ext.protonet.training import network_and_protocol, own_threads_and_seeds, starting_point

_SECONDS_OF_A_SAMPLE, _SAMPLES = 0.1, 3
_CALLS_TO_WARM_UP = {"cpu": 1, "cuda": 3}  # A GPU's third step captures its graph.


class TrainingEstimate(NamedTuple):
    recipe: Recipe
    episodes: int  # These two are what is left.
    validations: int
    training_seconds: float
    validation_seconds: float

    @property
    def seconds(self) -> float:
        return self.training_seconds + self.validation_seconds


class Pace(NamedTuple):
    start: float  # Of the first calls, which may compile.
    each: float


def pace_of(work: Callable[[], object], device: torch.device) -> Pace:
    """In seconds. It takes the median of a few short samples."""

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.zeros(1, device=device).item()
        return time.perf_counter() - start

    warm_ups = _CALLS_TO_WARM_UP.get(device.type, 1)
    start = timed(warm_ups)
    calls = 1 + int(_SECONDS_OF_A_SAMPLE / timed(1))
    each = statistics.median(timed(calls) for _ in range(_SAMPLES)) / calls
    return Pace(max(0, start - warm_ups * each), each)


def embedding_seconds(model: nn.Module, split: ImageSplit, device: torch.device) -> float:
    rows = np.arange(min(len(split), batch_size(split, device)))
    return pace_of(lambda: embed_rows(model, split, rows), device).each * len(split) / len(rows)


def made_up_embeddings(model: nn.Module, split: ImageSplit) -> Tensor:
    """Overlapping Gaussian classes of the model's width. Embedding a split takes far longer."""
    one = embed_rows(model, split, np.arange(1))
    random, width = np.random.default_rng(0), one.shape[1]
    means = random.standard_normal((len(split.classes), width), np.float32) * 2 / width**0.25
    noise = random.standard_normal((len(split), width), np.float32)
    return torch.from_numpy(means[split.targets] + noise).to(one.device)


def _validation_seconds(trainer: Trainer) -> float:
    model, split, device = trainer.model, trainer.val, trainer.device
    scoring = functools.partial(trainer.accuracy_of, made_up_embeddings(model, split))
    return embedding_seconds(model, split, device) + pace_of(scoring, device).each


def _timed(trainer: Trainer, ranks: int, progress: Progress) -> TrainingEstimate:
    recipe, protocol, done = trainer.recipe, trainer.state.protocol, trainer.state.episodes
    firsts = range(done, recipe.episodes, ranks)
    size_at = functools.partial(recipe.size_at, full_size=protocol.size)
    steps, seconds = Counter(map(size_at, firsts)), 0.0
    with progress.task("Timing", len(steps)) as task:
        for size, first in {size_at(first): first for first in firsts}.items():
            pace = pace_of(functools.partial(trainer.update, first), trainer.device)
            seconds += pace.start + steps[size] * pace.each
            task.advance()
    if not recipe.validate_every or not firsts:
        return TrainingEstimate(recipe, len(firsts) * ranks, 0, seconds, 0)
    every = recipe.validate_every
    validations = min(len(firsts), -(-recipe.episodes // every) - done // every)
    each = _validation_seconds(trainer)
    return TrainingEstimate(recipe, len(firsts) * ranks, validations, seconds, validations * each)


def estimate_training(
    data: ImageDataset,
    backbone: str,
    folder: Path,
    recipe: Recipe,
    device: torch.device,
    progress: Progress,
    *,
    ranks: int = 1,
    overwrite: bool = False,
    compile: bool = False,
) -> TrainingEstimate:
    """Raises what `train` would, and writes nothing. It leaves out the ranks' communication."""
    model, protocol = network_and_protocol(data, backbone, recipe, ranks)
    checkpoint = starting_point(folder, protocol, overwrite)
    if checkpoint is None:
        return TrainingEstimate(recipe, 0, 0, 0, 0)
    with own_threads_and_seeds(device, checkpoint.state.threads):
        trainer = Trainer(model, data, checkpoint, folder, device, Ranks(), compile)
        return _timed(trainer, ranks, progress)
