"""`wfsl train`."""

import json
from pathlib import Path
from typing import Annotated

from wfsl_ext.cli import images, plans
from wfsl_ext.cli.images import budget_option
from wfsl_ext.cli.options import (
    SEED,
    AsJson,
    MaxFileGb,
    MaxUnpackedGb,
    Overwrite,
    folder_option,
    given,
    option,
)
from wfsl_ext.data.limits import Limits


def train(
    dataset: Annotated[str, option("NAME", f"{images.DATASETS}.")],
    data: images.Data,
    out: Annotated[Path, folder_option("RUN", "The folder for the weights and their record.")],
    backbone: Annotated[str, option("NAME", "conv4, resnet7 or resnet12.")] = "conv4",
    shots: Annotated[str, option("K", "Training shots: a count, or a range such as 1-5.")] = "1",
    budget: Annotated[str, option("NAME", "The recipe: quick, or paper (Snell et al.).")] = "quick",
    episodes: Annotated[int | None, budget_option("N", "Training episodes.")] = None,
    ways: Annotated[int | None, budget_option("N", "Classes in an episode.")] = None,
    queries: Annotated[int | None, budget_option("N", "Queries per class.")] = None,
    validate_every: images.ValidateEvery = None,
    validation_pictures: images.ValidationPictures = None,
    learning_rate: Annotated[float | None, budget_option("RATE", "Adam's highest rate.")] = None,
    start_size: Annotated[
        float | None, budget_option("SHARE", "How large the first pictures are; 1 is full size.")
    ] = None,
    precision: images.Precision = None,
    compile: images.Compile = False,
    seed: Annotated[int, SEED] = 0,
    size: Annotated[
        int | None, option("PIXELS", "A picture's side. Default: as published, or 84.")
    ] = None,
    white_level: images.WhiteLevel = None,
    device: images.Device = None,
    download: images.Download = False,
    cache: images.Cache = None,
    max_file_gb: MaxFileGb = Limits.file_gb,
    max_unpacked_gb: MaxUnpackedGb = Limits.unpacked_gb,
    overwrite: Overwrite = False,
    dry_run: images.DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Train a ProtoNet. Repeat the command to resume it."""
    from wfsl_ext import protonet
    from wfsl_ext.protonet.backbones import build_backbone
    from wfsl_ext.protonet.checkpoint import stored_recipe
    from wfsl_ext.protonet.estimate import estimate_training
    from wfsl_ext.protonet.ranks import Ranks, choose_device, leader_progress, process_group
    from wfsl_ext.protonet.recipe import TUNED_FIELDS
    from wfsl_ext.protonet.run import RUN_FORMAT

    images.keep_freed_memory()
    progress, limits = leader_progress(), Limits(max_file_gb, max_unpacked_gb)
    changes = given(
        shots=shots,
        episodes=episodes,
        ways=ways,
        queries=queries,
        validate_every=validate_every,
        validation_pictures=validation_pictures,
        learning_rate=learning_rate,
        start_size=start_size,
        precision=precision,
        seed=seed,
    )
    protonet.Recipe(**changes)  # A wrong option is refused before a long decoding.
    chosen = choose_device(device)
    found = protonet.open_dataset(
        dataset,
        data,
        size=size,
        white_level=white_level,
        download=download,
        cache=cache,
        limits=limits,
        progress=progress,
    )
    build_backbone(backbone, found.channels, found.size)  # Likewise.
    if not overwrite and (stored := stored_recipe(out)):
        changes = stored.model_dump(include=TUNED_FIELDS) | changes
    recipe = protonet.recipe_for(found, budget, backbone=backbone, **changes)
    if dry_run:
        if (ranks := Ranks.launched()).leads:
            task = found, backbone, out, recipe, chosen, progress
            left = estimate_training(*task, ranks=ranks.size, overwrite=overwrite, compile=compile)
            if as_json:
                plan = left._asdict() | {
                    "recipe": left.recipe.model_dump(),
                    "seconds": left.seconds,
                }
                print(json.dumps(plan, indent=1))
            else:
                lines = plans.training_plan(left, found.size)
                print(*lines, plans.total_in_words(left.seconds, chosen), sep="\n")
        return
    with process_group(chosen) as ranks:
        record = protonet.train(
            found,
            backbone,
            out,
            recipe,
            device=chosen,
            overwrite=overwrite,
            progress=progress,
            compile=compile,
        ).record
    if ranks.leads and as_json:
        print(RUN_FORMAT.dumps(record.model_dump(mode="json")), end="")
    elif ranks.leads and record.best.accuracy is None:
        print(f"{out}: the weights of episode {record.best.episodes:,}, with no validation")
    elif ranks.leads:
        print(
            f"{out}: {record.best.accuracy:.2%} on {record.protocol.validation_ways}-way "
            f"validation episodes, with the weights of episode {record.best.episodes:,}"
        )
