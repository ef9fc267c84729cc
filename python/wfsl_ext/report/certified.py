"""A certificate for one classifier, from points that are kept apart from its prototypes."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import torch

from wfsl_ext.analysis.certificate import Certificate, certify_classes
from wfsl_ext.analysis.duplicates import first_copies
from wfsl_ext.analysis.evidence import EvidenceWarning
from wfsl_ext.analysis.exact import unit_of
from wfsl_ext.analysis.forecasting import some_classes
from wfsl_ext.analysis.margins import decision_margins
from wfsl_ext.analysis.pool import Pool, as_pool
from wfsl_ext.report.plan import WORK_BUDGET, Plan

_LEAST_POINTS, _MOST_POINTS = 2_000, 20_000


class Certified(NamedTuple):
    certificate: Certificate
    classes: int
    support_rows: list[int]
    notes: list[str]


def certify_split(pool: Pool, plan: Plan, seed: int) -> Certified:
    """The plan's shots of each class give its prototype, and the others are held out."""
    random = np.random.default_rng(seed % 2**64)
    classes, order, starts, _ = pool.grouping
    chosen, shots = some_classes(pool, plan.ways, seed), plan.shots
    affordable = WORK_BUDGET / 10 / (len(chosen) * pool.embeddings.shape[1])
    per_class = math.ceil(min(max(affordable, _LEAST_POINTS), _MOST_POINTS) / len(chosen))
    members = np.split(order.numpy(), starts[1:-1].numpy())
    shuffled = [random.permutation(members[position]) for position in chosen]
    support = np.concatenate([rows[:shots] for rows in shuffled])
    held_out = [rows[shots : shots + per_class] for rows in shuffled]
    targets = torch.from_numpy(np.repeat(np.arange(len(chosen)), list(map(len, held_out))))

    points = pool.embeddings[torch.from_numpy(np.concatenate([support, *held_out]))]
    protos = torch.stack([own.double().mean(0) for own in points[: len(support)].split(shots)])
    embeds = points[len(support) :]

    # A repeated row may be a copy or a true repeat. Dropping it if right, and keeping it if wrong,
    # can only lower the bound from what either reading would give.
    first = first_copies(as_pool(points, np.zeros(len(points), dtype=np.int8)))
    repeated = torch.from_numpy(first != np.arange(len(first)))[len(support) :]
    unit, kept = unit_of(pool.magnitude), ~repeated
    margins = decision_margins(embeds[repeated], protos, targets[repeated], None, unit)
    kept[repeated] = torch.from_numpy(margins == 0)
    notes = []
    if not kept.all():
        embeds, targets = embeds[kept], targets[kept]
        notes.append(
            "The certificate gives no credit for held-out rows that repeat another: it leaves out "
            f"{int((~kept).sum()):,}."
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EvidenceWarning)  # The notes say it.
        certificate = certify_classes(embeds, protos, targets, classes[chosen].tolist())
    return Certified(
        certificate, len(chosen), sorted(support.tolist()), [*notes, *certificate.notes]
    )
