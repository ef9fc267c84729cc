"""Shows long work on standard error: as bars in a terminal, and as plain lines in a log."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 30


def duration_in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


class Task:
    """One piece of work under way, as `Progress.task` gives it."""

    def __init__(self, display: progress.Progress, name: str, total: int | None, done: int) -> None:
        self._display, self._name, self._total, self._done = display, name, total, done
        self._id = display.add_task(
            name, total=total, completed=done, count=self._count(), detail=""
        )
        self._started = self._last_line = time.monotonic()
        self._done_at_start = done
        self._work: Callable[[int], int] = int

    def _count(self) -> str:
        return f"{self._done:,} of {self._total:,}" if self._total else f"{self._done:,}"

    def _line(self, detail: str) -> str:
        line, work = f"{self._name}: {self._count()}", self._work(self._done)
        if self._total:
            seconds = time.monotonic() - self._started
            pace = seconds / max(1, work - self._work(self._done_at_start))
            left = duration_in_words(pace * max(0, self._work(self._total) - work))
            line += f", {left} left at this pace"
        return f"{line}, {detail}" if detail else line

    def weigh(self, work: Callable[[int], int]) -> None:
        """Makes the bar and the time left follow `work(n)`, the cost of the first n steps."""
        self._work = work
        total = self._total and work(self._total)
        self._display.reset(self._id, total=total, completed=work(self._done))

    def advance(self, amount: int = 1, detail: str = "") -> None:
        """Counts `amount` more steps as done, and shows `detail` beside the count."""
        self._done += amount
        console = self._display.console
        if console.is_terminal:
            work = self._work(self._done)
            self._display.update(self._id, completed=work, count=self._count(), detail=detail)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            console.print(self._line(detail))


class Progress:
    """Reports long work, such as training, on standard error.

    A terminal gets a bar for each task. A log gets a plain line every 30 seconds.

    Args:
        shown: whether to report anything. By default it is silent.
        bars: whether a terminal gets bars. Turn them off for processes that share one terminal.

    Example:
        >>> from wfsl_ext.progress import Progress
        >>> progress = Progress(shown=True)
        >>> with progress.task("Counting", total=3) as task:
        ...     for step in range(3):
        ...         task.advance(detail=f"step {step}")
        >>> progress.note("Done.")
    """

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
        """Prints one line, if progress is shown."""
        self._console.print(message)

    @contextlib.contextmanager
    def task(
        self, name: str, total: int | None, *, done: int = 0, in_bytes: bool = False
    ) -> Iterator[Task]:
        """Gives a `Task`, whose progress is shown until the `with` block ends.

        Args:
            name: what the work is called.
            total: the number of steps, or None if it is not known.
            done: the steps that are already done, as when work is resumed.
            in_bytes: show the steps as a size, as for a download.
        """
        count = progress.TextColumn("{task.fields[count]}")
        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn() if in_bytes else count,
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=2,
        )
        with display if self._console.is_terminal else contextlib.nullcontext():
            yield Task(display, name, total, done)
