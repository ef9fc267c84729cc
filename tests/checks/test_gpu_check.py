"""scripts/gpu-check fails when it should, always leaves a summary, and needs few packages."""

import os
import sys
import time
from dataclasses import replace

import pytest

from gpu_check import ROOT, build, processes
from gpu_check.__main__ import main
from gpu_check.session import run_stages, stage_of
from gpu_check.stages import GPU_STAGES, OP_TESTS, Stages
from gpu_check.steps import Step, Verdict
from wfsl_ext import _native

pytestmark = pytest.mark.slow

VARIABLES = {
    "PYTHONPATH": os.pathsep.join([str(ROOT / "scripts"), os.environ.get("PYTHONPATH", "")]),
    "PYTEST_ADDOPTS": "",
    "PYTEST_XDIST_WORKER": "",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}
PYTEST = "-q", "-p", "no:cacheprovider", "-p", "gpu_check.outcomes"

# Hides what the package and its tests install, other than torch and NumPy.
BARE_PYTEST = """
import sys, pytest
hidden = "PIL cpuinfo faiss h5py hypothesis matplotlib ot pandas pyarrow pydantic rich safetensors"
class Hider:
    def find_spec(name, *_):
        if name in [*hidden.split(), "scipy", "sklearn", "typer"]:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
sys.meta_path.insert(0, Hider)
sys.exit(pytest.main(sys.argv[1:]))
"""


def python(code, *arguments, **options):
    return Step("step", [sys.executable, "-c", code, *arguments], VARIABLES, **options)


@pytest.fixture
def check(tmp_path):
    def run(seconds=300, **stages):
        logs = tmp_path / "logs"
        passed = run_stages({name: stage_of([s]) for name, s in stages.items()}, logs, seconds)
        return passed, (logs / "summary.txt").read_text()

    return run


@pytest.fixture
def step_with(tmp_path):
    def make(tests):
        (path := tmp_path / "test_it.py").write_text(f"import os, pytest\n{tests}")
        command = sys.executable, "-m", "pytest", *PYTEST, f"--rootdir={tmp_path}", str(path)
        return Step("step", command, VARIABLES, runs_tests=True)

    return make


def test_the_op_tests_need_only_torch_numpy_and_pytest(check):
    chosen = "-k", f"{_native.active_isa()} and (passes_its_check or twins_predictions)"
    options = "--assert=plain", *chosen
    passed, summary = check(
        tests=python(BARE_PYTEST, *PYTEST, *OP_TESTS, *options, runs_tests=True)
    )
    assert passed, summary
    assert summary.splitlines()[1:] == [f"   step: {len(_native.OPS) + 1} passed"]


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ("", "no test passed"),
        ("def test_a(): pytest.skip('needs a GPU')", "skipped 1: needs a GPU"),
        ("def test_a(): pass\ndef test_radii(): assert 0", "test_radii: assert 0"),
        ("def test_a(): pass\ndef test_radii(): os._exit(1)", "did not finish: "),
    ],
    ids=["none", "only skipped", "failed", "crashed"],
)
def test_a_stage_fails_and_says_why(tests, words, check, step_with):
    passed, summary = check(tests=step_with(tests), later=python("pass"))
    assert not passed
    assert "== tests: FAILED" in summary
    assert words in summary
    assert "== later: passed" in summary


def test_a_section_of_the_output_goes_into_the_summary(check):
    output = "=== target: ours ===\nwide met\n=== slowest ===\nother"
    passed, summary = check(benchmarks=python(f"print({output!r})", quotes="target"))
    assert passed
    assert summary.splitlines()[1:] == ["   step: done", "     wide met"]


def test_a_slow_command_is_interrupted_and_then_killed(check, monkeypatch):
    monkeypatch.setattr(processes, "SECONDS_TO_REPORT", 0.5)
    deaf = "trap 'echo heard it' INT; while true; do sleep 0.1; done"
    passed, summary = check(1, slow=Step("step", ["sh", "-c", deaf]), later=python("pass"))
    assert not passed
    assert "ran out of time" in summary
    assert "heard it" in summary
    assert "no time was left" in summary


def test_ctrl_c_leaves_a_summary(tmp_path):
    def interrupted(*_):
        raise KeyboardInterrupt

    stages = {"build": lambda *_: Verdict(True, []), "tests": interrupted, "later": interrupted}
    assert not run_stages(stages, tmp_path, 60)
    assert (tmp_path / "summary.txt").read_text().splitlines()[1:] == [
        "== tests: started, and did not finish; see tests.log",
        "== later: not run",
    ]


@pytest.mark.parametrize("is_optional", [False, True])
def test_a_tool_that_refuses_the_device_is_named(is_optional, check):
    probe = "sh", "-c", "echo Device not supported; exit 1"
    passed, summary = check(tool=replace(python("pass"), probe=probe, is_optional=is_optional))
    assert passed == is_optional
    assert "not run, since sh does not work on this machine\n     Device not supported" in summary


def test_the_stages_name_files_that_exist_and_leave_eight():
    stages = Stages({}, emulated=False, extra=())
    words = [word for name in GPU_STAGES for s in getattr(stages, name)() for word in s.command]
    paths = {word.removeprefix("--ignore=") for word in words if word.endswith(".py")}
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert len(["summary", "build", *GPU_STAGES]) <= 8
    with pytest.raises(SystemExit):
        main(["--emulator", "--stages", "racecheck"])


def test_a_build_is_reused_until_a_native_source_changes(tmp_path, monkeypatch):
    kernel, module = tmp_path / "csrc" / "radii.cuh", tmp_path / "python" / "wfsl_ext" / "ops.py"
    for path in (kernel, module):
        path.parent.mkdir(parents=True)
        path.write_text("first")
    made, steps = build.Build(tmp_path / "site", emulated=False), []
    (made.site / "wfsl_ext").mkdir(parents=True)
    monkeypatch.setattr(build, "ROOT", tmp_path)
    monkeypatch.setattr(build, "run_step", lambda step, *_: steps.append(step) or Verdict(True, []))

    def compiles():
        steps.clear()
        made.make(None, time.monotonic())
        return steps[0].name == "compile"

    assert compiles()
    assert steps[0].variables["CUDAFLAGS"].endswith("-lineinfo")
    assert steps[1].variables["WFSL_FORCE_KERNELS"] == "1"
    module.write_text("second")
    assert not compiles()
    assert (made.site / "wfsl_ext" / "ops.py").read_text() == "second"
    kernel.write_text("second")
    assert compiles()
