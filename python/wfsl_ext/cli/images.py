"""What the commands that read pictures share."""

import ctypes
import os
import platform
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from wfsl_ext.progress import Progress

DATASETS = "omniglot, miniimagenet, tieredimagenet, cifar-fs or folder"

Data = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the data set.")]
Download = Annotated[bool, typer.Option("--download", help="Fetch missing files into DIR.")]
Cache = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="For decoded pictures. Default: $WFSL_CACHE, ~/.cache/wfsl."),
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="cpu, cuda, ... Default: a GPU if there is one.")
]

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """glibc gives large blocks back at once, and faulting them in again slows every episode."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def leader_progress() -> "Progress":
    from wfsl_ext.progress import Progress

    return Progress(shown=os.environ.get("RANK", "0") == "0")
