"""`wfsl embed`."""

from pathlib import Path
from typing import Annotated

import typer

from wfsl_ext.cli import images
from wfsl_ext.cli.options import MaxFileGb, MaxUnpackedGb, Overwrite, file_option, option
from wfsl_ext.cli.outputs import check_output, refuse_replacing, writing
from wfsl_ext.data.limits import Limits
from wfsl_ext.errors import InputError


def embed(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `wfsl train` wrote.")],
    data: images.Data,
    out: Annotated[Path, file_option("FILE.npz", "The file to write, for `wfsl report`.")],
    split: Annotated[str, option("NAME", "train, val, test, or all of a plain folder.")] = "test",
    dataset: Annotated[
        str | None, option("NAME", f"{images.DATASETS}. Default: the run's.")
    ] = None,
    pca: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Keep N principal components of the training split."),
    ] = None,
    white_level: images.WhiteLevel = None,
    device: images.Device = None,
    download: images.Download = False,
    cache: images.Cache = None,
    max_file_gb: MaxFileGb = Limits.file_gb,
    max_unpacked_gb: MaxUnpackedGb = Limits.unpacked_gb,
    overwrite: Overwrite = False,
) -> None:
    """Embed a split's pictures with a trained ProtoNet."""
    check_output(out, overwrite, [data])

    import numpy as np

    from wfsl_ext import protonet
    from wfsl_ext.protonet.embedding import embed_batches
    from wfsl_ext.protonet.projection import fit_batches
    from wfsl_ext.protonet.ranks import leader_progress
    from wfsl_ext.protonet.run import RECORD, WEIGHTS

    refuse_replacing(out, "--out", [run / RECORD, run / WEIGHTS])
    images.keep_freed_memory()
    progress = leader_progress()
    trained = protonet.load_run(run, device=device or "auto")
    protocol = trained.record.protocol
    found = protonet.open_dataset(
        dataset or protocol.dataset,
        data,
        size=protocol.size,
        white_level=protocol.white_level if white_level is None else white_level,
        like=protocol.like or protocol.dataset,
        download=download,
        cache=cache,
        limits=Limits(max_file_gb, max_unpacked_gb),
        progress=progress,
    )
    pictures = found.split(split)
    is_divided = (
        found.kind.name == "folder" and pictures.layout == "class folders" and split != "all"
    )
    if (pca or is_divided) and found.split("train").stored.digest != protocol.train.sha256:
        if pca:
            raise InputError(f"{data}: --pca needs the training split that {run} was trained on")
        progress.note(f"{run} was trained on other pictures, which may include these classes.")
    embeddings = protonet.embed(trained.model, pictures, progress=progress)
    if pca is not None:
        projection = fit_batches(embed_batches(trained.model, found.split("train"), progress))
        embeddings = projection(embeddings, pca)
    with writing(out, overwrite) as draft, draft.open("wb") as file:
        np.savez(file, embeddings=embeddings.cpu().numpy(), labels=pictures.labels)
    print(
        f"{out}: {len(pictures):,} embeddings of width {embeddings.shape[1]:,} in "
        f"{len(pictures.classes):,} classes"
    )
