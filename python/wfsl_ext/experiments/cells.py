"""Measures a network's embeddings: one cell of the grid, or the sweep over components."""

from functools import partial

from torch import Tensor

from wfsl_ext.analysis.evaluation import evaluate
from wfsl_ext.analysis.evaluation.intervals import family_interval
from wfsl_ext.data.images import ImageSplit
from wfsl_ext.experiments.bounds import measure_bounds
from wfsl_ext.experiments.config import Config
from wfsl_ext.experiments.results import Cell, Model, Spectrum, SweepPoint
from wfsl_ext.experiments.tasks import Tasks
from wfsl_ext.protonet.episodes import queries_left, score_split, scored_ways
from wfsl_ext.protonet.projection import Projection

_SWEEP_SHOTS = (1, 5)


def tasks_for(embeddings: Tensor, split: ImageSplit, config: Config) -> Tasks:
    return Tasks(embeddings, split.members, scored_ways(split), config.bound_tasks, config.seed)


def measure_cell(
    embeddings: Tensor, split: ImageSplit, model: Model, shots: int, config: Config, tasks: Tasks
) -> Cell:
    """A model's cells share the `tasks` that `tasks_for` gives, and all meet the same episodes."""
    ways, queries = scored_ways(split), queries_left(split, shots)
    episodes, seed = config.episodes, config.seed
    score = partial(evaluate, ways=ways, shots=shots, queries=queries, episodes=episodes, seed=seed)
    result = independent = score(embeddings, split.targets)
    # The four turns of a character are one draw: one family, of which the floor takes the first.
    families, unturned = len(split.stored.classes), len(split) // split.views
    has_floor = families >= ways
    if has_floor and split.views > 1:
        independent = score(embeddings[:unturned], split.targets[:unturned])
    by_family = result.episode_accuracy, result._drawn % families, families, ways * queries
    return Cell(
        model=model,
        test_shots=shots,
        ways=ways,
        queries=queries,
        episodes=episodes,
        width=embeddings.shape[1],
        accuracy=result.accuracy,
        episode_interval=result.episode_interval,
        class_interval=result.class_interval and family_interval(*by_family),
        bounds=measure_bounds(tasks, shots),
        new_class_floor=independent.new_class_floor() if has_floor else 0.0,
    )


def measure_spectrum(
    projection: Projection, embeddings: Tensor, validation: ImageSplit, config: Config
) -> Spectrum:
    width = embeddings.shape[1]
    sweep = []
    for count in sorted({min(count, width) for count in (*config.sweep, width)}):
        projected = projection(embeddings, count)
        for shots in _SWEEP_SHOTS:
            if queries_left(validation, shots):
                result = score_split(projected, validation, shots, config.episodes, config.seed)
                sweep.append(
                    SweepPoint(
                        components=count,
                        shots=shots,
                        accuracy=result.accuracy,
                        episode_interval=result.episode_interval,
                    )
                )
    return Spectrum(
        eigenvalues=[float(f"{value:.6g}") for value in projection.eigenvalues.tolist()],
        intrinsic_dimension=projection.intrinsic_dimension(),
        components_for_90_percent=projection.components_for(0.9),
        sweep=sweep,
    )
