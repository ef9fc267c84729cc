"""Which GPUs a build is for, with stand-ins for nvcc and for the driver's list of GPUs."""

import shutil
import subprocess
from pathlib import Path

import pytest

CMAKE = shutil.which("cmake")
pytestmark = pytest.mark.skipif(CMAKE is None, reason="needs CMake")

CHOICE = Path(__file__).parents[2] / "cmake" / "gpus.cmake"
NVCC_12_0, NVCC_13 = (60, 70, 75, 80, 86, 89, 90), (75, 80, 86, 89, 90, 100, 120)
BY_PIP = {"PIP_BUILD_TRACKER": "folder"}
ALL = "75-real 80-real 90-real 100-real 120-real 80-virtual"


@pytest.fixture
def choose(tmp_path):
    def program(name, lines, status=0):
        echoes = "".join(f"echo '{line}'\n" for line in lines)
        (tmp_path / name).write_text(f"#!/bin/sh\n{echoes}exit {status}\n")
        (tmp_path / name).chmod(0o755)

    def run(gpus, known=NVCC_13, variables=BY_PIP, status=0):
        program("nvcc", [f"sm_{number}" for number in known])
        if gpus is not None:
            program("nvidia-smi", gpus, status)
        script = tmp_path / "choose.cmake"
        script.write_text(
            f'cmake_minimum_required(VERSION 3.24)\ninclude("{CHOICE}")\n'
            'choose_gpus(nvcc options names)\nmessage("${names}\\n${options}")\n'
        )
        environment = {"PATH": str(tmp_path), **variables}
        done = subprocess.run(
            [CMAKE, "-P", script], env=environment, capture_output=True, text=True, check=True
        )
        return done.stderr.replace(";", " ").replace("--generate-code=arch=", "").splitlines()

    return run


@pytest.mark.parametrize(
    ("gpus", "names", "options"),
    [
        (["9.0", "9.0"], "90-real 80-virtual", "compute_80,code=[compute_80,sm_90]"),
        (["7.5"], "75-real 75-virtual", "compute_75,code=[compute_75,sm_75]"),
        (
            ["12.0", "7.5", "8.6"],
            "75-real 86-real 120-real 80-virtual",
            "compute_75,code=sm_75 compute_80,code=[compute_80,sm_86,sm_120]",
        ),
        (["6.1", "8.9"], "89-real 80-virtual", "compute_80,code=[compute_80,sm_89]"),
    ],
    ids=["one kind", "turing", "several kinds", "one too old"],
)
def test_pip_builds_for_the_gpus_that_are_present(gpus, names, options, choose):
    assert choose(gpus) == [names, options]


def test_the_choice_keeps_to_what_nvcc_knows(choose):
    assert choose(None, NVCC_12_0)[0] == "75-real 80-real 90-real 80-virtual"
    assert choose(["12.0"], NVCC_12_0) == ["80-virtual", "compute_80,code=[compute_80]"]
    assert choose(["7.0"], NVCC_12_0)[0] == "70-real 70-virtual"
    assert choose(["7.0"], NVCC_13)[0] == ALL


@pytest.mark.parametrize(
    "case",
    [
        {"gpus": None},
        {"gpus": []},
        {"gpus": ["[N/A]"]},
        {"gpus": ["Driver/library version mismatch", "NVML library version: 580.9"], "status": 18},
        {"gpus": ["9.0"], "variables": {}},
        {"gpus": ["9.0"], "variables": {**BY_PIP, "CUDAARCHS": "OFF"}},
    ],
    ids=["no driver", "no GPU", "no answer", "a broken driver", "a wheel", "asked for"],
)
def test_every_other_build_is_for_all(case, choose):
    later = "compute_80,code=[compute_80,sm_80,sm_90,sm_100,sm_120]"
    assert choose(**case) == [ALL, f"compute_75,code=sm_75 {later}"]
