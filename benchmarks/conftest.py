"""Options, the timing fixture, and the closing table of ratios."""

import os
import shutil
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch

import wfsl_ext

OURS = "wfsl_ext"
COPY = "copy, mini"

# (op, threads) -> shape -> contender -> seconds
_times: dict[tuple[str, int], dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))


# threads -> what ran -> bytes a second
_rates: dict[int, dict[str, float]] = defaultdict(dict)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="add one thread, and every op and shape")
    parser.addoption("--device", default="cpu", help="cpu, or a CUDA device")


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
def device(request: pytest.FixtureRequest) -> torch.device:
    torch.set_float32_matmul_precision("highest")  # No TF32 for the peers: we use none.
    return torch.device(request.config.getoption("--device", "cpu"))


@pytest.fixture
def compiled() -> Callable[..., Any]:
    def compile_afresh(function: Callable[..., Any]) -> Callable[..., Any]:
        if not shutil.which(os.environ.get("CXX", "g++")):
            pytest.skip("torch.compile needs a C++ compiler")
        torch.compiler.reset()
        return torch.compile(function, fullgraph=True, dynamic=False)

    return compile_afresh


def _time_with_events(benchmark: Any, call: Callable[[], Any]) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    seconds = []

    def timed() -> None:
        start.record()
        call()
        stop.record()
        stop.synchronize()
        seconds.append(start.elapsed_time(stop) / 1e3)

    benchmark.pedantic(timed, rounds=10)
    return statistics.median(seconds)


@pytest.fixture
def measure(benchmark: Any, threads: int, device: torch.device) -> Callable[..., Any]:
    """Times `call`, after a first call that may compile, and returns its result.

    With a contender the time goes to the table of ratios, and with the `size` in bytes that the
    call must move, to the list of rates.
    """

    def run(op: str, shape: str, contender: str, call: Callable[[], Any], size: int = 0) -> Any:
        result = call()
        benchmark.group = f"{op}: {shape}, threads={threads}"
        if device.type == "cuda":
            with torch.cuda.device(device):
                seconds = _time_with_events(benchmark, call)
        else:
            benchmark(call)
            seconds = benchmark.stats.stats.median if benchmark.stats else None
        if seconds and size:
            _rates[threads][f"{op}, {shape}"] = size / seconds
        if seconds and contender:
            _times[op, threads][shape][contender] = seconds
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
    for count, rates in _rates.items():
        terminalreporter.section(f"memory traffic, threads={count}")
        for name, rate in rates.items():
            share = f"{rate / rates[COPY]:6.0%} of a copy's" if COPY in rates else ""
            terminalreporter.write_line(f"{name:<28}{rate / 1e9:8.1f} GB/s{share}")
    terminalreporter.section("speed-up over the fastest peer (and our median time)")
    terminalreporter.write_line(str(wfsl_ext.build_info()))
    for row in rows:
        terminalreporter.write_line("  ".join(map(str.ljust, row, widths)).rstrip())
