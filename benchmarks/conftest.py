"""Options, the timing fixture, and the closing table of ratios."""

import os
import shutil
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch

import wfsl_ext
from summary import Match, Summary
from timing import Call, in_turns, seconds_of
from workloads import CPU_TARGETS, DISTANCES_TARGETS, GPU_TARGETS, TARGET_OP

_summary = Summary()
_tables: dict[str, list[str]] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--full", action="store_true", help="every op, shape and study, at one thread too"
    )
    parser.addoption("--device", default="cpu", help="cpu, or a CUDA device")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "full: runs only under --full")
    config.addinivalue_line("markers", "long: on the CPU, runs only under --full")
    config.addinivalue_line("markers", "target: measures the speed-up that a GPU should give")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "threads" not in metafunc.fixturenames:
        return
    counts = [torch.get_num_threads()]
    if counts != [1] and metafunc.config.getoption("--device", "cpu") == "cpu":
        counts.append(1)
    metafunc.parametrize("threads", counts, indirect=True, ids="threads={}".format, scope="session")


def _needs_full(item: Any) -> bool:
    threads = item.callspec.params.get("threads") if hasattr(item, "callspec") else None
    if threads not in (None, torch.get_num_threads()):
        return True
    if item.get_closest_marker("long") and item.config.getoption("--device", "cpu") == "cpu":
        return True
    return item.get_closest_marker("full") is not None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--full", False):
        config.hook.pytest_deselected(items=list(filter(_needs_full, items)))
        items[:] = [item for item in items if not _needs_full(item)]


@pytest.fixture(scope="session")
def threads(request: pytest.FixtureRequest) -> Iterator[int]:
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


@pytest.fixture
def device(request: pytest.FixtureRequest) -> torch.device:
    torch.set_float32_matmul_precision("highest")  # No TF32 for the peers: we use none.
    return torch.device(request.config.getoption("--device", "cpu"))


@pytest.fixture
def compiled() -> Callable[..., Any]:
    def compile_afresh(function: Callable[..., Any], dynamic: bool = False) -> Callable[..., Any]:
        if not shutil.which(os.environ.get("CXX", "g++")):
            pytest.skip("torch.compile needs a C++ compiler")
        torch.compiler.reset()
        return torch.compile(function, fullgraph=True, dynamic=dynamic)

    return compile_afresh


@pytest.fixture
def summary() -> Summary:
    return _summary


@pytest.fixture
def tables() -> dict[str, list[str]]:
    """Further tables to close the run with: the lines of each, by its title."""
    return _tables


@pytest.fixture
def measure(benchmark: Any, threads: int, device: torch.device) -> Callable[..., Any]:
    """Times `call`, after a first call that may compile, and returns its result.

    A peer's call also takes turns with `ours`, for the table of ratios.
    """

    def run(op: str, shape: str, contender: str, call: Call, ours: Call | None = None) -> Any:
        result = call()
        benchmark.group = f"{op}: {shape}, threads={threads}"
        benchmark((lambda: seconds_of(call, device)) if device.type == "cuda" else call)
        if ours and benchmark.enabled:
            ours()
            their_seconds, our_seconds = in_turns([call, ours], device)
            match = Match(their_seconds / our_seconds, contender, our_seconds)
            _summary.add_match(op, threads, shape, match)
        return result

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    targets = {TARGET_OP: GPU_TARGETS}
    if config.getoption("--device", "cpu") == "cpu":
        of_main_call = CPU_TARGETS.get(wfsl_ext.build_info()["cpu_isa"], {})
        targets = {"distances": DISTANCES_TARGETS, TARGET_OP: of_main_call}
    for title, lines in [
        ("memory traffic on the mini shape", _summary.traffic),
        ("speed-up over the fastest peer (and our median time)", _summary.ratios()),
        *_tables.items(),
        *(
            (f"target: {op}, against the best peer", _summary.against(op, targets[op]))
            for op in targets
        ),
    ]:
        if lines:
            terminalreporter.section(title)
            terminalreporter.write_line("\n".join(lines))


def pytest_report_header() -> str:
    return f"wfsl_ext: {wfsl_ext.build_info()}"
