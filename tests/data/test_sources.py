"""Shards, standard input and data frames, and what a file says about its own keys and labels."""

import bz2
import gzip
import io
import json
import os
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import scipy.sparse
import torch
from test_formats import assert_loads

import embedding_files as files
from embedding_files import FORMATS, NAMES, NUMBERS, X, frame, put
from wfsl_ext import GuessWarning, InputError, Limits, load_embeddings
from wfsl_ext.analysis.diagnostics import plan
from wfsl_ext.cli.reading import LabelledReading, Reading
from wfsl_ext.cli.sources import read_source
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.labelled import read_embeddings
from wfsl_ext.data.readers.texts import read_texts

pytestmark = pytest.mark.filterwarnings("error::wfsl_ext.GuessWarning")

POOL = frame(NAMES).rename(columns=str)
TABLES = {
    "csv": lambda rows: rows.to_csv(index=False).encode(),
    "csv.gz": lambda rows: gzip.compress(rows.to_csv(index=False).encode()),
    "jsonl": lambda rows: rows.to_json(orient="records", lines=True).encode(),
    "parquet": lambda rows: files.written(rows.to_parquet, index=False),
    "arrow": lambda rows: files.ipc(pa.table(rows.reset_index(drop=True)), pa.ipc.new_stream),
    "xlsx": lambda rows: files.workbook(a=[list(rows), *rows.to_numpy().tolist()]),
}


@pytest.mark.parametrize("suffix", TABLES)
def test_shards_are_one_table_in_the_order_of_their_names(suffix, tmp_path):
    parts = {f"part-{start}.{suffix}": TABLES[suffix](POOL[start:][:8]) for start in (16, 0, 8)}
    parts |= {"_SUCCESS": b"", ".part-0.crc": b"\0", "state.json": b"{}", "README.md": b"Birds"}
    for name, content in parts.items():
        put(tmp_path, content, name)
    assert_loads(tmp_path, NAMES)
    assert_loads(put(tmp_path, files.zipped(parts)), NAMES)


def test_shards_that_do_not_belong_together(tmp_path):
    put(tmp_path, "label,e0,e1\na,0.5,1.5\n", "test.csv")
    put(tmp_path, "e1,label,e0\n3.5,b,2.5\n", "train.csv")
    with pytest.warns(GuessWarning, match="splits 'test', 'train' are read as one table"):
        assert load_embeddings(tmp_path)[0].tolist() == [[0.5, 1.5], [2.5, 3.5]]
    put(tmp_path, "label,e0,e1\nb,2.5,3.5\nb,x,3.5\n", "train.csv")
    with pytest.raises(InputError, match=r"line 3 of 'train\.csv', column 'e0' has 'x'"):
        load_embeddings(tmp_path)
    put(tmp_path, "label,e0\nb,2.5\n", "train.csv")
    with pytest.raises(InputError, match=r"'train\.csv' has the columns 'e1'"):
        load_embeddings(tmp_path)


def test_a_folder_is_not_mistaken_or_written_over(wfsl, tmp_path):
    shard = put(tmp_path, files.table(NAMES), "a.csv")
    assert "would replace" in wfsl("report", tmp_path, "--html", shard, "--overwrite")[2]
    (tmp_path / "cats").mkdir()
    assert "a folder of pictures needs --encoder" in wfsl("report", tmp_path)[2]


@pytest.mark.parametrize("suffix", TABLES)
def test_texts_and_unlabelled_rows_in_every_format(suffix, tmp_path):
    texts, ids = [f"Café, no. {row}" for row in files.ROWS], [f"0{row}" for row in files.ROWS]
    path = put(tmp_path, TABLES[suffix](POOL.assign(id=ids, text=texts)), f"a.{suffix}")
    for source in path, tmp_path:
        found = read_source(source, LabelledReading(), is_encoded=True).inputs
        assert (found.items, found.labels.tolist()) == (texts, NAMES.tolist())
        found = read_source(source, Reading(), is_encoded=False).inputs
        np.testing.assert_array_equal(found.items, X, strict=True)
        assert found.beside == [("label", NAMES.tolist()), ("id", ids), ("text", texts)]


@pytest.mark.parametrize("header", ["text\n", ""])
def test_a_quoted_empty_row_of_one_column_is_a_row(header, tmp_path):
    path = str(put(tmp_path, header + '""\nhello\n\n  \n""\nworld\n'))
    choices = Choices(labelled=False, header=bool(header))
    assert read_texts(path, choices).items == ["", "hello", "", "world"]
    assert "2 of the texts are empty" in choices.guesses[0]


def test_a_quoted_empty_label_is_missing(tmp_path):
    labels = put(tmp_path, 'label\na\n""\nb\n', "labels")
    with pytest.raises(InputError, match="line 3 has no label"):
        load_embeddings(put(tmp_path, files.npy(X[:2])), label_file=labels)


def test_json_lines_with_one_line(tmp_path):
    for record in {"e0": 0.5, "e1": 2.5}, {"embedding": [0.5, 2.5]}:
        path = put(tmp_path, json.dumps(record) + "\n")
        assert read_embeddings(path, Choices(labelled=False)).items.tolist() == [[0.5, 2.5]]
    path = put(tmp_path, '{"text": "hello"}\n')
    assert read_texts(str(path), Choices(labelled=False)).items == ["hello"]


def test_labels_in_brackets_are_not_json(tmp_path):
    labels = put(tmp_path, "[unknown]\n", "labels")
    assert_loads(put(tmp_path, files.npy(X[:1])), ["[unknown]"], X[:1], label_file=labels)


@pytest.fixture
def pipe_in(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("name", ["gzip", "npz", "torch dict", "HDF5", "Parquet, easyfsl", "xlsx"])
def test_standard_input(name, pipe_in):
    pipe_in(FORMATS[name](NAMES))
    assert_loads("-", NAMES)


def test_standard_input_keeps_to_the_limit_and_gets_the_same_hints(pipe_in, wfsl):
    pipe_in(files.npy(X))
    with pytest.raises(InputError, match="file_gb"):
        load_embeddings("-", limits=Limits(file_gb=1e-7))
    pipe_in(b"text,label\nhello,a\n")
    assert "pass --encoder" in wfsl("report", "-")[2]


@pytest.mark.parametrize("compress", [bz2.compress, pa.Codec("zstd").compress])
def test_a_compressed_file_of_arrays(compress, tmp_path):
    content = compress(safetensors.numpy.save({"X": X, "y": NUMBERS}))
    assert_loads(put(tmp_path, bytes(content)), NUMBERS)


def test_a_data_frame_gets_the_roles_that_its_file_would():
    columns = frame(NAMES).assign(id=files.SHUFFLED[files.ROWS])
    assert_loads(columns.set_axis(np.arange(len(X)) ** 2), NAMES)
    with pytest.raises(InputError, match="the data frame: column 'score' is unlike the others"):
        load_embeddings(columns.assign(score=0.5))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("words", [100, 10_000], ids=["buffered", "written at once"])
def test_an_output_that_cannot_be_written(words):
    script = (
        f"from wfsl_ext.cli import main; main.app = lambda **_: print('a ' * {words}); main.main()"
    )
    with open("/dev/full", "w") as full:
        result = subprocess.run([sys.executable, "-c", script], stdout=full, stderr=subprocess.PIPE)
    message = b"wfsl: the output cannot be written: No space left on device\n"
    assert (result.returncode, result.stderr) == (1, message)


def class_labelled(labels, save=lambda arrow: files.written(lambda f: pq.write_table(arrow, f))):
    features = {"label": {"_type": "ClassLabel", "names": ["oak", "ash", "elm"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {"embedding": list(X), "text": NAMES, "label": labels}
    return save(pa.table(columns, metadata=metadata))


PARTLY = np.where(np.arange(len(X)) % 8 == 3, -1, NUMBERS)


@pytest.mark.parametrize("options", [{}, {"save": files.ipc}], ids=["Parquet", "Arrow"])
def test_minus_one_in_a_class_label_means_unlabelled(options, tmp_path):
    path, kept = put(tmp_path, class_labelled(PARTLY, **options)), PARTLY >= 0
    for source, given in (path, {}), (put(tmp_path, files.npy(X), "x"), {"label_file": path}):
        with pytest.warns(GuessWarning, match="3 of the 24 rows are left out"):
            assert_loads(source, NUMBERS[kept], X[kept], **given)
    assert read_texts(str(path), Choices()).items == NAMES[kept].tolist()
    assert len(read_embeddings(path, Choices(labelled=False)).items) == len(X)
    with pytest.raises(InputError, match="no row has a label"):
        load_embeddings(put(tmp_path, class_labelled([-1] * len(X), **options)))
    assert_loads(put(tmp_path, files.parquet(X=list(X), label=PARTLY)), PARTLY)


def test_a_class_label_of_any_name_is_the_label(tmp_path):
    features = {"topic": {"_type": "ClassLabel", "names": ["oak", "ash", "elm"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    arrow = pa.table({"X": list(X), "text": NAMES, "topic": NUMBERS}, metadata=metadata)
    with pytest.warns(GuessWarning, match="'topic' is read as the label"):
        assert_loads(put(tmp_path, files.ipc(arrow)), NUMBERS)


@pytest.mark.parametrize("note", ["v1", "[]", '{"info": {"features": null}}'])
def test_other_metadata_does_not_stop_a_table(note, tmp_path):
    arrow = pa.table({"X": list(X), "y": NUMBERS}, metadata={"huggingface": note})
    assert_loads(put(tmp_path, files.ipc(arrow)), NUMBERS)


def test_the_report_shows_the_names_of_a_class_label(wfsl, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MOST_EPISODES", 200)
    monkeypatch.setattr(plan, "MOST_BOUND_TASKS", 10)
    held_out = put(tmp_path, files.npz(X=X + 0.1, y=NUMBERS), "held out")
    _, out, err = wfsl(
        "report", put(tmp_path, class_labelled(PARTLY)), "--held-out", held_out, "--json"
    )
    assert {row["label"] for row in json.loads(out)["per_class"]} == {"ash", "elm", "oak"}
    assert "classifier lacks" not in out
    assert "3 of the 24 rows are left out" in err


SAVERS = {
    "torch": lambda arrays: files.saved({k: torch.tensor(v) for k, v in arrays.items()}),
    "pickle": pickle.dumps,
    "npz": lambda arrays: files.npz(**arrays),
}


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize(
    "keys", [("train_x", "test_x"), ("X_train", "X_val"), ("trainFeats", "testFeats")]
)
def test_splits_are_not_taken_for_classes(keys, save, tmp_path):
    path = put(tmp_path, SAVERS[save]({keys[0]: X[:8], keys[1]: X[8:]}))
    with pytest.raises(InputError, match=f"'{keys[0]}', '{keys[1]}'.*keys_as_classes=True"):
        load_embeddings(path)
    assert_loads(path, [keys[0]] * 8 + [keys[1]] * 16, keys_as_classes=True)


@pytest.mark.parametrize("keys", [("train", "bus"), ("train_x", "car"), ("test_tube", "base_ball")])
def test_a_class_may_be_called_train(keys, tmp_path):
    path = put(tmp_path, pickle.dumps({keys[0]: X[:8], keys[1]: X[8:]}))
    assert_loads(path, [keys[0]] * 8 + [keys[1]] * 16)


@pytest.mark.parametrize("save", SAVERS)
def test_a_class_may_be_called_embeddings(save, tmp_path):
    path = put(tmp_path, SAVERS[save]({"embeddings": X[:8], "proofs": X[8:]}))
    assert_loads(path, ["embeddings"] * 8 + ["proofs"] * 16, keys_as_classes=True)


def test_hdf5_links_are_followed_only_inside_the_file(tmp_path):
    other = put(tmp_path, files.hdf5(X=X), "other")
    links = {"embeddings": "/latest/vectors", "latest": "run", "loop": "loop", "out": "/far/X"}
    content = {name: h5py.SoftLink(target) for name, target in links.items()}
    content |= {"run/vectors": X, "labels": NUMBERS, "y": h5py.SoftLink("labels")}
    path = put(tmp_path, files.hdf5(**content, far=h5py.ExternalLink(other, "/")))
    assert_loads(path, NUMBERS)
    assert_loads(path, NUMBERS, embeddings_key="latest/vectors")
    for key in "loop", "out", "far/X":
        with pytest.raises(InputError, match="found the keys 'labels', 'run/vectors'"):
            load_embeddings(path, embeddings_key=key)


def matlab_7_3(**arrays):
    """As MATLAB writes it: axes in reverse, text as numbers, and each cell apart."""

    def add(group, name, array):
        kind = {"U": "char", "O": "cell"}.get(array.dtype.kind, "double")
        if kind == "char":
            width = max(map(len, array))
            array = np.array([list(map(ord, text.ljust(width))) for text in array], "u2")
        elif kind == "cell":
            cells = (np.array([x], ndmin=1 if isinstance(x, str) else 2) for x in array.flat)
            links = [add(group, f"#refs#/{name}{i}", cell).ref for i, cell in enumerate(cells)]
            array = np.array(links, h5py.ref_dtype).reshape(array.shape)
        dataset = group.create_dataset(name, data=array.T)
        dataset.attrs["MATLAB_class"] = np.bytes_(kind)
        return dataset

    with h5py.File(file := io.BytesIO(), "w", userblock_size=512) as store:
        for name, array in arrays.items():
            add(store, name, array)
    return b"MATLAB 7.3".ljust(512) + file.getvalue()[512:]


SQUARE = np.tile(X, 6)
MATLAB = {
    "in rows": ({"X": X, "y": NUMBERS[:, None] / 1}, X, NUMBERS),
    "in columns": ({"X": X.T, "y": NUMBERS[None] / 1}, X, NUMBERS),
    "square": ({"X": SQUARE, "y": NUMBERS[None] / 1}, SQUARE, NUMBERS),
    "blocks": ({"X": X.reshape(3, 8, 4)}, X, NUMBERS),
    "cells": ({"X": X, "y": NAMES.astype(object)[:, None]}, X, NAMES),
    "cells of numbers": ({"X": X, "y": NUMBERS.astype(object)[None]}, X, NUMBERS),
    "characters": ({"X": X, "y": NAMES}, X, NAMES),
}


@pytest.mark.parametrize("save", [files.matlab, matlab_7_3])
@pytest.mark.parametrize("name", MATLAB)
def test_both_versions_of_matlab_read_alike(name, save, tmp_path):
    arrays, points, labels = MATLAB[name]
    assert_loads(put(tmp_path, save(**arrays)), labels, points)
    label_file = put(tmp_path, files.npy(labels), "labels")
    if name != "blocks":
        assert_loads(put(tmp_path, save(X=arrays["X"])), labels, points, label_file=label_file)


@pytest.mark.parametrize(
    "cells", [[row.tobytes() for row in X], ["AACAPw=="] * 24, [None] * 24, X[:, None].tolist()]
)
def test_a_column_called_the_embedding_is_never_replaced(cells, tmp_path):
    path = put(tmp_path, files.parquet(label=NAMES, score=X[:, 0], embedding=cells))
    with pytest.raises(InputError, match="column 'embedding' holds no lists of numbers"):
        load_embeddings(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow", "jsonl"])
def test_an_empty_shard_is_passed_over(suffix, tmp_path):
    put(tmp_path, TABLES[suffix](POOL[:0]), f"0.{suffix}")
    with pytest.raises(InputError, match="none of its tables has a row"):
        load_embeddings(tmp_path)
    put(tmp_path, TABLES[suffix](POOL), f"1.{suffix}")
    assert_loads(tmp_path, NAMES)


@pytest.mark.parametrize("labels", [NAMES, NUMBERS])
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partitions_are_read_as_pyarrow_reads_them(kind, labels, tmp_path):
    from pyarrow import dataset

    columns = files.HEADER[1:]
    whole = pa.table(
        POOL.rename(columns=dict(zip("0123", columns, strict=True))).assign(
            label=labels, site="x", text="some words"
        )
    )
    options = {"format": kind, "partitioning": ["site", "label"], "partitioning_flavor": "hive"}
    dataset.write_dataset(whole, tmp_path, **options)
    expected = dataset.dataset(tmp_path, format=kind, partitioning="hive").to_table().to_pandas()
    points = expected[columns].to_numpy("f4")
    assert_loads(tmp_path, expected["label"], points)
    found = read_source(tmp_path, LabelledReading(), is_encoded=True)
    assert found.labels.tolist() == expected["label"].tolist()


@pytest.mark.parametrize("save", [json.dumps, pickle.dumps])
def test_lists_of_one_label_beside_an_array(save, tmp_path):
    assert_loads(put(tmp_path, save({"X": X.tolist(), "y": NAMES[:, None].tolist()})), NAMES)


def test_a_sparse_matlab_matrix(tmp_path):
    path = put(tmp_path, files.matlab(X=scipy.sparse.csc_matrix(X.astype(float)), Y=NUMBERS))
    assert_loads(path, NUMBERS, X.astype(float))
