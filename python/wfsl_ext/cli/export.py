"""`wfsl export`."""

from pathlib import Path
from typing import Annotated

import typer

from wfsl_ext.cli.messages import note, say, say_json
from wfsl_ext.cli.options import AsJson, Model, Overwrite, folder_option
from wfsl_ext.cli.reading import MovedEncoder


def export(
    model: Model,
    out: Annotated[Path, folder_option("FOLDER", "Where to write model.onnx and model.json.")],
    on_embeddings: Annotated[
        bool, typer.Option("--on-embeddings", help="Leave the encoder of texts out of the graph.")
    ] = False,
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a classifier as an ONNX graph, which runs without torch."""
    import wfsl_ext

    classifier = wfsl_ext.load(model, encoder=encoder)
    files = wfsl_ext.export(classifier, out, on_embeddings=on_embeddings, overwrite=overwrite)
    if as_json:
        say_json(out=str(out), files=[file.name for file in files])
    else:
        say(f"{out}: {', '.join(file.name for file in files)}, checked against {model}")
    if classifier.threshold_ is None:
        note(f"{model} has no threshold, so the output `answered` is always false")
