"""How long the unfinished networks of a grid should take, from a timed sample of each part."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from wfsl_ext.data.images import ImageSplit
from wfsl_ext.data.images.catalog import SPLITS
from wfsl_ext.experiments.bounds import measure_bounds
from wfsl_ext.experiments.cells import measure_cell, measure_spectrum, tasks_for
from wfsl_ext.experiments.config import Config
from wfsl_ext.experiments.job import Job
from wfsl_ext.experiments.results import CellKey
from wfsl_ext.progress import Progress
from wfsl_ext.protonet.backbones import build_backbone
from wfsl_ext.protonet.estimate import embedding_seconds, estimate_training, made_up_embeddings
from wfsl_ext.protonet.projection import fit_projection

T = TypeVar("T")

_TIMED_TASKS = 8


class NetworkEstimate(NamedTuple):
    name: str
    episodes: int  # These two are what is left.
    cells: int
    training_seconds: float
    measuring_seconds: float


def _timed(work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def _cell_seconds(embeddings: Tensor, test: ImageSplit, config: Config, shots: list[int]) -> float:
    """The accuracy is timed whole, and the bounds on a few of their tasks."""
    few = config.model_copy(update={"bound_tasks": min(_TIMED_TASKS, config.bound_tasks)})
    times = config.bound_tasks / few.bound_tasks
    tasks, preparing = _timed(tasks_for, embeddings, test, few)
    seconds = times * preparing
    for count in shots:
        seconds += _timed(measure_cell, embeddings, test, "protonet", count, few, tasks)[1]
        seconds += (times - 1) * _timed(measure_bounds, tasks, count)[1]
    return seconds


def _measuring_seconds(job: Job, cells: list[CellKey], device: torch.device) -> float:
    data, config = job.data, job.config
    model = build_backbone(job.training.backbone, data.channels, data.size).to(device)
    test, has_pca = data.split("test"), any(key.pca for key in cells)
    embedded = SPLITS if has_pca else ["test"]
    seconds = sum(embedding_seconds(model, data.split(name), device) for name in embedded)
    pools = {False: made_up_embeddings(model, test)}
    if has_pca:
        val = data.split("val")
        held_out = made_up_embeddings(model, val)
        projection, fitting = _timed(fit_projection, held_out)
        seconds += fitting * len(data.split("train")) / len(val)
        seconds += _timed(measure_spectrum, projection, held_out, val, config)[1]
        pools[True] = projection(pools[False], config.components)
    for pca, embeddings in pools.items():
        if shots := [key.test_shots for key in cells if key.pca == pca]:
            seconds += _cell_seconds(embeddings, test, config, shots)
    return seconds


def estimate_jobs(
    jobs: list[Job], device: torch.device, compile: bool, progress: Progress
) -> Iterator[NetworkEstimate]:
    """Writes nothing. Networks with the same cells to measure share one timing of them."""
    measuring: dict[tuple[object, ...], float] = {}
    for job in jobs:
        task = job.data, job.training.backbone, job.run_folder, job.recipe, device, progress
        training = job.anew_if_allowed(partial(estimate_training, *task, compile=compile))
        cells = job.cells_left()
        key = job.training.dataset, job.training.backbone, *cells
        if key not in measuring:
            measuring[key] = _measuring_seconds(job, cells, device)
        name = job.training.name
        yield NetworkEstimate(name, training.episodes, len(cells), training.seconds, measuring[key])
