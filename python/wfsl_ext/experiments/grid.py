"""Runs the cells that are not yet finished, and writes the results."""

from itertools import compress
from pathlib import Path
from typing import Any

import torch

from wfsl_ext._core.spelling import keyword
from wfsl_ext._core.storage import PathLike
from wfsl_ext.data.images import ImageDataset, open_dataset
from wfsl_ext.data.images.catalog import KINDS
from wfsl_ext.data.images.dataset import MissingDataError
from wfsl_ext.data.limits import DEFAULT_LIMITS, Limits
from wfsl_ext.experiments.config import Config
from wfsl_ext.experiments.folder import cell_files, read_outcome
from wfsl_ext.experiments.job import Job
from wfsl_ext.experiments.publish import publish, refuse_foreign_results
from wfsl_ext.experiments.results import Outcome, Results
from wfsl_ext.progress import Progress
from wfsl_ext.protonet.episodes import queries_left, require_task
from wfsl_ext.protonet.ranks import Ranks, choose_device


def _check_test_split(data: ImageDataset, config: Config, progress: Progress) -> None:
    test, least = data.split("test"), min(config.test_shots)
    require_task(test, 2, least + 1, f"{least} shots and a query")
    label, size = test.smallest_class
    for shots in config.test_shots:
        if not queries_left(test, shots):
            cause = f"class {label!r} has only {size} pictures"
            progress.note(f"{data.kind.title} is not run at {shots} shots: {cause}.")


def _table_order(outcome: Outcome) -> tuple[object, ...]:
    shots = outcome.run.protocol.recipe.shots
    return list(KINDS).index(outcome.dataset), outcome.backbone, shots[1] - shots[0], shots


def _collect(out: Path, overwrite: bool) -> Results:
    """Every cell in the folder, whichever command or rank made it."""
    results = Results(outcomes=sorted(map(read_outcome, cell_files(out)), key=_table_order))
    publish(results, out, overwrite)
    return results


def _datasets(
    config: Config, data: PathLike | None, progress: Progress, **opening: Any
) -> dict[str, ImageDataset]:
    """Those that are found. One that the grid names must be."""
    found, absent, names = {}, [], config.dataset_names
    opening |= config.model_dump(include={"size", "white_level"})
    for name in names:
        try:
            if (folder := config.data.get(name, data)) is None:
                raise MissingDataError(f"no folder is given for {name}; pass {keyword('data')}")
            shared = len(names) > 1 and name not in config.data
            found[name] = open_dataset(name, folder, progress=progress, shared=shared, **opening)
        except MissingDataError as error:
            if config.datasets or name in config.data:
                raise
            absent.append(str(error))
        else:
            _check_test_split(found[name], config, progress)
    if not found:
        raise MissingDataError("found no data set:\n  " + "\n  ".join(absent))
    for reason in absent:
        progress.note(f"Not run. {reason}")
    return found


def _are_unfinished(jobs: list[Job], out: Path) -> list[bool]:
    for path in sorted(set(cell_files(out)) - {job.path for job in jobs}):
        other = read_outcome(path)
        for job in jobs:
            if job.training.dataset == other.dataset:
                job.require_comparable(other, path)
    return [bool(job.cells_left()) for job in jobs]


def unfinished_jobs(
    config: Config,
    data: PathLike | None,
    out: Path,
    ranks: Ranks,
    progress: Progress,
    *,
    overwrite: bool,
    **opening: Any,
) -> list[Job]:
    """The same on every rank. It refuses a grid that could not be finished, and writes nothing."""
    if not overwrite:
        refuse_foreign_results(out)
    progress = progress if ranks.leads else Progress()
    jobs = [
        Job(training, found, config, out, overwrite)
        for name, found in _datasets(config, data, progress, **opening).items()
        for training in config.trainings(name)
    ]
    left = list(compress(jobs, ranks.from_leader(lambda: _are_unfinished(jobs, out))))
    progress.note(f"{len(jobs) - len(left)} of {len(jobs)} networks are already done.")
    return left


def reproduce(
    config: Config,
    data: PathLike | None,
    out: PathLike,
    *,
    device: str | torch.device | None = None,
    download: bool = False,
    cache: PathLike | None = None,
    limits: Limits = DEFAULT_LIMITS,
    overwrite: bool = False,
    command: str = "",
    progress: Progress | None = None,
    compile: bool = False,
) -> Results:
    """Trains each network of a grid, and measures its accuracy and bounds on the test classes.

    Work that is already finished in `out` is kept and skipped. If a process group is initialised,
    its ranks share the networks among them.

    Args:
        config: the grid and its budget.
        data: the folder that holds the data sets, other than those that `config.data` places.
        out: the folder for runs, cells, tables and plots. All ranks must see the same one.
        device: by default a GPU if there is one.
        download: fetch missing data sets.
        cache: where decoded pictures are kept.
        limits: the largest files to accept.
        overwrite: replace the runs and cells that were made with other settings.
        command: a command line to record with the results.
        progress: `Progress(shown=True)` reports on standard error.
        compile: as in `protonet.train`.

    Returns:
        The `Results` of every cell in `out`. They are also written there, as `results.json`,
        `results.csv`, `results.md` and plots.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from wfsl_ext import experiments
        >>> for i in range(30):  # Ten classes of three pictures.
        ...     Path(f"shades/{i // 3}").mkdir(parents=True, exist_ok=True)
        ...     Image.new("L", (16, 16), 8 * i).save(f"shades/{i // 3}/{i}.png")
        >>> config = experiments.Config(
        ...     datasets=["folder"], size=16, backbones=["conv4"], training_shots=[1],
        ...     recipe={"episodes": 2}, pca_shots=[], test_shots=[1], episodes=20, bound_tasks=1,
        ... )
        >>> results = experiments.reproduce(config, "shades", "results", cache="cache")
        >>> [(cell.model, cell.test_shots) for _, cell in results.cells()]
        [('protonet', 1)]
    """
    out, ranks, progress = Path(out), Ranks.current(), progress or Progress()
    chosen = choose_device(device)
    opening = {"download": download, "cache": cache, "limits": limits}
    left = unfinished_jobs(config, data, out, ranks, progress, overwrite=overwrite, **opening)
    mine = left[ranks.rank :: ranks.size]
    for number, job in enumerate(mine, 1):
        rank = f" on rank {ranks.rank}" if ranks.size > 1 else ""
        progress.note(f"{job.training.name} ({number} of {len(mine)}{rank})")
        job.run(chosen, command, progress, compile)
    ranks.wait()
    return ranks.from_leader(lambda: _collect(out, overwrite))
