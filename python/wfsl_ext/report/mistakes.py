"""Where a classifier goes wrong on labelled rows: by class, and by pair of classes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.classifiers.base import Classifier
from wfsl_ext.classifiers.decisions import Decisions
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.report.formatting import percent, shown
from wfsl_ext.report.sections import Section

_MOST_CONFUSIONS = 10


def origin(file: Path, row: int) -> str:
    return f"{file.absolute().name} row {row}"


class ClassTally(NamedTuple):
    label: Any
    samples: int
    answered: int
    share: float
    wrong: int  # Of its answers.


class Confusion(NamedTuple):
    label: Any
    mistaken_for: Any
    count: int  # type: ignore[assignment]
    answered: int


@dataclass(frozen=True)
class Mistakes:
    """Every row counts, with its repeats. With no threshold, each that gets a class is answered."""

    labels: NDArray[Any]  # The true ones, as the user spells them.
    decisions: Decisions
    has_class: Mask
    is_wrong: Mask  # It gets a class, and not its own.

    @classmethod
    def of(
        cls, classifier: Classifier, rows: Rows, labels: NDArray[Any], spelled: NDArray[Any]
    ) -> "Mistakes":
        """A label that is no class is shown as the file has `spelled` it."""
        decisions = classifier.decide(rows, set_error=None)
        given, labels = decisions.label.astype(object), labels.astype(object)
        has_class, classes = given != classifier.unknown_label_, set(classifier.classes_.tolist())
        is_known = [label in classes for label in labels]
        shown_labels = np.where(is_known, labels, spelled.astype(object))
        return cls(shown_labels, decisions, has_class, has_class & (given != labels))

    @cached_property
    def answered(self) -> Mask:
        by_threshold = self.decisions.answered
        return by_threshold if by_threshold is not None and by_threshold.any() else self.has_class

    def per_class(self) -> list[ClassTally]:
        """Those with the most wrong answers first, and then the least answered."""
        every, answered, wrong = (
            Counter(self.labels[rows].tolist())
            for rows in (slice(None), self.answered, self.answered & self.is_wrong)
        )
        found = [ClassTally(c, n, answered[c], answered[c] / n, wrong[c]) for c, n in every.items()]
        return sorted(found, key=lambda tally: (-tally.wrong, tally.share))

    def confusions(self) -> list[Confusion]:
        every, answered = (
            Counter(
                zip(self.labels[rows].tolist(), self.decisions.label[rows].tolist(), strict=True)
            )
            for rows in (self.is_wrong, self.is_wrong & self.answered)
        )
        commonest = every.most_common(_MOST_CONFUSIONS)
        return [Confusion(*pair, count, answered[pair]) for pair, count in commonest]

    def wrong_rows(self) -> NDArray[np.intp]:
        """The surest first."""
        rows = np.flatnonzero(self.is_wrong)
        return rows[np.argsort(-self.decisions.confidence[rows], kind="stable")]

    def sections(self, most_classes: int | None = None) -> list[Section]:
        tallies = self.per_class()
        meaning = "the most wrong answers first, and then the least answered"
        if self.answered is self.has_class:
            meaning += "; these are with no threshold"
        if len(tallies[:most_classes]) < len(tallies):
            meaning += f"; the JSON and the page have all {len(tallies):,}"
        rows = [
            (shown(t.label), f"{t.samples:,}", percent(t.share, decimals=0), f"{t.wrong:,}")
            for t in tallies[:most_classes]
        ]
        header = "class", "rows", "answered", "wrong answers"
        found = [Section("Classes", meaning, rows, header=header, label_columns=1)]
        pairs = [
            (shown(c.label), shown(c.mistaken_for), f"{c.count:,}", f"{c.answered:,}")
            for c in self.confusions()
        ]
        header, meaning = ("class", "mistaken for", "rows", "answered"), "the commonest first"
        confused = Section("Confusions", meaning, pairs, header=header, label_columns=2)
        return [*found, confused] if pairs else found
