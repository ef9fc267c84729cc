"""Writes the results as JSON, CSV, Markdown and plots."""

from pathlib import Path
from typing import Any

from wfsl_ext._core.csv_lines import csv_line
from wfsl_ext._core.storage import utf8, write_together
from wfsl_ext.errors import InputError
from wfsl_ext.experiments.page import to_markdown
from wfsl_ext.experiments.results import RESULTS_FORMAT, Cell, Outcome, Results


def _flat(outcome: Outcome, cell: Cell) -> dict[str, Any]:
    row = outcome.model_dump(
        include={"dataset", "backbone", "training_shots", "budget", "standard"}
    )
    fields = cell.model_dump(exclude={"bounds"}) | cell.bounds.model_dump()
    for name in ("new_class_floor", "has_repeats"):  # Older columns keep their places.
        fields[name] = fields.pop(name)
    for name, value in fields.items():
        if name.endswith("_interval"):
            row[f"{name}_low"], row[f"{name}_high"] = value or (None, None)
        elif isinstance(value, dict):
            row.update({f"{name}_{key}": item for key, item in value.items()})
        else:
            row[name] = value
    row["caveat"] = outcome.caveat
    return {
        name: f"{v:.6g}" if isinstance(v, float) else str(v) if isinstance(v, bool) else v
        for name, v in row.items()
    }


def to_csv(results: Results) -> str:
    """One row per cell."""
    rows = [_flat(*pair) for pair in results.cells()]
    header = list(rows[0])
    return csv_line(header) + "".join(csv_line([row.get(name) for name in header]) for row in rows)


def has_published(out: Path) -> bool:
    """Then the tables and plots there were made from cells, by this command or another."""
    try:
        RESULTS_FORMAT.read(out / "results.json")
    except InputError:
        return False
    return True


def publish(results: Results, out: Path, overwrite: bool = False) -> None:
    from wfsl_ext.experiments.plots import shots_plot, spectrum_plot

    files = {
        out / "results.json": utf8(RESULTS_FORMAT.dumps(results.model_dump(mode="json"))),
        out / "results.csv": utf8(to_csv(results)),
        out / "results.md": utf8(to_markdown(results)),
    }
    for (dataset, backbone), outcomes in results.groups().items():
        files[out / f"shots-{dataset}-{backbone}.png"] = shots_plot(outcomes)
    if any(outcome.spectrum for outcome in results.outcomes):
        files[out / "spectrum.png"] = spectrum_plot(results.outcomes)
    write_together(files, overwrite=overwrite or has_published(out))
