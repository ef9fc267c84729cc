"""Writes the results as JSON, CSV, Markdown and plots."""

import csv
import io
from pathlib import Path
from typing import Any

from wfsl_ext._core.storage import write_bytes, write_text
from wfsl_ext.experiments.page import to_markdown
from wfsl_ext.experiments.results import Cell, Outcome, Results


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
    return {name: f"{v:.6g}" if isinstance(v, float) else v for name, v in row.items()}


def to_csv(results: Results) -> str:
    """One row per cell. No column holds a user's own text."""
    rows, text = [_flat(*pair) for pair in results.cells()], io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def publish(results: Results, out: Path) -> None:
    from wfsl_ext.experiments.plots import shots_plot, spectrum_plot

    results.save(out / "results.json")
    write_text(out / "results.csv", to_csv(results))
    write_text(out / "results.md", to_markdown(results))
    for (dataset, backbone), outcomes in results.groups().items():
        write_bytes(out / f"shots-{dataset}-{backbone}.png", shots_plot(outcomes))
    if any(outcome.spectrum for outcome in results.outcomes):
        write_bytes(out / "spectrum.png", spectrum_plot(results.outcomes))
