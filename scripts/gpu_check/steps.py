"""Runs one command of a stage, and judges it."""

import re
import shlex
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TextIO

from gpu_check.outcomes import RECORD_VARIABLE, Outcomes
from gpu_check.processes import run_until

_MOST_TESTS_NAMED = 8
_LINES_OF_A_FAILURE = 6
_SECONDS_TO_PROBE = 90.0


@dataclass(frozen=True)
class Step:
    """One command, and the variables that it gets beside ours.

    Attributes:
        runs_tests: the command is pytest with our plugin, and fails unless a test passes.
        probe: a command that shows whether the tool works on this machine, without our kernels.
        is_optional: a failed probe leaves the step out, and does not fail it.
        quotes: the title of a section of pytest's output that belongs in the summary.
    """

    name: str
    command: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    runs_tests: bool = False
    probe: Sequence[str] = ()
    is_optional: bool = False
    quotes: str = ""


class Verdict(NamedTuple):
    passed: bool
    lines: list[str]


def _logged(
    command: Sequence[str], variables: Mapping[str, str], log: TextIO, deadline: float
) -> tuple[int | None, str]:
    """The exit status, and what the command added to the log."""
    print(f"\n$ {shlex.join(command)}", file=log, flush=True)
    start = Path(log.name).stat().st_size
    if shutil.which(command[0]):
        status = run_until(deadline, command, variables, log)
    else:
        status = 127
        print(f"{command[0]} is not installed", file=log, flush=True)
    return status, Path(log.name).read_bytes()[start:].decode(errors="replace")


def _last_lines(output: str) -> list[str]:
    return [line for line in output.splitlines() if line.strip()][-_LINES_OF_A_FAILURE:]


def _section(title: str, output: str) -> list[str]:
    found = re.search(rf"^=+ {re.escape(title)}.* =+\n((?:[^=\n].*\n)*)", output, re.MULTILINE)
    return found[1].splitlines() if found else []


def _test_lines(outcomes: Outcomes) -> list[str]:
    # In order: after a fault on the device every later test fails, and the first is the cause.
    named = [f"failed: {test}: {reason}" for test, reason in outcomes.failed.items()]
    lines = named[:_MOST_TESTS_NAMED]
    if len(named) > len(lines):
        lines.append(f"and {len(named) - len(lines)} more, which the log names")
    lines += [f"did not finish: {test}" for test in outcomes.unfinished]
    reasons = Counter(outcomes.skipped.values())
    return lines + [f"skipped {count}: {reason}" for reason, count in reasons.items()]


def _judge(step: Step, status: int | None, outcomes: Outcomes, output: str) -> Verdict:
    faults = []
    if status != 0:
        faults.append("ran out of time" if status is None else f"exit status {status}")
    if step.runs_tests and not outcomes.passed:
        faults.append("no test passed")
    counts = [f"{len(tests)} {outcome}" for outcome, tests in vars(outcomes).items() if tests]
    details = _test_lines(outcomes) + (_section(step.quotes, output) if step.quotes else [])
    if faults and not outcomes.failed:
        details += _last_lines(output)
    headline = f"{step.name}: {', '.join(counts + faults) or 'done'}"
    return Verdict(not faults, [headline, *(f"  {line}" for line in details)])


def run_step(step: Step, log: TextIO, deadline: float) -> Verdict:
    if time.monotonic() >= deadline:
        return Verdict(False, [f"{step.name}: no time was left"])
    if step.probe:
        soon = min(deadline, time.monotonic() + _SECONDS_TO_PROBE)
        status, output = _logged(step.probe, step.variables, log, soon)
        if status != 0:
            headline = f"{step.name}: not run, since {step.probe[0]} does not work on this machine"
            return Verdict(step.is_optional, [headline, *(f"  {x}" for x in _last_lines(output))])
    with tempfile.NamedTemporaryFile() as record:
        variables = {**step.variables, RECORD_VARIABLE: record.name}
        status, output = _logged(step.command, variables, log, deadline)
        return _judge(step, status, Outcomes.read(Path(record.name)), output)
