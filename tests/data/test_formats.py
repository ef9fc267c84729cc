"""Every format and spelling gives the same data, and so the same report."""

import json
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import embedding_files as files
from embedding_files import FORMATS, NAMES, NUMBERED_FORMATS, NUMBERS, SPELLINGS, X, put
from wfsl_ext import InputError, load_embeddings
from wfsl_ext.analysis.diagnostics import plan
from wfsl_ext.data.embeddings import GuessWarning
from wfsl_ext.report import build

pytestmark = pytest.mark.filterwarnings("error::wfsl_ext.data.embeddings.GuessWarning")

WRITERS = FORMATS | NUMBERED_FORMATS | SPELLINGS
GUESSED = {"no header", "no header, label last", "no header, an index"}


def assert_loads(path, labels, embeddings=X, **options):
    loaded = load_embeddings(path, **options)
    np.testing.assert_array_equal(loaded[0], embeddings, strict=True)
    assert loaded[1].tolist() == list(labels)
    assert all(array.flags.writeable for array in loaded)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_data(name, tmp_path):
    for labels in [NUMBERS] if name in NUMBERED_FORMATS else [NUMBERS, NAMES]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if name in GUESSED else "error", GuessWarning)
            assert_loads(put(tmp_path, WRITERS[name](labels)), labels)


def test_every_format_gives_the_same_report(wfsl, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MOST_EPISODES", 200)
    monkeypatch.setattr(plan, "MOST_BOUND_TASKS", 10)
    reports, built, real = {}, {}, build.build_report

    def build_once(embeddings, labels, **options):
        """The same arrays give the same report, which is slow to make."""
        arrays = [(a.dtype, a.shape, a.strides, a.tobytes()) for a in (embeddings, labels)]
        if (key := tuple(arrays)) not in built:
            built[key] = real(embeddings, labels, **options)
        return built[key]

    monkeypatch.setattr(build, "build_report", build_once)
    # What pandas holds once it has read the CSV.
    widened = {"float64": lambda y: files.parquet(X=list(X.astype(str).astype(float)), y=y)}
    for name, write in (WRITERS | widened).items():
        status, reports[name], _ = wfsl("report", put(tmp_path, write(NUMBERS)), "--json")
        assert status == 0, name
    assert [name for name in reports if reports[name] != reports["npz"]] == []
    assert 0.4 < json.loads(reports["npz"])["accuracy"] < 1


LABEL_FILES = {
    "npy": files.npy,
    "npz": lambda y: files.npz(labels=y, paths=y[::-1]),
    "torch": lambda y: files.saved(y.tolist()),
    "pickle": lambda y: pickle.dumps(list(y), 0),
    "Parquet": lambda y: files.parquet(kind=y),
    "lines": lambda y: "\r\n".join(map(str, y)).encode("utf-16"),
    "lines with a header": lambda y: pd.Series(y, name="Label").to_csv(index=False),
    "JSON": lambda y: json.dumps(y.tolist()),
    "xlsx": lambda y: files.workbook(a=[["Label"], *y[:, None].tolist()]),
    "objects": lambda y: files.npy(y.astype(object)),
    "a series": lambda y: pd.Series(y).to_csv(),
    "a table": lambda y: pd.DataFrame({"file": files.ROWS, "class": y}).to_csv(sep=";"),
}


@pytest.mark.parametrize("labels", [NUMBERS, NAMES], ids=["numbers", "names"])
@pytest.mark.parametrize("name", LABEL_FILES)
def test_labels_in_a_file_of_their_own(name, labels, tmp_path):
    label_file = put(tmp_path, LABEL_FILES[name](labels), "labels")
    for content in [
        files.npy(np.asfortranarray(X)),
        files.saved(torch.tensor(X)),
        safetensors.torch.save({"anything": torch.tensor(X)}),
        files.written(np.savetxt, X, delimiter="\t"),
        files.table(labels[::-1]),
    ]:
        assert_loads(put(tmp_path, content), labels, label_file=label_file)


@pytest.mark.parametrize("save", [files.saved, safetensors.torch.save])
def test_bfloat16_becomes_float32(save, tmp_path):
    half = torch.tensor(X).bfloat16()
    content = save({"X": half, "y": torch.tensor(NUMBERS)})
    assert_loads(put(tmp_path, content), NUMBERS, half.float().numpy())


def test_a_tensor_saved_on_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
    content = NUMBERED_FORMATS["torch, EASY"](NUMBERS)
    assert b"cuda:3" in content
    assert_loads(put(tmp_path, content), NUMBERS)


def test_classes_of_unequal_size_may_be_called_x_and_y(tmp_path):
    content = pickle.dumps({"X": X[:3], "y": X[3:10], "z": list(X[10:])})
    assert_loads(put(tmp_path, content), "X" * 3 + "y" * 7 + "z" * 14)


def test_a_class_range(wfsl, tmp_path):
    blocks = np.random.default_rng(0).normal(size=(100, 3, 2))
    path = put(tmp_path, files.npy(blocks))
    with pytest.warns(GuessWarning, match=r"training classes.*class_range=\(80, 100\)"):
        load_embeddings(path)
    blocks[0] = np.nan  # Only what is kept is judged.
    path = put(tmp_path, files.npy(blocks))
    kept = blocks[64:80].reshape(-1, 2)
    assert_loads(path, np.arange(64, 80).repeat(3), kept, class_range=(64, 80))
    report = json.loads(wfsl("report", path, "--class-range", "97:", "--json")[1])
    assert [row["label"] for row in report["per_class"]] == [97, 98, 99]
    with pytest.raises(InputError, match="classes run over 0:100"):
        load_embeddings(path, class_range=(80, 101))
    assert_loads(put(tmp_path, files.table(NAMES)), NAMES[16:], X[16:], class_range=(None, 1))


@pytest.mark.parametrize(
    "save",
    [files.npz, files.hdf5, lambda **arrays: files.saved(arrays)],
    ids=["npz", "h5", "torch"],
)
def test_keys_can_be_named(save, tmp_path):
    path = put(tmp_path, save(pooled=X, logits=-X, truth=NUMBERS, guess=NUMBERS[::-1].copy()))
    with pytest.raises(InputError, match=r"'pooled'.*embeddings_key="):
        load_embeddings(path)
    with pytest.raises(InputError, match=r"'truth'.*labels_key="):
        load_embeddings(path, embeddings_key="pooled")
    assert_loads(path, NUMBERS, embeddings_key="pooled", labels_key="truth")


def test_keys_can_be_nested(tmp_path):
    nested = pickle.dumps({"train": {"X": -X, "y": NUMBERS}, "test": {"X": X, "y": NUMBERS}})
    for content in nested, files.hdf5(**{"test/X": X, "test/y": NUMBERS, "train/X": -X}):
        assert_loads(put(tmp_path, content), NUMBERS, embeddings_key="test/X", labels_key="test/y")


def test_a_reader_brings_only_its_own_library(tmp_path):
    script = """
import sys
from wfsl_ext.data.embeddings import load_embeddings
others = {"torch", "h5py", "safetensors", "scipy", "openpyxl"}
[load_embeddings(path) for path in sys.argv[1:-1]]
print(list((others | {"pyarrow", "pandas", "bs4"}) & set(sys.modules)))
load_embeddings(sys.argv[-1])
print(list(others & set(sys.modules)))
"""
    paths = [put(tmp_path, WRITERS[name](NAMES), name) for name in ("npz", "pickle, S2M2", "clean")]
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True) == "[]\n" * 2


def test_the_examples_in_the_manual(tmp_path, monkeypatch):
    page, names = (Path(__file__).parents[2] / "docs" / "files.md").read_text("utf-8"), {}
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["embeddings"].tolist() == [[0.5, 1.25], [-3, 0.75]]
    assert names["labels"].tolist() == ["wren", "rook"]
