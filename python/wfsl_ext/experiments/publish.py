"""Writes the results as JSON, CSV, Markdown and plots."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wfsl_ext._core.csv_lines import csv_line
from wfsl_ext._core.spelling import keyword
from wfsl_ext._core.storage import refuse_existing, utf8, write_together
from wfsl_ext.errors import InputError
from wfsl_ext.experiments.folder import CELLS
from wfsl_ext.experiments.page import to_markdown
from wfsl_ext.experiments.results import RESULTS_FORMAT, Results

_NETWORK_COLUMNS = {"dataset", "backbone", "training_shots", "budget", "standard"}


def _columns(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if name.endswith("_interval"):
            low, high = value or (None, None)
            value = {"low": low, "high": high}
        if isinstance(value, dict):
            yield from _columns(value, "" if name == "bounds" else f"{name}_")
        elif isinstance(value, float):
            yield prefix + name, f"{value:.6g}"
        else:
            yield prefix + name, str(value) if isinstance(value, bool) else value


def _to_csv(results: Results) -> str:
    """One row per cell."""
    rows = []
    for outcome, cell in results.cells():
        fields = outcome.model_dump(include=_NETWORK_COLUMNS) | cell.model_dump()
        rows.append(dict(_columns(fields), caveat=outcome.caveat))
    return csv_line(list(rows[0])) + "".join(csv_line(list(row.values())) for row in rows)


def _has_published(out: Path) -> bool:
    """Then the tables and plots there were made from cells, by this command or another."""
    try:
        RESULTS_FORMAT.read(out / "results.json")
    except InputError:
        return False
    return True


def refuse_foreign_results(out: Path) -> None:
    """Before any training, since `publish` would refuse or lose them only hours later."""
    tables = [out / name for name in ("results.json", "results.csv", "results.md")]
    if not (out / CELLS).exists() and any(path.exists() for path in tables):
        raise InputError(
            f"{out}: holds results without the folder {CELLS}/ that they would be rebuilt from; "
            f"choose another folder, or pass {keyword('overwrite', True)}"
        )
    if not _has_published(out):
        for path in (*tables, out / "spectrum.png"):
            refuse_existing(path)


def publish(results: Results, out: Path, overwrite: bool = False) -> None:
    from wfsl_ext.experiments.plots import shots_plot, spectrum_plot

    files = {
        out / "results.json": utf8(RESULTS_FORMAT.dumps(results.model_dump(mode="json"))),
        out / "results.csv": utf8(_to_csv(results)),
        out / "results.md": utf8(to_markdown(results)),
    }
    for (dataset, backbone), outcomes in results.groups().items():
        files[out / f"shots-{dataset}-{backbone}.png"] = shots_plot(outcomes)
    if any(outcome.spectrum for outcome in results.outcomes):
        files[out / "spectrum.png"] = spectrum_plot(results.outcomes)
    write_together(files, overwrite=overwrite or _has_published(out))
