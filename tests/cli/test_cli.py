"""The `wfsl` command, as people type it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from wfsl_ext import _native
from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis.diagnostics import bounds
from wfsl_ext.analysis.diagnostics.plan import make_plan

pytestmark = pytest.mark.slow


@pytest.fixture
def npz(tmp_path):
    def write(labels, separation=3.0, **arrays):
        positions = np.unique(labels, return_inverse=True)[1]
        noise = np.random.default_rng(0).normal(size=(len(labels), 6))
        arrays = arrays or {"embeddings": noise + separation * np.eye(6)[positions % 6]}
        np.savez(tmp_path / "pool.npz", labels=labels, **arrays)
        return tmp_path / "pool.npz"

    return write


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], {**os.environ, **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_the_default_report(wfsl):
    status, out, _ = wfsl("report", "--json")
    report = json.loads(out)
    assert status == 0
    sizes = [report[key] for key in ("classes", "samples", "dim", "ways", "shots")]
    assert sizes == [10, 1797, 64, 10, 5]
    assert 0.3 < report["bound"] < 0.8 < report["accuracy"] < 0.9
    assert report["class_interval"] is None
    assert report["paper"]["probabilities"] == 0
    assert [row["label"] for row in report["per_class"]] == list(range(10))

    text = wfsl("report")[1]
    for part in ["10-way 5-shot", f"{report['accuracy']:.1%}", "Bound", "Eq. 26", "Most confused"]:
        assert part in text
    for part in [f"{report['forecast']['accuracy']:.1%}", "Certificate", "Labels to collect"]:
        assert part in text


def test_options_and_seeds(wfsl, npz):
    command = "report", npz(np.arange(180) // 30), "--ways", 3, "--shots", 2, "--json"
    first, again, other = (json.loads(wfsl(*command, "--seed", s)[1]) for s in (1, 1, -2))
    assert first == again != other
    assert (first["ways"], first["shots"]) == (3, 2)
    assert first["class_interval"][0] < first["accuracy"] < first["class_interval"][1]


def test_bound_queries_take_no_part_in_the_radii(wfsl, npz, monkeypatch):
    real, calls = bounds.bound, []

    def spy(embeds, protos, radii, **options):
        points = radii._support[radii._order]
        assert len(points) + len(embeds) == 20
        calls.append((embeds[:, None] == points).all(-1).any())
        return real(embeds, protos, radii, **options)

    monkeypatch.setattr(bounds, "bound", spy)
    noise = np.random.default_rng(0).normal(size=(20, 300))
    report = json.loads(wfsl("report", npz(np.arange(20) // 10, X=noise), "--json")[1])
    assert calls
    assert not any(calls)
    assert report["bound"] < 0.2


def test_the_bound_sees_a_rare_point(wfsl, npz):
    labels = np.arange(10_000) // 5000
    points = np.random.default_rng(0).normal(size=(10_000, 2)) / 100 + labels[:, None]
    points[0, 0] = 1e4
    path = npz(labels, X=points)
    report = json.loads(wfsl("report", path, "--shots", 200, "--seed", 1, "--json")[1])
    assert report["bound"] < report["accuracy"] < 0.99


def test_it_says_what_a_small_class_made_it_choose(wfsl, npz):
    report = json.loads(wfsl("report", npz(["big"] * 20 + ["tiny"] * 2), "--json")[1])
    assert (report["shots"], report["queries"], report["bound"]) == (1, 1, 0)
    assert "class 'tiny' has only 2 points" in report["notes"][0]
    assert "no spread" in report["notes"][-1]


def test_the_budget_caps_large_tasks():
    pool = as_pool(np.broadcast_to(np.float32(1), (100_000, 384)), np.arange(100_000) // 100)
    plan = make_plan(pool, None, None)
    assert plan.episodes == 20
    assert 2000 <= plan.bound_tasks * plan.ways * plan.bound_queries(100) <= 4000
    assert "work budget" in plan.notes[0]


def test_labels_stay_text(wfsl, npz):
    out = wfsl("report", npz(["[/red]", "\x1b[2J", ":smile:"] * 8, separation=1))[1]
    assert all(label in out for label in ("[/red]", r"\x1b[2J", ":smile:"))
    assert "\x1b" not in out


def test_json_stays_valid_when_the_paper_overflows(wfsl, npz):
    out = wfsl("report", npz(np.arange(1500) // 3), "--json")[1]
    assert json.loads(out, parse_constant=pytest.fail)["paper"]["median"] is None


@pytest.mark.parametrize(
    ("labels", "arrays", "options", "message"),
    [
        ([0, 0, 1, 1], {"vectors": np.eye(4)}, [], "found the keys"),
        ([0, 0, 1, 1], {"X": np.eye(4), "features": np.eye(4)}, [], "exactly one of the keys"),
        ([0, 0, 1], {"X": np.eye(4)}, [], "4 rows of embeddings need as many labels"),
        ([0, 0, 1, 1], {"X": np.ones(4)}, [], "of shape [points, width]"),
        ([0, 0, 1, 1], {"X": np.diag([1, 1, np.nan, 1])}, [], "in row 2"),
        (np.array([Path(name) for name in "aabb"]), {}, [], "could run code"),
        (["a"] * 4, {}, [], "has one class"),
        (["a", "a", "b"], {}, [], "class 'b' has 1"),
        ([0, 0, 1, 1], {}, ["--ways", 3], "--ways is 3, but there are only 2"),
        ([0, 0, 1, 1], {}, ["--shots", 2], "needs 3 points (--shots 2 and a query)"),
        ([0, 0, 1, 1], {}, ["--shots", 0], "--shots must be at least 1"),
    ],
)
def test_a_mistake_gets_one_message(wfsl, npz, labels, arrays, options, message):
    path = npz(labels, **arrays)
    status, out, err = wfsl("report", path, *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert str(path) in err
    assert message in err


def test_unreadable_files(wfsl, npz, tmp_path):
    path = npz(np.arange(40) // 20)
    whole = path.read_bytes()
    flipped = whole[:900] + b"\xff\xff" + whole[902:]
    for content, message in [(b"", "not an npz"), (whole[:700], "cut short"), (flipped, "damaged")]:
        path.write_bytes(content)
        status, _, err = wfsl("report", path)
        assert status == 2
        assert message in err
    assert "No such file" in wfsl("report", tmp_path / "absent.npz")[2]
    assert wfsl("report", tmp_path)[0] == 2


def test_the_environment_chooses_the_instruction_set():
    baseline = _native.available_isas()[-1]
    chosen = python("-m", "wfsl_ext", "info", "--json", WFSL_CPU_ISA=baseline)
    assert json.loads(chosen.stdout)["cpu_isa"] == baseline
    refused = python("-m", "wfsl_ext", "info", WFSL_CPU_ISA="mmx")
    assert refused.returncode == 2
    assert refused.stderr.startswith("wfsl: WFSL_CPU_ISA")


def test_help_imports_nothing_slow():
    result = python("-X", "importtime", "-m", "wfsl_ext", "--help")
    assert "report" in result.stdout
    assert "wfsl_ext.data.limits" in result.stderr
    assert [name for name in ("torch", "numpy", "filelock") if name in result.stderr] == []


def test_names_load_on_first_use_and_bring_no_other_library():
    script = """
import sys, wfsl_ext, torch
slow = {"scipy", "sklearn", "ot", "matplotlib", "pydantic", "rich", "typer", "torch._dynamo"}
with_libraries = {"PrototypeClassifier", "FewShotClassifier", "Encoder", "load", "export"}
with_libraries = {"experiments", "protonet"} | with_libraries & set(wfsl_ext.__all__)
[getattr(wfsl_ext, name) for name in set(wfsl_ext.__all__) - with_libraries]
print(list(slow & set(sys.modules)))
[getattr(wfsl_ext, name) for name in with_libraries]
"""
    result = python("-c", script)
    assert (result.returncode, result.stdout.strip()) == (0, "[]"), result.stderr


def test_first_use_may_be_inside_a_compiled_function():
    script = """
import wfsl_ext, torch
mean = torch.compile(lambda s: wfsl_ext.prototypes(s), fullgraph=True, backend="eager")
print(mean(torch.ones(1, 2, 1)).item())
"""
    result = python("-c", script)
    assert result.stdout.strip() == "1.0", result.stderr
