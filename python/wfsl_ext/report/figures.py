"""The numbers of a report. Their fields are the keys of its JSON."""

from dataclasses import dataclass

from wfsl_ext.analysis.diagnostics.bounds import PaperFormula
from wfsl_ext.analysis.diagnostics.classes import ClassFigures, Confusion
from wfsl_ext.analysis.diagnostics.curves import Curves, ForecastCurve
from wfsl_ext.analysis.diagnostics.held_out import TestedClass
from wfsl_ext.analysis.evaluation.intervals import Interval

SAVED_RULE, NEAREST_MEAN = "few-shot", "prototype"  # As `wfsl fit` calls them.


@dataclass(frozen=True)
class LabelsNeeded:
    """None stands for out of reach. The shots are those that the nearest mean would need."""

    accuracy: float
    shots: int | None
    more_labels: int | None  # To bring every class up to `shots`.
    held_out: int | None  # To certify it, if they fared as the present held-out points did.


@dataclass(frozen=True)
class CrossValidated:
    """The classifier that `wfsl fit` would save, judging by the file's own rows."""

    accuracy: float  # NaN if no class has two distinct rows.
    interval: Interval
    fitted_rows: int  # A sample, if the file is large.
    names: int | None  # The classes whose names it uses. None for a sample.
    per_class: list[TestedClass]
    most_confused: list[Confusion]
    rule: str = SAVED_RULE


@dataclass(frozen=True)
class HeldOut:
    """The certificate of that classifier, and the rows that gave it."""

    lower: float
    observed: float
    samples: int
    confidence: float
    classes: int  # Of the classifier.
    support_rows: list[int]  # Its shots.
    held_out_source: str | None
    rows_given: int  # The next three count some of these.
    seen_rows: int  # They repeat a row of the file, and earn no credit.
    unknown_rows: int  # They have a label that the file lacks, and so are wrong.
    repeated_rows: int  # They repeat another held-out row, and earn no credit either.
    classes_missing: int  # Those with no held-out point.
    per_class: list[TestedClass]
    whole_file: bool = True
    rule: str = SAVED_RULE


@dataclass(frozen=True)
class Paired:
    """Two embeddings' classifiers, as `wfsl compare` finds them on the same folds."""

    accuracies: tuple[float, float]
    difference: float  # The first less the second.
    interval: Interval
    tested_rows: int
    fitted_rows: int  # In one fold.
    rule: str = SAVED_RULE


@dataclass(frozen=True)
class Figures:
    classifier: CrossValidated
    certificate: HeldOut | None
    rule: str  # That of every other figure.
    source: str
    classes: int
    samples: int
    dim: int
    duplicate_rows: int  # They repeat an earlier row of their class.
    ways: int
    shots: int
    queries: int
    episodes: int
    seed: int
    target: float | None
    accuracy: float
    episode_interval: Interval
    class_interval: Interval | None
    bound: float
    bound_queries: int
    bound_tasks: int
    tight_bound: float
    tight_bound_queries: int
    tight_bound_tasks: int
    new_class_floor: float | None  # None when every episode uses every class.
    paper: PaperFormula
    per_class: list[ClassFigures]
    most_confused: list[Confusion]
    forecast: ForecastCurve
    labels_needed: list[LabelsNeeded]
    curves: Curves | None
    notes: list[str]

    @property
    def tested(self) -> HeldOut | None:
        """The certificate, unless all its rows repeat the file's and so tested nothing."""
        held = self.certificate
        return held if held and held.rows_given > held.seen_rows else None
