"""Both bounds, on labelled queries that are kept out of the radii."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext import paper
from wfsl_ext.analysis.pool import Pool
from wfsl_ext.errors import NoSpreadWarning
from wfsl_ext.ops.bound import bound
from wfsl_ext.ops.radii import Radii, measure
from wfsl_ext.report.plan import Plan


@dataclass(frozen=True)
class HeldOutBounds:
    mean: float  # Every class counts equally, as in an episode.
    paper_values: NDArray[np.float64]
    without_spread: list[int]  # Positions of the classes that made a task's bounds 0.


def _radii_of(pool: Pool, classes: list[NDArray[np.int64]]) -> Radii:
    """Measures some rows of the pool where they lie."""
    sizes = tuple(map(len, classes))
    order, starts = torch.from_numpy(np.concatenate(classes)), torch.tensor((0, *sizes)).cumsum(0)
    return measure(pool.embeddings, order, starts, sizes, tuple(range(len(sizes))))


def held_out_bounds(pool: Pool, plan: Plan, seed: int) -> HeldOutBounds:
    """Each task draws its classes, and splits each at random into queries and points."""
    random = np.random.default_rng(seed % 2**64)
    members = np.split(pool.grouping.order.numpy(), pool.grouping.starts[1:-1].numpy())
    positions = np.arange(plan.ways)
    task_means, paper_values, without_spread = [], [], set()
    for _ in range(plan.bound_tasks):
        classes = random.choice(len(members), plan.ways, replace=False)
        shuffled = [random.permutation(members[chosen]) for chosen in classes]
        asked = [rows[: plan.bound_queries(len(rows))] for rows in shuffled]
        kept = [rows[plan.bound_queries(len(rows)) :] for rows in shuffled]
        targets = np.repeat(positions, [len(rows) for rows in asked])
        embeds = pool.embeddings[torch.from_numpy(np.concatenate(asked))]
        measured = _radii_of(pool, kept)
        without_spread.update(classes[measured.winf.numpy() == 0].tolist())

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NoSpreadWarning)  # The report names the classes.
            values = bound(embeds, measured.centers, measured, shots=plan.shots, targets=targets)
        task_means.append(np.mean(np.bincount(targets, values.numpy()) / np.bincount(targets)))
        printed = paper.bound(embeds.double(), measured.centers, measured, shots=plan.shots)
        paper_values.append(printed.numpy())
    return HeldOutBounds(
        float(np.mean(task_means)), np.concatenate(paper_values), sorted(without_spread)
    )
