"""The commands of each stage that follows the build."""

import importlib.util
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpu_check.steps import Step

# With the build's log and the summary these leave eight files.
GPU_STAGES = ("tests", "memcheck", "racecheck", "training", "profile", "benchmarks")
EMULATOR_STAGES = ("tests", "training")

# The self-checks come first, since each names one op.
OP_TESTS = ("tests/_runtime/test_devices.py", "tests/ops", "tests/test_reported_faults.py")
TRAINING_TESTS = "tests/ops/test_training_steps.py"
_PROTONET_TESTS = "tests/protonet/test_gpu_training.py"
GPU_TESTS = "tests/ops/test_gpu.py"
_KERNEL_TESTS = ("tests/ops/test_cuda_kernels.py", "tests/ops/test_episodes_kernel.py")
# scripts/emulator-check runs these too, with no limit on its time.
_SLOW_TO_EMULATE = (
    "gradients", "products", "rounding", "soundness", "stability", "tight_cases", "twins",
)  # fmt: skip
_BENCHMARKS = [f"benchmarks/test_{name}.py" for name in ("ops", "episodes", "traffic", "stability")]

_ON_THE_KERNELS = ("-m", "cuda_kernels")
_ON_THE_GPU = ("--device", "cuda")
_MOST_WORKERS = 8
_USE_THE_GPU = (sys.executable, "-c", "import torch; torch.ones(9, device='cuda').sum().item()")


def _workers() -> int:
    """The twins run on the host, so more processes than one keep a GPU busier."""
    if importlib.util.find_spec("xdist") is None:
        return 0
    return min(_MOST_WORKERS, len(os.sched_getaffinity(0)) // 2)


class Stages:
    """Each public method gives the steps of the stage that it is named for."""

    def __init__(self, variables: Mapping[str, str], emulated: bool, extra: Sequence[str]) -> None:
        self._variables, self._emulated, self._extra = variables, emulated, extra

    def _pytest(self, name: str, *arguments: str, **variables: str) -> Step:
        # A sanitizer writes to the file descriptor, and then ends the process.
        options = "-q", "--capture=sys", "--tb=short", "--durations=10"
        plugins = "-p", "no:cacheprovider", "-p", "gpu_check.outcomes"
        command = sys.executable, "-m", "pytest", *options, *plugins, *arguments, *self._extra
        return Step(name, command, {**self._variables, **variables}, runs_tests=True)

    def tests(self) -> list[Step]:
        chosen = *OP_TESTS, *_ON_THE_KERNELS, f"--ignore={TRAINING_TESTS}", f"--ignore={GPU_TESTS}"
        if self._emulated:
            slow = [f"--deselect=tests/ops/test_{name}.py" for name in _SLOW_TO_EMULATE]
            return [self._pytest("ops", *chosen, *slow)]
        shared = [f"--numprocesses={workers}"] if (workers := _workers()) > 1 else []
        return [
            self._pytest("ops", *chosen, *shared, OMP_NUM_THREADS="2"),
            self._pytest("streams, graphs and sizes", GPU_TESTS),
        ]

    def _sanitized(self, tool: str, *options: str) -> list[Step]:
        sanitizer = "compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *options
        # Without torch's cache, each tensor is an allocation whose edges the sanitizer knows.
        step = self._pytest(
            tool, *_KERNEL_TESTS, *_ON_THE_KERNELS, PYTORCH_NO_CUDA_MEMORY_CACHING="1"
        )
        command = *sanitizer, "--kernel-name", "kns=wfsl", *step.command
        return [replace(step, command=command, probe=(*sanitizer, *_USE_THE_GPU))]

    def memcheck(self) -> list[Step]:
        # Our launches check every call to CUDA, and torch makes some that it expects to fail.
        return self._sanitized("memcheck", "--report-api-errors", "no")

    def racecheck(self) -> list[Step]:
        return self._sanitized("racecheck")

    def training(self) -> list[Step]:
        return [self._pytest("training", TRAINING_TESTS, _PROTONET_TESTS, *_ON_THE_KERNELS)]

    def profile(self) -> list[Step]:
        sections = "--section", "SpeedOfLight", "--section", "Occupancy"
        ncu = "ncu", "--clock-control", "none", *sections
        ours = "--kernel-name-base", "mangled", "--kernel-name", "regex:wfsl"
        each_once = sys.executable, "benchmarks/profiled_calls.py", "cuda"
        return [
            self._pytest("times", "benchmarks/test_profile.py", *_ON_THE_GPU),
            Step(
                "hardware counters",
                (*ncu, *ours, *each_once),
                self._variables,
                probe=(*ncu, *_USE_THE_GPU),
                is_optional=True,
            ),
        ]

    def benchmarks(self) -> list[Step]:
        target = self._pytest("target", _BENCHMARKS[0], *_ON_THE_GPU, "-m", "target")
        # Compiling every other op's peers would take longer than a stage may.
        quick = "-m", "not target", "-k", "not compile and not loop and not single and not import"
        return [
            replace(target, quotes="target"),
            self._pytest(
                "other ops", *_BENCHMARKS, "benchmarks/test_costs.py", *_ON_THE_GPU, *quick
            ),
        ]
