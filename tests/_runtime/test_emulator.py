"""The emulator can fail: it catches each kind of fault that it is trusted to catch."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def run_kernel(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the emulator needs Linux and g++")
    program = tmp_path_factory.mktemp("emulator") / "faulty_kernels"
    sources = ["tests/faulty_kernels.cpp", "csrc/cuda/emulator/emulator.cpp"]
    flags = ["-std=c++17", "-O1", "-Icsrc", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    subprocess.run(["g++", *flags, *sources, "-o", program], cwd=ROOT, check=True)
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    return lambda fault: subprocess.run(
        [program, fault], env=environment, capture_output=True, text=True, check=False
    )


def test_a_correct_kernel_passes(run_kernel):
    result = run_kernel("none")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("missing-barrier", "wrong result"),
        ("missing-wait", "wrong result"),
        ("unaligned-copy", "misaligned address"),
        ("global-overrun", "heap-buffer-overflow"),
        ("shared-overrun", "heap-buffer-overflow"),
        ("divergent-barrier", "only part of a block reached a barrier"),
        ("divergent-shuffle", "only part of a warp reached a shuffle"),
    ],
)
def test_a_planted_fault_is_caught(fault, symptom, run_kernel):
    result = run_kernel(fault)
    assert result.returncode != 0
    assert symptom in result.stderr
