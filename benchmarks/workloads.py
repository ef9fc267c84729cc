"""What is timed: the shapes, and for each op our call beside its peers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

import peers
import wfsl_ext


class Shape(NamedTuple):
    episodes: int
    ways: int
    shots: int
    queries: int
    width: int


SHAPES = {
    "single": Shape(1, 5, 5, 75, 640),
    "omniglot": Shape(1000, 20, 5, 100, 64),
    "mini": Shape(300, 5, 5, 75, 1600),
    "wide": Shape(1, 1000, 5, 4000, 384),
}
SERVICE = Shape(1, 1000, 5, 1, 384)  # One query at a time, which only `distances` is timed on.
BATCHED = ("omniglot", "mini")
GPU_EPISODES_FACTOR = 20

# The least speed-up over the best torch peer that a GPU should give this op, by shape.
TARGET_OP = "prototypes, radii and bound"
GPU_TARGETS = {**dict.fromkeys(BATCHED, 5.0), "wide": 1.0}

# The same on the CPU, by instruction set. This share of the arithmetic peak will do instead.
CPU_TARGETS = {
    "avx2": dict(zip(SHAPES, (2.5, 3.0, 3.0, 1.3), strict=True)),
    "avx512": dict(zip(SHAPES, (3.0, 4.3, 4.3, 1.8), strict=True)),
}
ENOUGH_OF_THE_PEAK = 0.6
DISTANCES_TARGETS = dict(zip(SHAPES, (2.0, 2.0, 2.0, 1.0), strict=True))

# Classes, points in each, and width.
POOLS = {"omniglot": (1692, 20, 64), "mini": (20, 600, 640)}
POOL_EPISODES, POOL_QUERIES = 10_000, 15


class Data(NamedTuple):
    embeds: Tensor
    support: Tensor
    protos: Tensor
    radii: wfsl_ext.Radii
    shots: int


@functools.lru_cache(maxsize=1)
def data_for(name: str, device: torch.device) -> Data:
    """Gaussian classes, far enough apart that the bounds are not all 0."""
    episodes, ways, shots, queries, width = SERVICE if name == "service" else SHAPES[name]
    if device.type == "cuda" and name in BATCHED:
        episodes *= GPU_EPISODES_FACTOR
    torch.manual_seed(0)
    means = torch.randn(episodes, ways, width, device=device)
    support = means[:, :, None] + torch.randn(episodes, ways, shots, width, device=device)
    embeds = torch.randn(episodes, queries, width, device=device)
    embeds += means[:, torch.arange(queries, device=device) % ways]
    return Data(embeds, support, support.mean(-2), wfsl_ext.radii(support), shots)


def pool_for(name: str, device: torch.device) -> tuple[Tensor, Tensor, dict[str, int]]:
    """Embeddings sorted by class, their labels, and the settings of `evaluate`."""
    classes, size, width = POOLS[name]
    torch.manual_seed(0)
    labels = torch.arange(classes).repeat_interleave(size)
    means = torch.randn(classes, width) * 2 / width**0.25
    pool = (means[labels] + 2 * torch.randn(len(labels), width)).to(device)
    task = {"ways": SHAPES[name].ways, "shots": SHAPES[name].shots}
    return pool, labels, {**task, "queries": POOL_QUERIES, "episodes": POOL_EPISODES}


@dataclass
class Workload:
    """Each function takes what `arguments` picks from the data."""

    arguments: Callable[[Data], tuple[Any, ...]]
    ours: Callable[[Data], Any]
    eager: Callable[..., Any]
    others: dict[str, Callable[..., Any]] = field(default_factory=dict)  # More eager forms.
    to_compile: Callable[..., Any] | None = None  # Where another form fuses better than `eager`.
    around: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda function: function


def _radii_fields(support: Tensor) -> tuple[Tensor, ...]:
    measured = wfsl_ext.radii(support)
    return measured.centers, measured.w1, measured.w2, measured.winf


def _support_to_bound(data: Data) -> tuple[Tensor, ...]:
    protos, measured = wfsl_ext.prototypes(data.support), wfsl_ext.radii(data.support)
    return wfsl_ext.bound(data.embeds, protos, measured), measured.w1, measured.w2, measured.winf


def _with_backward(distances: Callable[..., Tensor]) -> Callable[..., Any]:
    def both(embeds: Tensor, protos: Tensor) -> tuple[Tensor, ...]:
        leaves = embeds.detach().requires_grad_(), protos.detach().requires_grad_()
        values = distances(*leaves)
        return torch.autograd.grad(values, leaves, values.detach())

    return both


def _pair(data: Data) -> tuple[Tensor, Tensor]:
    return data.embeds, data.protos


def _distances(metric: str, eager: Callable[..., Tensor], **more: Any) -> Workload:
    return Workload(_pair, lambda data: wfsl_ext.distances(*_pair(data), metric), eager, **more)


def _paper(centered: bool) -> Workload:
    return Workload(
        lambda data: (*_pair(data), data.radii.w1, data.shots, centered),
        lambda data: wfsl_ext.paper.bound(*_pair(data), data.radii, centered=centered),
        peers.paper_bound,
    )


WORKLOADS = {
    "prototypes": Workload(
        lambda data: (data.support,),
        lambda data: wfsl_ext.prototypes(data.support),
        peers.prototypes,
    ),
    "distances": _distances(
        "sqeuclidean", peers.sqeuclidean, others={"cdist": peers.sqeuclidean_by_cdist}
    ),
    "distances euclidean": _distances("euclidean", peers.euclidean, others={"cdist": torch.cdist}),
    "distances manhattan": _distances(
        "manhattan", peers.manhattan, to_compile=peers.manhattan_to_fuse
    ),
    "distances cosine": _distances("cosine", peers.cosine),
    "distances and backward": Workload(
        _pair,
        lambda data: _with_backward(wfsl_ext.distances)(*_pair(data)),
        peers.sqeuclidean,
        around=_with_backward,
    ),
    "log_probabilities": Workload(
        _pair, lambda data: wfsl_ext.log_probabilities(*_pair(data)), peers.log_probabilities
    ),
    "radii": Workload(
        lambda data: (data.support,), lambda data: _radii_fields(data.support), peers.radii
    ),
    "bound": Workload(
        lambda data: (*_pair(data), data.support),
        lambda data: wfsl_ext.bound(*_pair(data), data.radii),
        peers.bound,
    ),
    "prototypes, radii and bound": Workload(
        lambda data: (data.embeds, data.support), _support_to_bound, peers.support_to_bound
    ),
    "bound, tensor radii": Workload(
        lambda data: (*_pair(data), data.radii.w2, data.shots),
        lambda data: wfsl_ext.bound(*_pair(data), data.radii.w2, shots=data.shots),
        peers.ball_bound,
    ),
    "paper.bound": _paper(centered=False),
    "paper.bound, centered": _paper(centered=True),
}

# The ops that meet every shape, and the least floating-point operations of one episode of each.
# Compiling a peer takes seconds, so on the CPU the others run only under --full.
MAIN_OPS: dict[str, Callable[[Shape], int]] = {
    "distances": lambda s: 2 * s.queries * s.ways * s.width,
    "radii": lambda s: 5 * s.ways * s.shots * s.width,
    "prototypes, radii and bound": lambda s: 2 * s.queries * s.ways * (s.shots + 1) * s.width,
    "paper.bound, centered": lambda s: 2 * s.queries * s.ways * s.width,
}


def op_call(op: str, shape: str, device: torch.device) -> Callable[[], Any]:
    return functools.partial(WORKLOADS[op].ours, data_for(shape, device))


def evaluate_call(shape: str, device: torch.device) -> Callable[[], Any]:
    pool, labels, task = pool_for(shape, device)
    return functools.partial(wfsl_ext.evaluate, pool, labels, **task)


def bound_call(queries: int, points: int, device: torch.device) -> Callable[[], Any]:
    radii = wfsl_ext.radii(torch.randn(10, points // 10, 64, device=device))
    embeds = torch.randn(queries, 64, device=device)
    return functools.partial(wfsl_ext.bound, embeds, radii.centers, radii)


def stability_call(queries: int, draws: int, device: torch.device) -> Callable[[], Any]:
    radii = wfsl_ext.radii(torch.randn(10, 30, 64, device=device))
    embeds = torch.randn(queries, 64, device=device)
    return functools.partial(wfsl_ext.stability, embeds, radii.centers, radii, shots=5, draws=draws)


def classifier_task(classes: int, shots: int, queries: int, width: int = 384) -> tuple[Any, Tensor]:
    """A fitted classifier and its queries. The classes overlap about as Banking77's do."""
    torch.manual_seed(0)
    means, labels = 0.3 * torch.randn(classes, width), torch.arange(classes * shots) % classes
    classifier = wfsl_ext.PrototypeClassifier(reject=0.05)
    classifier.fit(torch.randn(len(labels), width).add_(means[labels]), labels)
    return classifier, torch.randn(queries, width).add_(means[torch.arange(queries) % classes])


def classifier_call(method: str, queries: int) -> Callable[[], Any]:
    classifier, embeds = classifier_task(20, 5, queries, width=128)
    return functools.partial(getattr(classifier, method), embeds)
