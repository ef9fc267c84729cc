"""A certificate for the classifier made from every row of a file, from rows held out of it."""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.pool import Pool, as_pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.tail_bounds import clopper_pearson
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.errors import EvidenceWarning, InputError
from wfsl_ext.guarantees.certificate import certify_classes
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import find_repeats
from wfsl_ext.guarantees.copies.texts import Digests
from wfsl_ext.guarantees.shift import decision_margins
from wfsl_ext.report.certified import Certified, HeldOutClass

_TAIL = 0.025


def as_held_out(held_out: tuple[TensorLike, Any], source: str | None, pool: Pool) -> Pool:
    """Checks the rows against the file's, before any time is spent on the report."""
    name = "the held-out rows" + (f" of {source}" if source else "")
    if not isinstance(held_out, (tuple, list)) or len(held_out) != 2:
        raise InputError(f"{name} must be given as a pair, (embeddings, labels)")
    try:
        rows = as_pool(*held_out)
    except InputError as error:
        raise InputError(f"in {name}, {error}") from None
    width, expected = rows.embeddings.shape[1], pool.embeddings.shape[1]
    if width != expected:
        raise InputError(
            f"{name} have width {width:,}, but the classifier's rows have width {expected:,}; "
            "embed both with the same model"
        )
    return rows


def _class_means(pool: Pool) -> Tensor:
    """In float64, as the classifier has them, but without its copies of the whole file."""
    unit, width = unit_of(pool.magnitude), pool.embeddings.shape[1]
    sums = torch.zeros(len(pool.grouping.sizes), width, dtype=torch.float64)
    positions = torch.from_numpy(pool.positions())
    for block in row_blocks(len(positions), width):
        sums.index_add_(0, positions[block], in_units(pool.embeddings[block], unit))
    return sums / torch.tensor(pool.grouping.sizes)[:, None] * unit


def _notes(new_labels: list[Any], strangers: Mask, seen: Mask, repeated: Mask) -> list[str]:
    def some(rows: Mask) -> str:
        return f"{rows.sum():,} of {len(rows):,}, starting with row {rows.argmax()}"

    notes = []
    if new_labels:
        notes.append(
            f"Held-out rows whose label the classifier lacks count as wrong ({some(strangers)}): "
            f"{name_some(new_labels)}."
        )
    for rows, originals in (seen, "one of the classifier's own"), (repeated, "an earlier one"):
        if rows.any():
            notes.append(
                f"Held-out rows that repeat {originals} earn no credit ({some(rows)}): the "
                "certificate leaves out any that are right, and counts any that are wrong."
            )
    return notes


def _per_class(
    labels: list[Any], positions: NDArray[np.intp], right: Mask
) -> tuple[HeldOutClass, ...]:
    counts = np.bincount(positions, minlength=len(labels)).tolist()
    hits = np.bincount(positions[right], minlength=len(labels)).tolist()
    return tuple(
        HeldOutClass(
            label, n, k / n, (clopper_pearson(k, n, _TAIL), 1 - clopper_pearson(n - k, n, _TAIL))
        )
        for label, n, k in zip(labels, counts, hits, strict=True)
        if n
    )


def certify_whole_file(pool: Pool, held_out: Pool, digests: Digests | None = None) -> Certified:
    """The figure of `PrototypeClassifier().fit(pool).certify(held_out)`.

    `digests` are those of the file's texts, and then of the held-out ones.
    """
    labels, given = pool.grouping.classes.tolist(), held_out.grouping.classes.tolist()
    position_of = {label: position for position, label in enumerate(labels)}
    by_label = np.array([position_of.get(label, len(labels)) for label in given])
    positions = by_label[held_out.positions()]
    strangers = positions == len(labels)
    embeds, targets, protos = held_out.embeddings, torch.from_numpy(positions), _class_means(pool)
    seen, repeated = find_repeats(pool.embeddings, pool.positions(), embeds, targets, digests)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EvidenceWarning)  # The notes say it.
        certificate = certify_classes(
            embeds, protos, targets, labels, doubtful=seen | repeated, strangers=True
        )
    new_labels = [label for label in given if label not in position_of]
    notes = [*_notes(new_labels, strangers, seen, repeated), *certificate.notes]
    rows = list(range(len(pool.embeddings)))
    copies, unknown, repeats = (int(mask.sum()) for mask in (seen, strangers, repeated))
    unit = unit_of(max(pool.magnitude, held_out.magnitude))
    right = decision_margins(embeds, protos, targets.clamp(max=len(labels) - 1), None, unit) > 0
    kept = ~strangers & ~((seen | repeated) & right)
    per_class = _per_class(labels, positions[kept], right[kept])
    return Certified(certificate, len(labels), rows, notes, copies, unknown, repeats, per_class)
