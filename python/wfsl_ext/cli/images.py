"""What the commands that read pictures share."""

import ctypes
import platform
from pathlib import Path
from typing import Annotated, Any

import typer

from wfsl_ext.cli.options import option

DATASETS = "omniglot, miniimagenet, tieredimagenet, cifar-fs or folder"

Data = Annotated[Path, option("DIR", "The folder that holds the data set.")]
Download = Annotated[bool, typer.Option("--download", help="Fetch missing files into DIR.")]
Cache = Annotated[
    Path | None,
    option("DIR", "Where to keep decoded pictures. Default: $WFSL_CACHE, or ~/.cache/wfsl."),
]
WhiteLevel = Annotated[
    float | None,
    option("VALUE", "White in 16-bit pictures, such as 4095. Default: as trained, or 65535."),
]
Device = Annotated[str | None, option("NAME", "cpu, cuda, ... Default: a GPU if there is one.")]
ValidateEvery = Annotated[
    int | None, option("N", "Episodes per validation, or 0 for none. Default: 500.")
]
ValidationPictures = Annotated[
    int | None, option("N", "Validate on so many pictures of each class. Default: all.")
]
Precision = Annotated[str | None, option("TYPE", "Train in float32 (the default) or bfloat16.")]
Compile = Annotated[
    bool, typer.Option("--compile", help="Train through torch.compile and, on a GPU, CUDA graphs.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Time a few steps, and print the plan and its duration.")
]

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def budget_option(metavar: str, meaning: str) -> Any:
    return option(metavar, f"{meaning} By default the budget sets it.")


def keep_freed_memory() -> None:
    """glibc gives large blocks back at once, and faulting them in again slows every episode."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
