"""The training loop."""

import math
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from wfsl_ext.data.images import ImageDataset
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress
from wfsl_ext.protonet.checkpoint import Checkpoint
from wfsl_ext.protonet.embedding import embed
from wfsl_ext.protonet.episodes import draw_episode, score_split
from wfsl_ext.protonet.loss import episode_loss
from wfsl_ext.protonet.ranks import Ranks
from wfsl_ext.protonet.run import Score, restore, snapshot

SECONDS_BETWEEN_CHECKPOINTS = 30.0


class Trainer:
    """Carries a checkpoint to the end of its recipe. Rank 0 alone scores and saves."""

    def __init__(
        self,
        model: nn.Module,
        data: ImageDataset,
        checkpoint: Checkpoint,
        path: Path,
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        self.model, self.path = model, path
        self.train, self.val = data.split("train"), data.split("val")
        self.device, self.ranks = device, ranks
        self.state, self.best = checkpoint.state, checkpoint.best
        self.recipe = self.state.protocol.recipe
        if checkpoint.model:
            restore(model, checkpoint.model, path)
        self.optimizer = torch.optim.Adam(model.to(device).train().parameters())
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict({"state": checkpoint.optimizer, "param_groups": groups})
        for parameter, moments in self.optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):  # Adam is fast only in the weights' own order.
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        self.network = DistributedDataParallel(model) if ranks.size > 1 else model

    def _step(self) -> float:
        """One episode on each rank, and one update by their mean gradient."""
        first, recipe = self.state.episodes, self.recipe
        episode = draw_episode(self.train, recipe, first + self.ranks.rank, self.device)
        torch.default_generator.manual_seed(episode.seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(episode.seed)
        features = self.network(episode.images.flatten(0, 1)).flatten(1)
        embeddings = features.unflatten(0, episode.images.shape[:2])
        loss = episode_loss(embeddings, episode.shots, rotate_roles=recipe.rotate_roles)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.param_groups[0]["lr"] = recipe.rate_at(first)
        self.optimizer.step()
        if not math.isfinite(value := loss.item()):
            raise InputError(f"the loss is {value} at episode {first:,}; lower the learning rate")
        self.state.episodes += self.ranks.size
        self.state.loss_sum += value
        self.state.loss_count += 1
        return value

    def _validation_accuracy(self) -> float:
        """At the shots that it is trained for. The episodes are the same every time."""
        embeddings, episodes = embed(self.model, self.val), self.state.protocol.validation_episodes
        accuracies = [
            score_split(embeddings, self.val, shots, episodes).accuracy
            for shots in range(self.recipe.shots[0], self.recipe.shots[1] + 1)
        ]
        return float(np.mean(accuracies))

    def _score(self) -> Score:
        state = self.state
        loss = state.loss_sum / state.loss_count
        score = Score(episodes=state.episodes, loss=loss, accuracy=self._validation_accuracy())
        if all(score.accuracy > earlier.accuracy for earlier in state.history):
            self.best = snapshot(self.model)
        state.history.append(score)
        state.loss_sum, state.loss_count = 0, 0
        return score

    def _save(self) -> None:
        moments = self.optimizer.state_dict()["state"]
        Checkpoint(self.state, snapshot(self.model), self.best, moments).save(self.path)

    def run(self, progress: Progress) -> None:
        state, total, every = self.state, self.recipe.episodes, self.recipe.validate_every
        started, saved = time.monotonic() - state.seconds, time.monotonic()
        with progress.task("Training", total, done=state.episodes) as task:
            while (before := state.episodes) < total:
                task.advance(self.ranks.size, f"loss {self._step():.3f}")
                if not self.ranks.leads:
                    continue
                is_due = state.episodes >= total or state.episodes // every > before // every
                if is_due:
                    score = self._score()
                    progress.note(
                        f"Episode {score.episodes:,}: loss {score.loss:.4f}, "
                        f"validation accuracy {score.accuracy:.2%}"
                    )
                state.seconds = time.monotonic() - started
                if is_due or time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                    saved = time.monotonic()
