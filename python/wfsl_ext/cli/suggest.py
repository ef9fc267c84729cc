"""`wfsl suggest`."""

from typing import Annotated, Any

import typer

from wfsl_ext.cli.messages import counted, say, say_json, tell
from wfsl_ext.cli.options import AsJson, CsvOut, Model, Overwrite, UnlabelledFile
from wfsl_ext.cli.outputs import check_output, distinct_names, print_json_rows, write_csv
from wfsl_ext.cli.reading import MovedEncoder, Reading, with_reading_options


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
    check_output(out, overwrite, [model, file])

    from wfsl_ext.cli.saved_model import SavedModel
    from wfsl_ext.data.readers.names import is_label, plain

    saved = SavedModel(model, encoder)
    source = saved.read(file, reading)
    if count > len(source):
        tell(f"note: {file} has only {counted(len(source), source.noun)}")
    embeddings = saved.embed(source, out)
    chosen = saved.classifier.suggest(embeddings, min(count, len(source))).tolist()

    # The table is one that fit can read: it has one column of labels, and what is to be embedded.
    label, dimensions = reading.label_column or "label", list[str]()
    if source.holds is None and not (as_json and out is None):
        dimensions = saved.dimensions or [f"e{i}" for i in range(embeddings.shape[1])]
    names = [name for name, _ in source.inputs.beside]
    names = [f"input_{n}" if is_label(n) or plain(n) == plain(label) else n for n in names]
    header = ["row", *distinct_names(names, ["row", label, *dimensions]), label, *dimensions]
    beside = source.inputs.beside_rows(chosen)
    rows: list[list[Any]] = [
        [row, *cells, None, *(embeddings[row] if dimensions else ())]
        for row, *cells in zip(chosen, *beside, strict=True)
    ]
    if as_json and out is None:
        print_json_rows("suggestions", header, rows, rows=chosen)
        return
    write_csv(out, header, rows)
    if as_json:
        say_json(out=str(out), rows=chosen)
    elif out is not None:
        step = "Move each into its class folder, and fit again."
        if source.holds != "pictures":
            step = f"Fill in the column {label!r}, and give this file to fit after the first."
        say(f"{out}: {counted(len(chosen), source.noun)} to label. {step}")
