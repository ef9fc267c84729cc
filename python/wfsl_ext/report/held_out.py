"""A certificate for the classifier made from every row of a file, from rows held out of it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.pool import Pool, as_pool
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.analysis.diagnostics.held_out import held_out_classes
from wfsl_ext.analysis.nearest_mean import nearest_is_right
from wfsl_ext.errors import InputError
from wfsl_ext.guarantees.certificate import Certificate, certify_flags
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import Compared, find_repeats
from wfsl_ext.guarantees.copies.texts import Digests
from wfsl_ext.report.figures import HeldOut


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


def certify_whole_file(
    pool: Pool, held_out: Pool, source: str | None = None, digests: Digests | None = None
) -> tuple[Certificate, HeldOut, list[str]]:
    """The certificate, the report's figures on it, and its notes.

    `digests` are those of the file's texts, and then of the held-out ones.
    """
    labels, given = pool.grouping.classes.tolist(), held_out.grouping.classes.tolist()
    position_of = {label: position for position, label in enumerate(labels)}
    by_label = np.array([position_of.get(label, len(labels)) for label in given])
    positions = by_label[held_out.positions()]
    strangers = positions == len(labels)
    rows = held_out.embeddings
    right = nearest_is_right(rows, _class_means(pool), positions)
    own, others = (None, None) if digests is None else np.split(digests, [len(pool.embeddings)])
    shots = Compared(pool.embeddings, pool.positions(), own)
    repeats = find_repeats(shots, Compared(rows, positions, others), "X")
    seen, repeated = repeats.of_a_shot, repeats.of_an_earlier_row
    certificate = certify_flags(right, positions, labels, repeats._replace(notes=[]))
    counted = ~strangers & ~((seen | repeated) & right)
    figures = HeldOut(
        lower=certificate.lower,
        observed=certificate.observed,
        samples=certificate.samples,
        confidence=certificate.confidence,
        classes=len(labels),
        support_rows=list(range(len(pool.embeddings))),
        held_out_source=source,
        rows_given=len(positions),
        seen_rows=int(seen.sum()),
        unknown_rows=int(strangers.sum()),
        repeated_rows=int(repeated.sum()),
        classes_missing=len(certificate.missing_classes),
        per_class=held_out_classes(labels, positions[counted], right[counted]),
    )
    new_labels = [label for label in given if label not in position_of]
    notes = [*_notes(new_labels, strangers, seen, repeated), *certificate.notes]
    return certificate, figures, notes
