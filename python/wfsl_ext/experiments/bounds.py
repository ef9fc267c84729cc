"""Every bound of a cell, and the accuracy that they bound, on the same held-out queries."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wfsl_ext import paper
from wfsl_ext.analysis.baselines import pairwise_bound, vc_gap
from wfsl_ext.errors import NoSpreadWarning
from wfsl_ext.experiments.results import Bounds, Formula
from wfsl_ext.ops.bound import bound
from wfsl_ext.ops.distances import distances
from wfsl_ext.ops.log_probabilities import log_probabilities
from wfsl_ext.ops.prototypes import prototypes
from wfsl_ext.ops.radii import radii

MOST_HELD_OUT, MOST_POINTS, REDRAWS = 15, 200, 20
PAPER_RADIUS, PAPER_CLASSES, PAPER_DIM = 0.001, 85, 60


class _TaskMeasures(NamedTuple):
    bound: Tensor
    pairwise: Tensor
    accuracies: Tensor  # [REDRAWS]
    eq2: Tensor  # [queries] The chance of the right class, with the first redraw's prototypes.
    eq26_measured: Tensor  # [queries]
    eq26_paper: Tensor  # [queries]


def _measure(
    queries: Tensor, points: Tensor, shots: int, random: np.random.Generator
) -> _TaskMeasures:
    ways, size, width = points.shape
    embeds, measured = queries.flatten(0, 1), radii(points)
    targets = torch.arange(ways).repeat_interleave(queries.shape[1])
    is_own = targets[:, None] == torch.arange(ways)

    drawn = torch.from_numpy(random.integers(size, size=(REDRAWS, ways, shots)))
    protos = prototypes(points[torch.arange(ways)[:, None], drawn])
    squares = distances(embeds, protos)
    wins = squares[:, is_own] < squares.masked_fill(is_own, math.inf).amin(-1)  # A tie loses.

    # Eq. 26 does not depend on where the prototypes lie, so 85 classes need only their radii.
    made_up = embeds.new_zeros(PAPER_CLASSES, width), random.random(PAPER_CLASSES)
    return _TaskMeasures(
        bound(embeds, measured.centers, measured, shots=shots, targets=targets).mean(),
        pairwise_bound(queries, points, shots),
        wins.double().mean(-1),
        log_probabilities(embeds, protos[0])[is_own].exp(),
        paper.bound(embeds, measured.centers, measured, shots=shots),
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


def measure_bounds(
    embeddings: Tensor, members: list[np.ndarray], ways: int, shots: int, tasks: int, seed: int
) -> Bounds:
    """Each task draws its classes, and divides each at random into queries and class points."""
    smallest = min(map(len, members))
    held_out = max(1, min(MOST_HELD_OUT, smallest // 4))
    points = min(MOST_POINTS, smallest - held_out)
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NoSpreadWarning)  # Its bound of 0 is true, and is counted.
        for task in range(tasks):
            random = np.random.default_rng([seed, task])
            classes = random.choice(len(members), ways, replace=False)
            rows = [random.choice(members[c], held_out + points, replace=False) for c in classes]
            drawn = embeddings[torch.from_numpy(np.stack(rows))].cpu().double()
            found.append(_measure(drawn[:, :held_out], drawn[:, held_out:], shots, random))
    every = _TaskMeasures(*map(torch.stack, zip(*found, strict=True)))
    # The boundary between two prototypes is a hyperplane.
    vc_dimension = embeddings.shape[1] + 1
    return Bounds(
        bound=every.bound.mean().item(),
        pairwise=every.pairwise.mean().item(),
        redrawn_accuracy=every.accuracies.mean().item(),
        # The bounds hold task by task, so only the redraws are noise.
        standard_error=math.sqrt(every.accuracies.var(1).mean() / every.accuracies.numel()),
        vc_dimension=vc_dimension,
        vc_gap=vc_gap(shots, vc_dimension),
        eq26_measured=summarise_formula(every.eq26_measured, every.eq2),
        eq26_paper=summarise_formula(every.eq26_paper, every.eq2),
        tasks=tasks,
        held_out=held_out,
        points=points,
    )
