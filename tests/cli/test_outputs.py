"""Where each command's output goes, and what a failure leaves behind."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import image_files
from wfsl_ext import PrototypeClassifier

pytestmark = pytest.mark.slow

FILE_COMMANDS = [
    "fit rows.npz --out",
    "certify model new.npz --error 0.2 --out",
    "predict model new.npz --out",
    "suggest model new.npz --out",
    "report rows.npz --html",
]
EMBED = "embed run --data pictures --out"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("wfsl_ext.report.html.render", lambda _: "<html>é</html>")
    y, random = np.arange(60) % 2, np.random.default_rng(0)
    for name in ("new.npz", "rows.npz"):
        X = np.eye(4)[y] + random.normal(0, 0.2, (60, 4))
        np.savez(name, X=X, y=y)
    PrototypeClassifier().fit(X, y).save("model")


@pytest.fixture(params=[*FILE_COMMANDS, EMBED], ids=lambda command: command.split()[0])
def command(request, wfsl):
    if request.param == EMBED:
        image_files.split_folders(Path("pictures"), image_files.pictures_of(3))
        train = "train --dataset folder --data pictures --size 16 --episodes 1 --out run"
        assert wfsl(*train.split())[0] == 0
    return request.param.split()


def listing():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_a_file_that_appears_is_kept(command, wfsl, monkeypatch):
    before = listing()
    monkeypatch.setattr(os, "fsync", lambda _: Path("out").write_text("mine"))
    status, _, err = wfsl(*command, "out")
    assert status == 2
    assert "out: already exists; choose another name, or pass --overwrite" in err
    assert listing() == before | {Path("out"): b"mine"}


def test_a_dash_is_standard_output(command, wfsl, monkeypatch):
    assert wfsl(*command, "./-")[0] == 0
    before, stdout = listing(), io.TextIOWrapper(io.BytesIO(), "utf-8")
    monkeypatch.setattr(sys, "stdout", stdout)
    assert wfsl(*command, "-")[0] == 0
    assert sys.stdout is stdout
    assert stdout.buffer.getvalue() == before[Path("-")]
    assert listing() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"{line} - --json", "both need standard output") for line in FILE_COMMANDS),
        ("fit absent --out -", "must be a pipe or a file"),
        ("embed absent --data absent --out -", "must be a pipe or a file"),
        ("train --dataset folder --data absent --out -", "names a folder"),
        ("reproduce --out -", "names a folder"),
    ],
)
def test_a_dash_is_refused_where_it_makes_no_sense(line, message, wfsl, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    status, out, err = wfsl(*line.split())
    assert (status, out, Path("-").exists()) == (2, "", False)
    assert message in err


@pytest.mark.skipif(os.name != "posix", reason="needs limits")
def test_a_full_disk_changes_no_file(command, wfsl):
    import resource

    Path("out").write_text("earlier")
    assert wfsl(*command, "other")[0] == 0  # It fills the caches.
    before, limits = listing(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        status, _, err = wfsl(*command, "out", "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, listing()) == (2, before)
    assert "wfsl: out: File too large" in err


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    "work",
    [
        "from wfsl_ext.cli.main import main; main()",
        "import wfsl_ext; wfsl_ext.PrototypeClassifier.load('model').save('out')",
    ],
    ids=["command", "save"],
)
def test_sigterm_changes_no_file(work):
    Path("out").write_text("earlier")
    before = listing()
    script = f"import os, time; os.fsync = lambda _: (print(flush=True), time.sleep(60)); {work}"
    line = [sys.executable, "-c", script, *FILE_COMMANDS[2].split(), "out", "--overwrite"]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(listing()) > len(before)
        process.terminate()
    assert (process.returncode, listing()) == (-signal.SIGTERM, before)
