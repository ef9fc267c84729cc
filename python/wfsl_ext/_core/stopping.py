"""Keeps SIGTERM and SIGHUP, which end Python with no clean-up, from leaving files behind.

A handler runs only between Python's steps, so each is set just for as long as it is needed.
Otherwise a process that waits in native code, as a rank does, could not be stopped.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

_STOPS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_clean_ups: list[Callable[[], object]] = []


def _stop(number: int, _: object) -> None:
    for clean_up in _clean_ups[::-1]:
        with contextlib.suppress(OSError):
            clean_up()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # A container's first process survives its own signal.


@contextlib.contextmanager
def _handling(
    numbers: list[signal.Signals], handler: Callable[[int, object], None]
) -> Iterator[None]:
    """A signal that the program handles or ignores is left to it."""
    with contextlib.ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler, _stop):
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextlib.contextmanager
def finally_even_if_stopped(clean_up: Callable[[], object]) -> Iterator[None]:
    """Cleans up as the block ends, or before a signal ends the process."""
    with _handling(_STOPS, _stop), contextlib.ExitStack() as stack:
        _clean_ups.append(clean_up)
        stack.callback(_clean_ups.remove, clean_up)
        stack.callback(clean_up)
        yield


@contextlib.contextmanager
def stops_delayed() -> Iterator[None]:
    """For a short step that must not be left half done, even by Ctrl-C."""
    caught: list[int] = []
    try:
        with _handling([*_STOPS, signal.SIGINT], lambda number, _: caught.append(number)):
            yield
    finally:
        for number in caught:
            signal.raise_signal(number)
