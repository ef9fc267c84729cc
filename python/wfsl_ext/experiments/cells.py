"""Measures a network's embeddings: one cell of the grid, or the sweep over components."""

from torch import Tensor

from wfsl_ext.analysis.evaluation import Evaluation, evaluate
from wfsl_ext.analysis.evaluation.intervals import family_interval
from wfsl_ext.data.images import ImageSplit
from wfsl_ext.experiments.bounds import measure_bounds
from wfsl_ext.experiments.config import Config
from wfsl_ext.experiments.results import Cell, Model, Spectrum, SweepPoint
from wfsl_ext.protonet.projection import Projection

_USUAL_QUERIES = 15
_SWEEP_SHOTS = (1, 5)


def _ways(split: ImageSplit) -> int:
    return min(split.kind.test_ways, len(split.classes))


def queries_left(split: ImageSplit, shots: int) -> int:
    return max(0, min(_USUAL_QUERIES, split.smallest_class[1] - shots))


def _evaluate(embeddings: Tensor, split: ImageSplit, shots: int, config: Config) -> Evaluation:
    """Every model meets the same episodes, so differences between models are paired."""
    return evaluate(
        embeddings,
        split.targets,
        ways=_ways(split),
        shots=shots,
        queries=queries_left(split, shots),
        episodes=config.episodes,
        seed=config.seed,
    )


def measure_cell(
    embeddings: Tensor, split: ImageSplit, model: Model, shots: int, config: Config
) -> Cell:
    result = _evaluate(embeddings, split, shots, config)
    ways, queries = _ways(split), queries_left(split, shots)
    # The four turns of a character are not four independent classes.
    families = len(split.stored.classes)
    by_family = result.episode_accuracy, result._drawn % families, families, ways * queries
    return Cell(
        model=model,
        test_shots=shots,
        ways=ways,
        queries=queries,
        episodes=config.episodes,
        width=embeddings.shape[1],
        accuracy=result.accuracy,
        episode_interval=result.episode_interval,
        class_interval=result.class_interval and family_interval(*by_family),
        bounds=measure_bounds(
            embeddings, split.members, ways, shots, config.bound_tasks, config.seed
        ),
    )


def measure_spectrum(
    projection: Projection, embeddings: Tensor, validation: ImageSplit, config: Config
) -> Spectrum:
    width = embeddings.shape[1]
    sweep = [
        SweepPoint(
            components=count,
            shots=shots,
            accuracy=_evaluate(projection(embeddings, count), validation, shots, config).accuracy,
        )
        for count in sorted({min(count, width) for count in (*config.sweep, width)})
        for shots in _SWEEP_SHOTS
        if queries_left(validation, shots)
    ]
    return Spectrum(
        eigenvalues=[float(f"{value:.6g}") for value in projection.eigenvalues.tolist()],
        intrinsic_dimension=projection.intrinsic_dimension(),
        components_for_90_percent=projection.components_for(0.9),
        sweep=sweep,
    )
