"""Runs a command until a deadline, and lets it report before it is killed."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import TextIO

from gpu_check import ROOT

SECONDS_TO_REPORT = 20.0


def _signal_group(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def run_until(
    deadline: float, command: Sequence[str], variables: Mapping[str, str], log: TextIO
) -> int | None:
    """The command's exit status, or None if it was still running at the deadline."""
    process = subprocess.Popen(
        command,
        cwd=ROOT,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        preexec_fn=os.setpgrp,  # So that a signal reaches its compilers and workers too.
    )
    try:
        return process.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        return None
    finally:
        try:
            if process.poll() is None:
                _signal_group(process, signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(SECONDS_TO_REPORT)
        finally:
            _signal_group(process, signal.SIGKILL)
            process.poll()
