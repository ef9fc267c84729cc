"""`wfsl train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wfsl_ext.cli import images
from wfsl_ext.cli.limits import MaxFileGb, MaxUnpackedGb
from wfsl_ext.cli.options import AsJson, Overwrite
from wfsl_ext.data.limits import Limits


def _count(meaning: str) -> object:
    return typer.Option(metavar="N", help=f"{meaning} Default: the budget's.")


def train(
    dataset: Annotated[str, typer.Option(metavar="NAME", help=f"{images.DATASETS}.")],
    data: images.Data,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for weights and record.")],
    backbone: Annotated[str, typer.Option(metavar="NAME", help="conv4 or resnet7.")] = "conv4",
    shots: Annotated[
        str, typer.Option(metavar="K", help="Training shots: a count, or a range such as 1-5.")
    ] = "1",
    budget: Annotated[
        str, typer.Option(metavar="NAME", help="The recipe: quick, or paper for Snell et al.'s.")
    ] = "quick",
    episodes: Annotated[int | None, _count("Training episodes.")] = None,
    ways: Annotated[int | None, _count("Classes in an episode.")] = None,
    queries: Annotated[int | None, _count("Queries a class.")] = None,
    validate_every: Annotated[int | None, _count("Episodes between validations.")] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="Adam's peak. Default: the budget's.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Fixes every random draw.")] = 0,
    size: Annotated[
        int | None, typer.Option(metavar="PIXELS", help="Default: the published size, or 84.")
    ] = None,
    device: images.Device = None,
    download: images.Download = False,
    cache: images.Cache = None,
    max_file_gb: MaxFileGb = Limits.file_gb,
    max_unpacked_gb: MaxUnpackedGb = Limits.unpacked_gb,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train a ProtoNet. Repeat the command to resume it."""
    from wfsl_ext import protonet
    from wfsl_ext.protonet.backbones import build_backbone
    from wfsl_ext.protonet.ranks import choose_device, process_group
    from wfsl_ext.protonet.run import RUN_FORMAT

    images.keep_freed_memory()
    progress, limits = images.leader_progress(), Limits(max_file_gb, max_unpacked_gb)
    options = {
        "episodes": episodes,
        "ways": ways,
        "queries": queries,
        "validate_every": validate_every,
        "learning_rate": learning_rate,
        "seed": seed,
    }
    changes: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    changes["shots"] = shots
    protonet.Recipe(**changes)  # A wrong option is refused before a long decoding.
    chosen = choose_device(device)
    found = protonet.open_dataset(
        dataset, data, size=size, download=download, cache=cache, limits=limits, progress=progress
    )
    build_backbone(backbone, found.channels, found.size)  # Likewise.
    recipe = protonet.recipe_for(found, budget, **changes)
    with process_group(chosen) as ranks:
        record = protonet.train(
            found, backbone, out, recipe, device=chosen, overwrite=overwrite, progress=progress
        ).record
    if ranks.leads and as_json:
        print(RUN_FORMAT.dumps(record.model_dump(mode="json")), end="")
    elif ranks.leads:
        print(
            f"{out}: {record.best.accuracy:.2%} on {record.protocol.validation_ways}-way "
            f"validation episodes, with the weights of episode {record.best.episodes:,}"
        )
