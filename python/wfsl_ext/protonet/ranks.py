"""The processes that share a job, and the device that each one uses."""

import contextlib
import os
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch
from torch import distributed

from wfsl_ext._core.spelling import keyword
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress

T = TypeVar("T")

# A rank with no cell left waits for the others' training. torchrun ends them all if one dies.
_TIMEOUT = timedelta(days=14)


class Ranks(NamedTuple):
    rank: int = 0
    size: int = 1

    @staticmethod
    def current() -> "Ranks":
        if distributed.is_available() and distributed.is_initialized():
            return Ranks(distributed.get_rank(), distributed.get_world_size())
        return Ranks()

    @staticmethod
    def launched() -> "Ranks":
        """As torchrun started them, even before the process group is joined."""
        return Ranks(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, work: Callable[[], T]) -> T:
        """Runs on rank 0 alone. Every rank gets its result, or raises its `InputError`."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome = [work()]
            except InputError as error:
                outcome = [error]
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], InputError):
            raise outcome[0]
        return outcome[0]

    def wait(self) -> None:
        if self.size > 1:
            distributed.all_reduce(torch.zeros(1))  # On the CPU, so no GPU spins meanwhile.


def leader_progress() -> Progress:
    return Progress(shown=Ranks.launched().leads)


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """By default this rank's GPU, or else the CPU."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"the device {str(name)!r} cannot be used ({cause:.200})") from None
    return device


@contextlib.contextmanager
def process_group(device: torch.device) -> Iterator[Ranks]:
    """Joins the other processes that torchrun started, if there are any."""
    if Ranks.launched().size == 1:
        yield Ranks()
        return
    if device.type == "cuda":
        if device.index != int(os.environ.get("LOCAL_RANK", 0)):
            any_gpu = keyword("device", "cuda")
            raise InputError(f"under torchrun each rank takes its own GPU; pass {any_gpu}")
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_TIMEOUT)
    try:
        yield Ranks.current()
    finally:
        distributed.destroy_process_group()
