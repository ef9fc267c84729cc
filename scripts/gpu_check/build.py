"""Builds the package into a folder, and keeps its native module while the sources are the same."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import TextIO

from gpu_check import ROOT
from gpu_check.steps import Step, Verdict, run_step

_SOURCES = ("CMakeLists.txt", "pyproject.toml", "cmake/**/*", "csrc/**/*")
_COMPILER_VARIABLES = ("CXX", "CXXFLAGS", "CUDACXX", "CUDAARCHS", "CUDAFLAGS", "WFSL_WERROR")

_IDENTIFY = """
import sys, torch, wfsl_ext
print(wfsl_ext.build_info())
assert wfsl_ext.__file__.startswith(sys.argv[1]), "an editable install hides this build"
if sys.argv[2] == "cuda":
    assert torch.cuda.is_available(), "torch finds no GPU"
    print(torch.cuda.get_device_properties(0))
"""


def _gcc_library(name: str) -> str:
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()


class Build:
    def __init__(self, site: Path, emulated: bool) -> None:
        self.site, self.emulated = site, emulated

    def variables(self) -> dict[str, str]:
        """The environment in which Python runs this build's kernels, and no twin in their place."""
        folders = str(self.site), str(ROOT / "scripts"), os.environ.get("PYTHONPATH")
        variables = {
            "PYTHONPATH": os.pathsep.join(filter(None, folders)),
            "PYTHONUNBUFFERED": "1",
            "OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "passive"),
            "WFSL_FORCE_KERNELS": "1",
        }
        if self.emulated:
            # ASan must load before Python does, and needs libstdc++ by then to follow exceptions.
            variables["LD_PRELOAD"] = " ".join(map(_gcc_library, ["libasan.so", "libstdc++.so"]))
            variables["ASAN_OPTIONS"] = "detect_leaks=0"
        return variables

    def compilation(self) -> Step:
        if self.emulated:
            return Step("compile", [str(ROOT / "scripts" / "emulator-build"), str(self.site)])
        offline = "--no-index", "--no-build-isolation", "--no-deps"
        install = sys.executable, "-m", "pip", "install", "--verbose", "--upgrade", *offline
        variables = {
            "WFSL_CUDA": "ON",
            "CUDAARCHS": os.environ.get("CUDAARCHS", "native"),
            # So that compute-sanitizer and ncu name lines of the source.
            "CUDAFLAGS": f"{os.environ.get('CUDAFLAGS', '')} -lineinfo".strip(),
        }
        return Step("compile", [*install, "--target", str(self.site), "."], variables)

    def fingerprint(self) -> str:
        """Of contents and not of dates, which a copy to another machine changes."""
        settings = [os.environ.get(name) for name in _COMPILER_VARIABLES]
        digest = hashlib.sha256(
            repr([self.emulated, sysconfig.get_config_var("EXT_SUFFIX"), settings]).encode()
        )
        for path in sorted(path for pattern in _SOURCES for path in ROOT.glob(pattern)):
            if path.is_file():
                digest.update(f"\0{path.relative_to(ROOT)}\0".encode() + path.read_bytes())
        return digest.hexdigest()

    def _refresh_python(self) -> None:
        """Replaces all but the native module with the checkout's files."""
        package = self.site / "wfsl_ext"
        for path in package.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.suffix != ".so":
                path.unlink()
        unwanted = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(ROOT / "python" / "wfsl_ext", package, ignore=unwanted, dirs_exist_ok=True)

    def make(self, log: TextIO, deadline: float) -> Verdict:
        stamp, fingerprint = self.site / "wfsl_ext" / "fingerprint", self.fingerprint()
        if stamp.exists() and stamp.read_text() == fingerprint:
            self._refresh_python()
            compiled = Verdict(True, [f"compile: reused {self.site}"])
        elif not (compiled := run_step(self.compilation(), log, deadline)).passed:
            return compiled
        stamp.write_text(fingerprint)
        device = "cpu" if self.emulated else "cuda"
        identify = sys.executable, "-c", _IDENTIFY, str(self.site), device
        loaded = run_step(Step("load", identify, self.variables()), log, deadline)
        return Verdict(loaded.passed, compiled.lines + loaded.lines)
