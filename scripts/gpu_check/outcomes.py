"""A pytest plugin that records each outcome as it comes, so that a crash or a kill loses none."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

RECORD_VARIABLE = "WFSL_CHECK_OUTCOMES"


def _record(test: str, outcome: str, reason: str = "") -> None:
    if not os.environ.get("PYTEST_XDIST_WORKER"):  # The workers' reports reach their controller.
        with open(os.environ[RECORD_VARIABLE], "a", encoding="utf-8") as record:
            print(json.dumps([test, outcome, reason]), file=record)


def _reason(report: Any) -> str:
    if report.skipped and isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None:
        return str(crash.message).partition("\n")[0]
    return str(report.longrepr or "").strip().rpartition("\n")[2]


def pytest_runtest_logstart(nodeid: str) -> None:
    _record(nodeid, "unfinished")


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" or not report.passed:
        _record(report.nodeid, report.outcome, _reason(report))


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _record(report.nodeid, report.outcome, _reason(report))


@dataclass
class Outcomes:
    """The tests by how they ended, in order, each with the reason if there is one."""

    passed: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    unfinished: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, record: Path) -> "Outcomes":
        # What follows the last line break is empty, or a line that a kill cut short.
        lines = record.read_text("utf-8").split("\n")[:-1]
        latest = {test: (outcome, reason) for test, outcome, reason in map(json.loads, lines)}
        outcomes = cls()
        for test, (outcome, reason) in latest.items():
            getattr(outcomes, outcome)[test] = reason
        return outcomes
