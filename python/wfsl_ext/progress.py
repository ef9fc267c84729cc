"""Shows long work on standard error: as bars in a terminal, and as plain lines in a log."""

import contextlib
import time
from collections.abc import Iterator

from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 30


class Task:
    """One piece of work under way."""

    def __init__(self, display: progress.Progress, name: str, total: int | None, done: int) -> None:
        self._display, self._name, self._total, self._done = display, name, total, done
        self._id = display.add_task(name, total=total, completed=done, detail="")
        self._last_line = time.monotonic()

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self._done += amount
        console = self._display.console
        if console.is_terminal:
            self._display.update(self._id, completed=self._done, detail=detail)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            total = f" of {self._total:,}" if self._total else ""
            console.print(f"{self._name}: {self._done:,}{total} {detail}".rstrip())


class Progress:
    """Silent unless `shown`. Processes that share a terminal cannot each draw `bars` in it."""

    def __init__(self, shown: bool = False, *, bars: bool = True) -> None:
        self._console = Console(
            stderr=True,
            quiet=not shown,
            force_terminal=None if bars and shown else False,
            markup=False,
            highlight=False,
            emoji=False,
            soft_wrap=True,
        )

    def note(self, message: str) -> None:
        self._console.print(message)

    @contextlib.contextmanager
    def task(
        self, name: str, total: int | None, *, done: int = 0, in_bytes: bool = False
    ) -> Iterator[Task]:
        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn() if in_bytes else progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=2,
        )
        with display if self._console.is_terminal else contextlib.nullcontext():
            yield Task(display, name, total, done)
