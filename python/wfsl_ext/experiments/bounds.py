"""Every bound of a cell, and the accuracy that they bound, on the same held-out queries."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wfsl_ext import paper
from wfsl_ext.analysis.baselines import TaskMoments, vc_gap
from wfsl_ext.experiments.results import Bounds, Formula
from wfsl_ext.experiments.tasks import Batch, Tasks
from wfsl_ext.ops.bound import bound
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.log_probabilities import log_probabilities
from wfsl_ext.ops.prototypes import prototypes
from wfsl_ext.ops.radii import radii
from wfsl_ext.ops.stability import stability

REDRAWS = 20
# Of the tight bound. A quarter of its default, which doubles its distance from the truth.
TIGHT_DRAWS = 4096
PAPER_RADIUS, PAPER_CLASSES, PAPER_DIM = 0.001, 85, 60


class _TaskMeasures(NamedTuple):
    """Each has the tasks first."""

    bound: Tensor  # These two leave out the tasks in which a class has no spread.
    tight: Tensor
    is_exact: Tensor  # Whether the tight bound counted every redraw.
    accuracies: Tensor  # [REDRAWS]
    eq2: Tensor  # [queries] The chance of the right class, with the first redraw's prototypes.
    eq26_measured: Tensor  # [queries]
    eq26_paper: Tensor  # [queries]


def _measure(tasks: Tasks, batch: Batch, shots: int) -> _TaskMeasures:
    count, ways, size = batch.points.shape
    targets = torch.arange(ways).repeat_interleave(tasks.held_out)
    is_own = targets[:, None] == torch.arange(ways)

    # A task in which a class has no spread counts as 0, so it adds nothing to either sum.
    has_spread = (batch.moments.spread > 0).all(-1)
    # Both bounds allow for their own rounding, so they can work in the embeddings' type.
    queries = tasks.at(batch.queries).flatten(1, 2)
    measured = radii(tasks.at(batch.points[has_spread]))
    task = queries[has_spread], measured.centers, measured
    sound = bound(*task, shots=shots, targets=targets)
    tight = stability(*task, shots=shots, targets=targets, draws=TIGHT_DRAWS)

    generators, embeds = batch.generators(), queries.double()
    picks = np.stack([random.integers(size, size=(REDRAWS, ways, shots)) for random in generators])
    drawn = batch.points[:, None].take_along_dim(torch.from_numpy(picks), -1)
    protos = prototypes(tasks.at(drawn).double())
    squares = distances(embeds[:, None], protos)
    wins = squares[..., is_own] < squares.masked_fill(is_own, math.inf).amin(-1)  # A tie loses.

    # Eq. 26 does not depend on where the prototypes lie, so 85 classes need only their radii.
    made_up = (
        embeds.new_zeros(PAPER_CLASSES, embeds.shape[-1]),
        np.stack([random.random(PAPER_CLASSES) for random in generators]),
    )
    return _TaskMeasures(
        sound.double().mean(-1),
        tight.lower.double().mean(-1),
        torch.full((count,), tight.exact),
        wins.double().mean(-1),
        log_probabilities(embeds, protos[:, 0])[:, is_own].exp(),
        paper.bound(embeds, batch.centers, batch.w1, shots=shots),
        paper.bound(embeds, *made_up, shots=shots, support_radius=PAPER_RADIUS, dim=PAPER_DIM),
    )


def summarise_formula(values: Tensor, eq2: Tensor) -> Formula:
    probability, at_least = (values >= 0) & (values <= 1), values >= eq2
    median = values.abs().log10().nanmedian().item()
    return Formula(
        probability=probability.double().mean().item(),
        at_least_eq2=at_least.double().mean().item(),
        both=(probability & at_least).double().mean().item(),
        median_log10=median if math.isfinite(median) else None,
    )


def measure_bounds(tasks: Tasks, shots: int) -> Bounds:
    found = [_measure(tasks, batch, shots) for batch in tasks.batches]
    every = _TaskMeasures(*map(torch.cat, zip(*found, strict=True)))
    parts = (batch.moments for batch in tasks.batches)
    moments = TaskMoments(*map(torch.cat, zip(*parts, strict=True)))
    cdnv = moments.directional_cdnv(shots)
    # The boundary between two prototypes is a hyperplane.
    vc_dimension = tasks.embeddings.shape[1] + 1
    return Bounds(
        bound=every.bound.sum().item() / tasks.count,
        pairwise=moments.pairwise(shots).mean().item(),
        redrawn_accuracy=every.accuracies.mean().item(),
        # The bounds hold task by task, so only the redraws are noise.
        standard_error=math.sqrt(every.accuracies.var(1).mean() / every.accuracies.numel()),
        vc_dimension=vc_dimension,
        vc_gap=vc_gap(shots, vc_dimension),
        eq26_measured=summarise_formula(every.eq26_measured, every.eq2),
        eq26_paper=summarise_formula(every.eq26_paper, every.eq2),
        tasks=tasks.count,
        held_out=tasks.held_out,
        points=tasks.points,
        tight_bound=every.tight.sum().item() / tasks.count,
        tight_draws=None if every.is_exact.all() else TIGHT_DRAWS,
        directional_cdnv=None if cdnv is None else cdnv.mean().item(),
    )
