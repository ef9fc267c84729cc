"""What the experiments store."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, computed_field

from wfsl_ext._core.settings import Growing, read_checked
from wfsl_ext._core.storage import Format, PathLike
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.data.images.catalog import KINDS
from wfsl_ext.protonet.run import Record

RESULTS_FORMAT = Format("wfsl_ext results", 2)

Model = Literal["protonet", "mixed", "pca"]


class Formula(BaseModel):
    """What Eq. 26 gave. The first three are shares of the queries."""

    probability: float  # In [0, 1].
    at_least_eq2: float  # As Theorem 2 claims.
    both: float
    median_log10: float | None  # Of the magnitude. None past float64's range.


class Bounds(Growing):
    """All of these describe the same class points, and all but one the same held-out queries."""

    bound: float
    pairwise: float
    redrawn_accuracy: float  # What both of them bound, and the tight bound too.
    standard_error: float  # Of the redrawn accuracy.
    vc_dimension: int
    vc_gap: float | None  # None where it is vacuous.
    eq26_measured: Formula
    eq26_paper: Formula
    tasks: int
    held_out: int  # Queries per class.
    points: int  # Points per class.
    # Version 1 of the format has none of the rest.
    tight_bound: float | None = None
    tight_draws: int | None = None  # None where every redraw was counted.
    directional_cdnv: float | None = None  # Its queries are the points. None under 10 shots.


class CellKey(NamedTuple):
    """Tells the cells of one network apart, and gives their order."""

    pca: bool
    test_shots: int


class Cell(Growing):
    model: Model
    test_shots: int
    ways: int
    queries: int
    episodes: int
    width: int
    accuracy: float
    episode_interval: Interval
    class_interval: Interval | None
    bounds: Bounds
    new_class_floor: float | None = None  # At 95%. Not in version 1.
    has_repeats: bool = False  # Whether the floor gave credit to equal rows, as release 0.2 did.

    @property
    def key(self) -> CellKey:
        return CellKey(self.model == "pca", self.test_shots)

    @property
    def is_complete(self) -> bool:
        """Version 1 had no tight bound, no new-class floor and no directional CDNV bound."""
        return self.bounds.tight_bound is not None


class SweepPoint(Growing):
    components: int
    shots: int
    accuracy: float  # On the validation classes.
    episode_interval: Interval | None = None  # Not in version 1.


class Spectrum(BaseModel):
    """Of the training split's embeddings."""

    eigenvalues: list[float]
    intrinsic_dimension: int
    components_for_90_percent: int
    sweep: list[SweepPoint]


class Outcome(Growing):
    """One trained network, and the cells that have been measured with it."""

    dataset: str
    backbone: str
    training_shots: str
    budget: str
    command: str
    standard: bool  # Every split and the pictures have the published sizes.
    classes: int | None = None  # In all three splits. Release 0.2 did not store it.
    basis: dict[str, Any]  # All that the cells depend on.
    run: Record
    cells: list[Cell] = Field(default_factory=list)
    spectrum: Spectrum | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def caveat(self) -> str:
        """Empty on the published data. It is written out, so that no file has the figures alone."""
        if self.standard:
            return ""
        kind, what = KINDS[self.dataset], "not of the published size"
        if self.classes and kind.standard:
            is_subset = self.classes < sum(classes for classes, _ in kind.standard.values())
            what = f"{'a subset of' if is_subset else 'a variant with'} {self.classes:,} classes"
            what += f" at {self.run.protocol.size} pixels"
        return f"The {kind.title} data is {what}, and cannot be compared with published figures."

    def cell(self, pca: bool, test_shots: int) -> Cell | None:
        return next((cell for cell in self.cells if cell.key == (pca, test_shots)), None)


class Results(BaseModel):
    """What the experiments measured, as `reproduce` and `load_results` return it.

    Attributes:
        outcomes: one for each trained network, with its `dataset`, `backbone`, `training_shots`,
            the record of its `run`, and its `cells`. A cell is one `model` at one count of
            `test_shots`, with its `accuracy`, two intervals around that, its `bounds`, and its
            `new_class_floor`. A figure that an older file lacks is None.

    Example:
        >>> from wfsl_ext import experiments
        >>> results = experiments.Results(outcomes=[])
        >>> {(outcome.dataset, cell.test_shots): cell.accuracy for outcome, cell in results.cells()}
        {}
    """

    __module__ = "wfsl_ext.experiments"

    outcomes: list[Outcome]

    def __reduce__(self) -> tuple[Any, ...]:
        return Results.model_validate, (self.model_dump(),)

    def save(self, path: PathLike) -> None:
        """Writes a JSON file, whole or not at all, that `load_results` can open."""
        RESULTS_FORMAT.write(path, self.model_dump(mode="json"))

    def groups(self) -> dict[tuple[str, str], list[Outcome]]:
        """The outcomes, grouped by `(dataset, backbone)`."""
        found: dict[tuple[str, str], list[Outcome]] = {}
        for outcome in self.outcomes:
            found.setdefault((outcome.dataset, outcome.backbone), []).append(outcome)
        return found

    def cells(self) -> list[tuple[Outcome, Cell]]:
        """Every cell, as a pair of its outcome and the cell itself."""
        return [(outcome, cell) for outcome in self.outcomes for cell in outcome.cells]


def load_results(path: PathLike) -> Results:
    """Reads the `Results` in a `results.json`, given that file or the folder that holds it.

    Example:
        >>> from wfsl_ext import experiments
        >>> experiments.Results(outcomes=[]).save("saved/results.json")
        >>> experiments.load_results("saved")
        Results(outcomes=[])
    """
    path = Path(path, "results.json") if Path(path).is_dir() else path
    return read_checked(Results, RESULTS_FORMAT, path)
