"""`wfsl reproduce`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from wfsl_ext.cli import images, plans
from wfsl_ext.cli.images import budget_option
from wfsl_ext.cli.options import SEED, MaxFileGb, MaxUnpackedGb, folder_option, given, option
from wfsl_ext.data.limits import Limits


def _repeated(metavar: str, meaning: str) -> object:
    return option(metavar, f"{meaning} Repeat it for several.")


def reproduce(
    data: Annotated[Path | None, option("DIR", "Has a subfolder for each data set.")] = None,
    out: Annotated[Path, folder_option("DIR", "The folder for all the results.")] = Path("results"),
    config: Annotated[Path | None, option("FILE", "A TOML grid, which options overrule.")] = None,
    budget: Annotated[str | None, option("NAME", "quick (the default) or paper.")] = None,
    dataset: Annotated[list[str] | None, _repeated("NAME", "Default: all that are found.")] = None,
    backbone: Annotated[list[str] | None, _repeated("NAME", "Default: conv4, resnet7.")] = None,
    shots: Annotated[list[str] | None, _repeated("K", "Training shots, such as 1 or 1-5.")] = None,
    episodes: Annotated[int | None, budget_option("N", "Training episodes.")] = None,
    validate_every: images.ValidateEvery = None,
    validation_pictures: images.ValidationPictures = None,
    precision: images.Precision = None,
    compile: images.Compile = False,
    seed: Annotated[int | None, SEED] = None,
    white_level: images.WhiteLevel = None,
    device: images.Device = None,
    download: images.Download = False,
    cache: images.Cache = None,
    max_file_gb: MaxFileGb = Limits.file_gb,
    max_unpacked_gb: MaxUnpackedGb = Limits.unpacked_gb,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace what was made with other settings.")
    ] = False,
    dry_run: images.DryRun = False,
) -> None:
    """Run the paper's experiments. Finished cells are kept and skipped."""
    from wfsl_ext import experiments
    from wfsl_ext.experiments.estimate import estimate_jobs
    from wfsl_ext.experiments.grid import unfinished_jobs
    from wfsl_ext.progress import Progress
    from wfsl_ext.protonet.ranks import Ranks, choose_device, process_group

    images.keep_freed_memory()
    stored = experiments.read_config(config) if config else experiments.Config()
    changes = given(
        episodes=episodes,
        validate_every=validate_every,
        validation_pictures=validation_pictures,
        precision=precision,
        seed=seed if "seed" in stored.recipe else None,
    )
    options = given(
        budget=budget,
        datasets=dataset or None,
        backbones=backbone or None,
        training_shots=shots or None,
        recipe=stored.recipe | changes,
        seed=seed,
        white_level=white_level,
    )
    grid, chosen = experiments.Config(**stored.model_dump() | options), choose_device(device)
    limits = Limits(max_file_gb, max_unpacked_gb)
    files = given(download=download, cache=cache, limits=limits, overwrite=overwrite)
    if dry_run:
        if (ranks := Ranks.launched()).leads:
            progress = Progress(shown=True)
            left = unfinished_jobs(grid, data, out, Ranks(), progress, **files)
            plans.print_grid(estimate_jobs(left, chosen, compile, progress), ranks.size, chosen)
        return
    with process_group(chosen) as ranks:
        results = experiments.reproduce(
            grid,
            data,
            out,
            device=chosen,
            command=shlex.join(["wfsl", *sys.argv[1:]]),
            progress=Progress(shown=True, bars=ranks.size == 1),
            compile=compile,
            **files,
        )
    if ranks.leads:
        print(f"{out / 'results.md'}: {len(results.cells())} cells")
