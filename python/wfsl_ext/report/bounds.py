"""The sound bound and the paper's formula, on labelled queries that are kept out of the radii."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wfsl_ext import paper
from wfsl_ext._core.pool import Pool
from wfsl_ext.errors import NoSpreadWarning
from wfsl_ext.ops.bound import bound
from wfsl_ext.report.plan import Plan
from wfsl_ext.report.splits import draw_splits


@dataclass(frozen=True)
class HeldOutBounds:
    mean: float  # Every class counts equally, as in an episode.
    paper_values: NDArray[np.float64]
    without_spread: list[int]  # Positions of the classes that made a task's bounds 0.


def held_out_bounds(pool: Pool, plan: Plan, seed: int) -> HeldOutBounds:
    task_means, paper_values, without_spread = [], [], set()
    for split in draw_splits(pool, plan, seed):
        embeds, measured, targets = split.embeds(pool), split.radii(pool), split.targets
        without_spread.update(split.classes[measured.winf.numpy() == 0].tolist())

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NoSpreadWarning)  # The report names the classes.
            values = bound(embeds, measured.centers, measured, shots=plan.shots, targets=targets)
        task_means.append(split.mean(values))
        printed = paper.bound(embeds.double(), measured.centers, measured, shots=plan.shots)
        paper_values.append(printed.numpy())
    return HeldOutBounds(
        float(np.mean(task_means)), np.concatenate(paper_values), sorted(without_spread)
    )
