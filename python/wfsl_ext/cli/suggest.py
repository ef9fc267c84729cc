"""`wfsl suggest`."""

from typing import Annotated, Any

import typer

from wfsl_ext._core.csv_lines import is_guarded
from wfsl_ext.cli.messages import note, say, say_json
from wfsl_ext.cli.options import STDOUT, AsJson, CsvOut, Model, Overwrite, UnlabelledFile
from wfsl_ext.cli.outputs import check_output, distinct_names, print_json_rows, write_csv
from wfsl_ext.cli.reading import MovedEncoder, Reading, with_reading_options
from wfsl_ext.report.formatting import counted


def _gets_a_quote(text: str, cells: list[Any]) -> bool:
    """The text's own cell may have spaces around it."""
    return any(isinstance(c, str) and c.strip() == text and is_guarded(c) for c in cells)


@with_reading_options
def suggest(
    model: Model,
    file: UnlabelledFile,
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many rows to choose.")] = 10,
    out: CsvOut = None,
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: Reading,
) -> None:
    """Choose the rows to label next. Fill in their labels, and give the file to fit."""
    check_output(out, overwrite, [model, file], as_json, is_text=True)
    out = None if out == STDOUT else out

    from wfsl_ext.cli.saved_model import ModelAndFile
    from wfsl_ext.cli.suggested_table import PATH, QUOTE_ADDED, ROW, numbered_dimensions
    from wfsl_ext.data.readers.names import MARKED, SUGGESTED, is_label, plain

    opened = ModelAndFile(model, file, reading, encoder)
    source, embedded = opened.source, opened.rows(out)
    if count > (usable := int((~embedded.blank).sum())):
        note(f"{file} has only {counted(usable, source.noun)}")
    chosen = opened.classifier.suggest(embedded, min(count, usable)).tolist()

    # The table is one that fit can read: it has one column of labels, and what is to be embedded.
    label, dimensions = reading.label_column or "label", list[str]()
    if source.holds is None and not (as_json and out is None):
        dimensions = opened.dimensions or numbered_dimensions(embedded.vectors.shape[1])
    names = [name for name, _ in source.inputs.beside]
    names = [f"input_{n}" if is_label(n) or plain(n) == plain(label) else n for n in names]
    own: dict[str, list[Any]] = {SUGGESTED: [MARKED] * len(chosen)}
    if source.holds == "pictures":
        own[PATH] = [str(source.inputs.items[row].absolute()) for row in chosen]
    names = distinct_names(names, [ROW, QUOTE_ADDED, *own, label, *dimensions])
    header = [ROW, *names, *own, label, *dimensions]
    rows: list[list[Any]] = [
        [row, *cells, None, *(embedded.vectors[row] if dimensions else ())]
        for row, *cells in zip(
            chosen, *source.inputs.beside_rows(chosen), *own.values(), strict=True
        )
    ]
    if as_json and out is None:
        print_json_rows("suggestions", header, rows, rows=chosen)
        return
    if source.holds == "texts":
        marks = [_gets_a_quote(source.inputs.items[row[0]], row) for row in rows]
        if any(marks):
            header.append(QUOTE_ADDED)
            rows = [[*row, mark] for row, mark in zip(rows, marks, strict=True)]
    write_csv(out, overwrite, header, rows)
    if as_json:
        say_json(out=str(out), rows=chosen)
    elif out is not None:
        say(
            f"{out}: {counted(len(chosen), source.noun)} to label. Fill in the column {label!r}, "
            "and give this file to fit after the first."
        )
