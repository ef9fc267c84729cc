"""One update of the weights: run op by op, or replayed as a CUDA graph."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from wfsl_ext.protonet.episodes import Episode
from wfsl_ext.protonet.loss import episode_loss
from wfsl_ext.protonet.recipe import Recipe

# cuDNN, Adam and torch.compile set themselves up in these, which a capture would not allow.
_STEPS_BEFORE_CAPTURE = 2


class Updates:
    """Adam on the episodes' loss. `moments` is its state, by the parameter's position."""

    def __init__(
        self, network: nn.Module, recipe: Recipe, moments: dict[int, Any], **adam: Any
    ) -> None:
        self.network, self.recipe = network, recipe
        self.optimizer = torch.optim.Adam(network.parameters(), **adam)
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict({"state": moments, "param_groups": groups})
        for parameter, state in self.optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):  # Adam is fast only in the weights' own order.
                state[name] = torch.empty_like(parameter).copy_(state[name])

    def _update(self, images: Tensor, shots: int) -> Tensor:
        recipe = self.recipe
        halved = recipe.precision == "bfloat16"
        with torch.autocast(images.device.type, torch.bfloat16, halved, cache_enabled=False):
            features = self.network(images.flatten(0, 1)).flatten(1)
        embeddings = (features.float() if halved else features).unflatten(0, images.shape[:2])
        loss = episode_loss(
            embeddings, shots, rotate_roles=recipe.rotate_roles, sharpness=recipe.sharpness
        )
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def step(self, episode: Episode, rate: float) -> Tensor:
        """Gives the loss, without waiting for a GPU."""
        device = episode.images.device
        torch.default_generator.manual_seed(episode.seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(episode.seed)
        self.optimizer.param_groups[0]["lr"] = rate
        return self._update(episode.images, episode.shots)


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    images: Tensor
    loss: Tensor


class ReplayedUpdates(Updates):
    """For a network on one GPU that draws no random numbers and always runs the same ops."""

    def __init__(self, network: nn.Module, recipe: Recipe, moments: dict[int, Any]) -> None:
        self._device = next(network.parameters()).device
        rate = torch.zeros((), device=self._device)
        super().__init__(network, recipe, moments, lr=rate, fused=True, capturable=True)
        self._stream = torch.cuda.Stream(self._device)
        self._forget_graphs(torch.Size())

    def _forget_graphs(self, shape: torch.Size) -> None:
        """Pictures only grow, so the memory of an earlier shape's graphs can be given back."""
        torch.cuda.synchronize(self._device)
        self.optimizer.zero_grad()
        self._shape, self._memory = shape, torch.cuda.graph_pool_handle()
        self._captured: dict[int, _Captured] = {}  # These two are by the count of shots.
        self._times_met: Counter[int] = Counter()

    def _warm_up(self, episode: Episode) -> Tensor:
        """A real update, on the stream that will be captured."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable")
            loss = self._update(episode.images, episode.shots)
        self._stream.synchronize()
        return loss

    def _capture(self, episode: Episode) -> _Captured:
        graph, images = torch.cuda.CUDAGraph(), torch.empty_like(episode.images)
        # Other threads, such as NCCL's watchdog, may go on calling CUDA meanwhile.
        with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
            return _Captured(graph, images, self._update(images, episode.shots))

    def step(self, episode: Episode, rate: float) -> Tensor:
        if episode.images.shape != self._shape:
            self._forget_graphs(episode.images.shape)
        shots = episode.shots
        self._times_met[shots] += 1
        with torch.cuda.device(self._device):
            self.optimizer.param_groups[0]["lr"].fill_(rate)
            if self._times_met[shots] <= _STEPS_BEFORE_CAPTURE:
                return self._warm_up(episode)
            if shots not in self._captured:
                self._captured[shots] = self._capture(episode)
            graph, images, loss = self._captured[shots]
            images.copy_(episode.images)
            graph.replay()
            return loss.clone()
