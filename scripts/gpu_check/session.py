"""Runs stages one after another, and keeps the summary on disk true at every moment."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from gpu_check.steps import Step, Verdict, run_step

# With the time that an interrupted command gets to report, this is under ten minutes.
SECONDS_A_STAGE = 540.0

# Takes its log and its deadline.
Stage = Callable[[TextIO, float], Verdict]


def stage_of(steps: Sequence[Step]) -> Stage:
    """A step that fails does not stop the next."""

    def run(log: TextIO, deadline: float) -> Verdict:
        verdicts = [run_step(step, log, deadline) for step in steps]
        lines = [line for verdict in verdicts for line in verdict.lines]
        return Verdict(all(verdict.passed for verdict in verdicts), lines)

    return run


def run_stages(stages: Mapping[str, Stage], logs: Path, seconds: float) -> bool:
    """Whether every stage passed within `seconds` in all. Only a failed build stops the others."""
    entries, passed = {name: f"== {name}: not run\n" for name in stages}, []
    end = time.monotonic() + seconds

    def note(name: str, state: str, lines: Sequence[str] = ()) -> None:
        entries[name] = "".join([f"== {name}: {state}\n", *(f"   {line}\n" for line in lines)])
        (logs / "summary.txt").write_text("".join(entries.values()), "utf-8")

    logs.mkdir(parents=True, exist_ok=True)
    for name in stages:
        (logs / f"{name}.log").unlink(missing_ok=True)
    for name, stage in stages.items():
        note(name, f"started, and did not finish; see {name}.log")
        start = time.monotonic()
        try:
            with open(logs / f"{name}.log", "a", encoding="utf-8") as log:
                verdict = stage(log, min(end, start + SECONDS_A_STAGE))
        except KeyboardInterrupt:
            print(entries[name], end="")
            break
        state = "passed" if verdict.passed else "FAILED"
        note(name, f"{state} in {time.monotonic() - start:.0f} s", verdict.lines)
        print(entries[name], end="", flush=True)
        if verdict.passed:
            passed.append(name)
        elif name == "build":
            break
    print(f"{len(passed)} of {len(stages)} stages passed. The logs are in {logs}")
    return len(passed) == len(stages)
