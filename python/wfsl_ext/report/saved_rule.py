"""Measures the classifier that `wfsl fit` would save, on folds and on held-out rows."""

import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.arguments import as_floats
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.pool import Pool, as_pool
from wfsl_ext._core.spelling import argument, data_named
from wfsl_ext.analysis.cross_validation import (
    MOST_FITTED,
    Fold,
    Positions,
    difference_interval,
    make_folds,
    repeats_in_any,
)
from wfsl_ext.analysis.diagnostics.classes import most_confused
from wfsl_ext.analysis.diagnostics.held_out import tested_classes
from wfsl_ext.classifiers.few_shot import FewShotClassifier
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.errors import EvidenceWarning
from wfsl_ext.guarantees.certificate import Certificate
from wfsl_ext.guarantees.copies import first_repeats
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import Compared, find_repeats
from wfsl_ext.guarantees.estimate import Estimate, cross_validated
from wfsl_ext.report.figures import CrossValidated, HeldOut, Paired

# Rows to test. A small difference between two embeddings takes more than a report does.
_ENOUGH_TESTED, _ENOUGH_COMPARED = 1500, 5000


@dataclass(frozen=True)
class SavedRule:
    """What `wfsl fit` would give to `FewShotClassifier`."""

    rows: Rows
    labels: NDArray[Any]
    suggested: Mask
    encoder: Encoder | None = None
    names: dict[Any, str] | None = None

    def fit(self, some: Positions | slice) -> FewShotClassifier:
        rows, labels, suggested = self.rows[some], self.labels[some], self.suggested[some]
        with warnings.catch_warnings():  # That the names mean nothing would be said for each fold.
            warnings.simplefilter("ignore", EvidenceWarning)
            classifier = FewShotClassifier(encoder=self.encoder)
            return classifier.fit(rows, labels, names=self.names, suggested=suggested)

    @cached_property
    def whole(self) -> FewShotClassifier:
        return self.fit(slice(None))

    def answers(self, folds: list[Fold]) -> NDArray[Any]:
        """The label that each tested row gets while it is left out."""
        parts = [self.fit(fitted).predict(self.rows[tested]) for fitted, tested in folds]
        return np.concatenate([self.labels[:0], *parts])

    def labels_by_class(self, pool: Pool) -> NDArray[Any]:
        """Its own label for each class of the pool, which may go by a name that a file gave."""
        return self.labels[pool.grouping.order[pool.grouping.starts[:-1]].numpy()]


def _tested(folds: list[Fold]) -> Positions:
    return np.concatenate([np.empty(0, np.int64), *(fold.tested for fold in folds)])


def _positions(labels: NDArray[Any], classes: NDArray[Any]) -> Positions:
    order = np.argsort(classes)
    return order[np.searchsorted(classes[order], labels)]


def cross_validate(rule: SavedRule, pool: Pool, first: Positions, whole: bool) -> CrossValidated:
    """A large file gets the accuracy of a sample, unless the `whole` is to be fitted anyway."""
    positions, labels = pool.positions(), pool.grouping.classes.tolist()
    folds = list(make_folds(positions, first, rule.suggested, _ENOUGH_TESTED))
    own = positions[_tested(folds)]
    given = _positions(rule.answers(folds), rule.labels_by_class(pool))
    if whole or len(first) <= MOST_FITTED or not folds:
        fitted, names = len(first), int(rule.whole.named_.sum())
        estimate = rule.whole.estimate_ or Estimate(np.nan, (0.0, 1.0))
    else:
        fitted, names = len(folds[0].fitted), None
        estimate = cross_validated(given == own, fitted / len(first), 1)
    per_class = tested_classes(labels, own, given == own)
    pairs = Counter((labels[a], labels[b]) for a, b in zip(own, given, strict=True) if a != b)
    mistakes = [(*pair, count) for pair, count in pairs.most_common(10)]
    confused = most_confused(pool, mistakes, {row.label: row.samples for row in per_class})
    return CrossValidated(estimate.accuracy, estimate.interval, fitted, names, per_class, confused)


def compare_rules(a: SavedRule, b: SavedRule) -> Paired:
    """For two embeddings of the same rows, on the same folds."""
    pools = [(as_pool(rule.rows.vectors, a.labels), rule.rows.digests) for rule in (a, b)]
    first = repeats_in_any([first_repeats(pool, digests) for pool, digests in pools])
    positions, suggested = pools[0][0].positions(), a.suggested | b.suggested
    folds = list(make_folds(positions, first, suggested, _ENOUGH_COMPARED))
    if not len(rows := _tested(folds)):
        return Paired((np.nan, np.nan), np.nan, (-1.0, 1.0), 0, 0)
    right, other = (rule.answers(folds) == rule.labels[rows] for rule in (a, b))
    ours, theirs = float(right.mean()), float(other.mean())
    interval = difference_interval(right, other, first[rows])
    return Paired((ours, theirs), ours - theirs, interval, len(rows), len(folds[0].fitted))


def certify(
    rule: SavedRule, pool: Pool, rows: Rows, labels: NDArray[Any], source: str | None
) -> tuple[Certificate, HeldOut, list[str]]:
    """The certificate, its figures and its notes. `labels` are spelled as the pool's are."""
    classes, own_labels = pool.grouping.classes.tolist(), rule.labels_by_class(pool).tolist()
    position_of = {label: position for position, label in enumerate(classes)}
    positions = np.array([position_of.get(label, len(classes)) for label in labels.tolist()])
    last = max(own_labels)
    stranger = last + "?" if isinstance(last, str) else last + 1
    targets = np.array([*own_labels, stranger], dtype=object)[positions]
    with warnings.catch_warnings(), data_named(X=source or argument("held_out")):
        warnings.simplefilter("ignore", EvidenceWarning)  # The certificate's notes say the same.
        found = rule.whole.certify(rows, targets)

    right, counted = rule.whole.predict(rows) == targets, positions < len(classes)
    notes = list(found.notes)
    if new_labels := list(dict.fromkeys(labels[~counted].tolist())):
        notes.append(
            f"Held-out rows whose label the classifier lacks count as wrong "
            f"({found.unknown_rows:,} of {len(rows):,}): {name_some(new_labels)}."
        )
    if found.samples < len(rows):
        shots = Compared(pool.embeddings, pool.positions(), rule.rows.digests)
        held = Compared(as_floats(X=rows.vectors)[0], positions, rows.digests)
        counted &= ~(right & find_repeats(shots, held, "X").doubtful)
    figures = HeldOut(
        lower=found.lower,
        observed=found.observed,
        samples=found.samples,
        confidence=found.confidence,
        classes=len(classes),
        support_rows=list(range(len(rule.rows))),
        held_out_source=source,
        rows_given=len(rows),
        seen_rows=found.seen_rows,
        unknown_rows=found.unknown_rows,
        repeated_rows=found.repeated_rows,
        classes_missing=len(found.missing_classes),
        per_class=tested_classes(classes, positions[counted], right[counted]),
    )
    return found, figures, notes
