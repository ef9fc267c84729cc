"""The training loop."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.images import ImageDataset, ImageSplit
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress, Task
from wfsl_ext.protonet import hardware
from wfsl_ext.protonet.backbones import BACKBONES
from wfsl_ext.protonet.checkpoint import Checkpoint
from wfsl_ext.protonet.embedding import embed
from wfsl_ext.protonet.episodes import draw_episode, score_split
from wfsl_ext.protonet.ranks import Ranks
from wfsl_ext.protonet.recipe import Recipe
from wfsl_ext.protonet.run import CHECKPOINT, Score, best_of, restore, save_run, snapshot
from wfsl_ext.protonet.splits import held_if_it_fits, shortened
from wfsl_ext.protonet.updates import ReplayedUpdates, Updates

SECONDS_BETWEEN_CHECKPOINTS = 30.0

# Reading a loss makes the host wait for the GPU, and then the GPU for the host.
_LOSSES_A_GPU_READS_AT_ONCE = 50
_MOST_COMPILED_SHAPES = 128
_MOST_SAMPLED_SIZES = 1_000


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    from torch._dynamo import config, exc

    try:
        # By default torch stops compiling after eight shapes, and one grid meets more.
        with config.patch(cache_size_limit=_MOST_COMPILED_SHAPES):
            yield
    except exc.BackendCompilerFailed as error:
        cause, option = str(error).partition("\n")[0], keyword("compile", True)
        raise InputError(f"torch.compile failed ({cause:.200}); leave out {option}") from error


def _pixels_so_far(recipe: Recipe, full_size: int) -> Callable[[int], int]:
    """Of one picture in each of the first so many episodes. A step's time follows its pixels."""
    stride = -(-recipe.episodes // _MOST_SAMPLED_SIZES)
    edges = np.array([*range(0, recipe.episodes, stride), recipe.episodes], float)
    areas = [recipe.size_at(int(episode), full_size) ** 2 for episode in edges[:-1]]
    sums = np.cumsum([0, *(areas * np.diff(edges))])
    return lambda episodes: round(np.interp(episodes, edges, sums))


class Trainer:
    """Carries a checkpoint to the end of its recipe. Rank 0 alone scores and saves."""

    def __init__(
        self,
        model: nn.Module,
        data: ImageDataset,
        checkpoint: Checkpoint,
        folder: Path,
        device: torch.device,
        ranks: Ranks,
        compile: bool = False,
    ) -> None:
        self.model, self.data, self.folder = model, data, folder
        self.device, self.ranks = device, ranks
        self.state, self.best = checkpoint.state, checkpoint.best
        protocol = self.state.protocol
        self.recipe, self.train = protocol.recipe, held_if_it_fits(data.split("train"), device)
        if checkpoint.model:
            restore(model, checkpoint.model, folder / CHECKPOINT)

        network, is_built_in = model.to(device).train(), protocol.backbone in BACKBONES
        if ranks.size > 1:
            network = DistributedDataParallel(network, find_unused_parameters=not is_built_in)
        self._around_a_step = _compiling if compile else contextlib.nullcontext
        if compile:
            network = cast(nn.Module, torch.compile(network, dynamic=False))
        can_replay = compile and device.type == "cuda" and is_built_in and ranks.size == 1
        kind = ReplayedUpdates if can_replay else Updates
        self.updates = kind(network, self.recipe, checkpoint.optimizer)

    @cached_property
    def val(self) -> ImageSplit:
        split = shortened(self.data.split("val"), self.recipe.validation_pictures)
        return held_if_it_fits(split, self.device)

    def update(self, first: int) -> Tensor:
        """One episode on each rank, and one update by their mean gradient. Gives the loss."""
        episode = draw_episode(self.train, self.recipe, first + self.ranks.rank, self.device)
        with self._around_a_step():
            return self.updates.step(episode, self.recipe.rate_at(first))

    def _train_on(self, firsts: range) -> float:
        """Adds the updates' losses to the state, and gives the last."""
        losses = torch.stack([self.update(first) for first in firsts]).tolist()
        for first, loss in zip(firsts, losses, strict=True):
            if not math.isfinite(loss):
                raise InputError(
                    f"the loss is {loss} at episode {first:,}; lower the learning rate"
                )
            self.state.episodes += self.ranks.size
            self.state.loss_sum += loss
            self.state.loss_count += 1
        return losses[-1]

    def accuracy_of(self, embeddings: Tensor) -> float:
        """Of the validation split's, at the training shots. The episodes are always the same."""
        (least, most), episodes = self.recipe.shots, self.state.protocol.validation_episodes
        scores = [score_split(embeddings, self.val, k, episodes) for k in range(least, most + 1)]
        return float(np.mean([score.accuracy for score in scores]))

    def _validation_accuracy(self) -> float | None:
        return self.accuracy_of(embed(self.model, self.val)) if self.recipe.validate_every else None

    def _score(self) -> Score:
        state = self.state
        loss = state.loss_sum / state.loss_count
        score = Score(episodes=state.episodes, loss=loss, accuracy=self._validation_accuracy())
        state.history.append(score)
        if best_of(state.history) is score:
            self.best = snapshot(self.model)
        state.loss_sum, state.loss_count = 0, 0
        return score

    def _save(self) -> None:
        moments = self.updates.optimizer.state_dict()["state"]
        checkpoint = Checkpoint(self.state, snapshot(self.model), self.best, moments)
        checkpoint.save(self.folder / CHECKPOINT)

    def run(self, progress: Progress) -> None:
        state, total = self.state, self.recipe.episodes
        every = self.recipe.validate_every or total
        at_once = _LOSSES_A_GPU_READS_AT_ONCE if self.device.type == "cuda" else 1
        started, saved = time.monotonic() - state.seconds, time.monotonic()
        with progress.task("Training", total, done=state.episodes) as task:
            if isinstance(task, Task):  # A subclass of `Progress` may give tasks of its own.
                task.weigh(_pixels_so_far(self.recipe, state.protocol.size))
            while (before := state.episodes) < total:
                due = min(total, (before // every + 1) * every)
                loss = self._train_on(range(before, due, self.ranks.size)[:at_once])
                task.advance(state.episodes - before, f"loss {loss:.3f}")
                if not self.ranks.leads:
                    continue
                if is_due := state.episodes >= due:
                    progress.note(_in_words(self._score()))
                state.seconds = time.monotonic() - started
                if is_due or time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                    saved = time.monotonic()

    def finish(self, overwrite: bool) -> None:
        save_run(
            self.folder,
            self.best,
            overwrite,
            protocol=self.state.protocol,
            history=self.state.history,
            best=best_of(self.state.history),
            seconds=round(self.state.seconds, 1),
            machine=hardware.describe(self.device),
        )
        (self.folder / CHECKPOINT).unlink()


def _in_words(score: Score) -> str:
    accuracy = "" if score.accuracy is None else f", validation accuracy {score.accuracy:.2%}"
    return f"Episode {score.episodes:,}: loss {score.loss:.4f}{accuracy}"
