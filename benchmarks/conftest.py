"""Options, the timing fixture, and the closing table of ratios."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch

import wfsl_ext

OURS = "wfsl_ext"

# (op, threads) -> shape -> contender -> seconds
_times: dict[tuple[str, int], dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="add one thread, and every op and shape")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "full: runs only under --full")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    counts = [torch.get_num_threads()]
    if metafunc.config.getoption("--full", False) and counts != [1]:
        counts.append(1)
    metafunc.parametrize("threads", counts, indirect=True, ids="threads={}".format, scope="session")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--full", False):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def threads(request: pytest.FixtureRequest) -> Iterator[int]:
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


@pytest.fixture
def device() -> torch.device:
    return torch.device("cpu")


@pytest.fixture
def compiled() -> Callable[..., Any]:
    def compile_afresh(function: Callable[..., Any]) -> Callable[..., Any]:
        if not shutil.which(os.environ.get("CXX", "g++")):
            pytest.skip("torch.compile needs a C++ compiler")
        torch.compiler.reset()
        return torch.compile(function, fullgraph=True, dynamic=False)

    return compile_afresh


@pytest.fixture
def measure(benchmark: Any, threads: int) -> Callable[..., Any]:
    """Times `call` for the table, after a first call that may compile, and returns its result."""

    def run(op: str, shape: str, contender: str, call: Callable[[], Any]) -> Any:
        result = call()
        benchmark.group = f"{op}: {shape}, threads={threads}"
        benchmark(call)
        if benchmark.stats:
            _times[op, threads][shape][contender] = benchmark.stats.stats.median
        return result

    return run


def _cell(times: dict[str, float]) -> str:
    peers = {name: seconds for name, seconds in times.items() if name != OURS}
    if OURS not in times or not peers:
        return ""
    best = min(peers, key=peers.__getitem__)
    return f"{peers[best] / times[OURS]:.2f}x {best} ({times[OURS] * 1e3:.3g} ms)"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any) -> None:
    if not _times:
        return
    shapes = list(dict.fromkeys(shape for by_shape in _times.values() for shape in by_shape))
    rows = [["op", "threads", *shapes]] + [
        [op, str(count), *(_cell(by_shape.get(shape, {})) for shape in shapes)]
        for (op, count), by_shape in _times.items()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    terminalreporter.section("speed-up over the fastest peer (and our median time)")
    terminalreporter.write_line(str(wfsl_ext.build_info()))
    for row in rows:
        terminalreporter.write_line("  ".join(map(str.ljust, row, widths)).rstrip())
