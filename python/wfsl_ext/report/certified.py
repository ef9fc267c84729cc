"""A certificate for one classifier, from points that are kept apart from its prototypes."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext._core.pool import Pool
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.analysis.forecasting import some_classes
from wfsl_ext.errors import EvidenceWarning
from wfsl_ext.guarantees.certificate import Certificate, certify_classes
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.report.plan import WORK_BUDGET, Plan
from wfsl_ext.report.quotas import most_in_proportion, proportional_counts
from wfsl_ext.report.splits import rows_by_class

_LEAST_POINTS, _MOST_POINTS = 2_000, 20_000
# Keeping the file's proportions earns a note when it leaves less than this share of the rows.
_NOTEWORTHY_SHARE = 0.75
# A class mix is named once it has moved this share of the rows to other classes.
_NOTEWORTHY_CHANGE = 0.002


@dataclass(frozen=True)
class HeldOutClass:
    label: Any
    samples: int  # Its held-out rows that the certificate counted.
    accuracy: float
    interval: Interval


class Certified(NamedTuple):
    certificate: Certificate
    classes: int
    support_rows: list[int]
    notes: list[str]
    seen_rows: int = 0
    unknown_rows: int = 0
    repeated_rows: int = 0
    per_class: tuple[HeldOutClass, ...] = ()


def _subset_note(sizes: NDArray[np.int64], pool: Pool) -> str:
    return (
        f"The certificate is for a random {len(sizes):,} of the {len(pool.grouping.sizes):,} "
        f"classes, which hold {sizes.sum() / len(pool.embeddings):.1%} of the file's rows. The "
        "class mix that it certifies is theirs alone, in their proportions in the file."
    )


def _small_class_note(held: int, spare: int, label: Any, left: int) -> str:
    return (
        f"The certificate holds out only {held:,} of {spare:,} rows, to keep the file's class mix: "
        f"class {label!r} has only {left:,} left after its shots. More rows of the smallest "
        "classes, or fewer shots, would let it use more."
    )


def _repeats_note(
    left_out: int, distinct: NDArray[np.int64], sizes: NDArray[np.int64], labels: list[Any]
) -> str:
    """`distinct` counts each class's held-out rows that repeat nothing."""
    certified, in_file = distinct / max(1, distinct.sum()), sizes / sizes.sum()
    farthest = int(np.abs(certified - in_file).argmax())
    note = (
        "The certificate gives no credit for held-out rows that repeat another row: it counts any "
        f"that are wrong, and leaves out any that are right ({left_out:,} here)."
    )
    if not distinct.any() or np.abs(certified - in_file).sum() / 2 < _NOTEWORTHY_CHANGE:
        return note
    return (
        f"{note} If they are copies, the class mix that it certifies is that of the distinct "
        f"held-out rows, where class {labels[farthest]!r} has {certified[farthest]:.1%} in place "
        f"of {in_file[farthest]:.1%}. No other class's share changes more."
    )


def certify_split(
    pool: Pool, plan: Plan, seed: int, first: NDArray[np.int64], suggested: Mask
) -> Certified:
    """The plan's shots give the prototypes, and other rows are held out in the file's class mix.

    `first` is the first row of the whole file that each row repeats, since a sample of a large
    file seldom holds two copies of a row.
    """
    random = np.random.default_rng(seed % 2**64)
    classes, _, _, all_sizes = pool.grouping
    chosen, shots = some_classes(pool, plan.ways, seed), plan.shots
    labels, sizes = classes[chosen].tolist(), np.array(all_sizes)[chosen]
    notes = [_subset_note(sizes, pool)] if len(chosen) < len(classes) else []

    affordable = WORK_BUDGET / 10 / (len(chosen) * pool.embeddings.shape[1])
    cap = int(max(min(affordable, _MOST_POINTS), _LEAST_POINTS, len(chosen)))
    spare, held = int((sizes - shots).sum()), min(cap, most_in_proportion(sizes, shots))
    if held < _NOTEWORTHY_SHARE * min(cap, spare):
        notes.append(_small_class_note(held, spare, labels[sizes.argmin()], sizes.min() - shots))

    members = rows_by_class(pool)
    shuffled = [random.permutation(members[position]) for position in chosen]
    counts = proportional_counts(sizes, held, random)
    support = np.concatenate([rows[:shots] for rows in shuffled])
    held_out = np.concatenate([rows[shots:][:n] for rows, n in zip(shuffled, counts, strict=True)])
    by_class = pool.embeddings[torch.from_numpy(support)].split(shots)
    protos = torch.stack([own.double().mean(0) for own in by_class])
    embeds = pool.embeddings[torch.from_numpy(held_out)]
    targets = torch.from_numpy(np.arange(len(chosen)).repeat(counts))

    repeated = (first[held_out] != held_out) | np.isin(held_out, first[support])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EvidenceWarning)  # The notes say it.
        certificate = certify_classes(
            embeds, protos, targets, labels, doubtful=repeated | suggested[held_out]
        )
    if repeated.any():
        distinct = np.bincount(targets.numpy()[~repeated], minlength=len(chosen))
        notes.append(_repeats_note(held - certificate.samples, distinct, sizes, labels))
    notes += certificate.notes
    return Certified(certificate, len(chosen), sorted(support.tolist()), notes)
