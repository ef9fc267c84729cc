"""A faulty file gets one message, with the file, the place and the cause, and exit status 2."""

import os
import pickle
import tracemalloc
import warnings
from gzip import compress

import h5py
import numpy as np
import pyarrow as pa
import pytest
import scipy.io
import torch
from numpy.lib import format as npy

import embedding_files as files
from embedding_files import FORMATS, NAMES, NUMBERED_FORMATS, NUMBERS, X, put, table
from wfsl_ext import GuessWarning, InputError, load_embeddings
from wfsl_ext.data.limits import Limits

BINARY = {name: w for name, w in (FORMATS | NUMBERED_FORMATS).items() if name != "numpy.savetxt"}


def spoilt(value):
    array = X.copy()
    array[9, 2] = value
    return array


def with_cell(cell, column=2, **options):
    """A table with one bad cell, on line 11."""
    rows = [line.split(";") for line in table(NUMBERS, delimiter=";", **options).splitlines()]
    rows[10][column : column + 1] = [] if cell is None else [cell]
    return "".join(";".join(row) + "\n" for row in rows)


def replaced(items, value):
    return [*items[:9], value, *items[10:]]


NAN_IN_ROW = "NaN or an infinity in row 9 (counting from 0), of class 1"
RAGGED = replaced(X.tolist(), [1.0, 2.0])

FAULTS = {
    "NaN, npz": (files.npz(X=spoilt(np.nan), y=NUMBERS), NAN_IN_ROW),
    "infinity, HDF5": (files.hdf5(X=spoilt(-np.inf), y=NUMBERS), NAN_IN_ROW),
    "NaN, blocks": (files.saved(torch.tensor(spoilt(np.nan)).view(3, 8, 4)), NAN_IN_ROW),
    "null, Parquet": (
        files.parquet(X=replaced(X.tolist(), [1, None, 2, 3]), y=NUMBERS),
        NAN_IN_ROW,
    ),
    "NaN, table": (with_cell("NaN"), "line 11, column 'e1' has 'NaN', a NaN or an infinity"),
    "overflow, table": (with_cell("1e999"), "line 11, column 'e1' has '1e999', a NaN or an inf"),
    "empty cell": (with_cell(""), "line 11, column 'e1' has no value"),
    "a word": (with_cell("#DIV/0!"), "line 11, column 'e1' has '#DIV/0!', which is not a number"),
    "an underscore": (with_cell("1_0"), "'1_0', which is not a number"),
    "mixed marks": (with_cell("1.5", number=files.comma), "the decimal mark is ','"),
    "a column of words": (
        table(NUMBERS, [*files.HEADER, "e4"], after=[["error"] * 24]),
        "line 2, column 'e4' has 'error'",
    ),
    "a column of shares": (
        table(NUMBERS, None, after=[["5%"] * 24]),
        "line 1, column '6' has '5%'",
    ),
    "short row": (with_cell(None), "line 11 has 4 cells, but the table has 5"),
    "long row": (with_cell("1;2"), "line 11 has 6 cells, but the table has 5"),
    "short first row": ("a,1.5\n" + table(NAMES, None), "line 1 has 2 cells"),
    "blank first row": ("007,,,,\n" + table(NAMES, None), "line 1, column '2' has no value"),
    "first row of words": ("007,a,b,c,d\n" + table(NAMES, None), "line 1, column '2' has 'a'"),
    "unquoted decimal commas": (table(NUMBERS).replace(".", ","), "header on line 1 has 5 cells"),
    "stray quote": (with_cell('"1', 0), "line 11 has a quote that is not closed"),
    "ragged lists, table": (
        "label,embedding\n" + "".join(f'a,"{row}"\n' for row in RAGGED),
        "line 11, column 'embedding' has 2 values, but line 2 has 4",
    ),
    "ragged, Parquet": (files.parquet(X=RAGGED, y=NUMBERS), "row 9 has 2 values in column 'X'"),
    "ragged, pickle": (pickle.dumps({"X": RAGGED, "y": NUMBERS}), "row 9 of 'X' has shape [2]"),
    "ragged classes": (pickle.dumps({"a": X, "b": X[:, :2]}), "class 'b' has width 2"),
    "a shortened list": (f"label,embedding\na,{np.ones(2000)}\nb,{np.ones(2000)}\n", "shortened"),
    "no label, table": (with_cell("", 0), "line 11, column 'label' has no label"),
    "NaN label, table": (with_cell("nan", 0), "line 11 has no label, only 'nan'"),
    "no label, Parquet": (files.parquet(X=list(X), y=replaced(NAMES, None)), "'y' has no label"),
    "no label, pickle": (
        pickle.dumps({"X": X, "y": replaced(NAMES, None)}),
        "label of row 9 is missing",
    ),
    "NaN label, npz": (files.npz(X=X, y=replaced(NUMBERS, np.nan)), "label of row 9 is missing"),
    "blank label, npz": (files.npz(X=X, y=replaced(NAMES, "")), "label of row 9 is missing"),
    "mixed labels": (pickle.dumps({"X": X, "y": replaced(NAMES, 1)}), "first at row 9"),
    "no labels": (files.npy(X), "--label-file"),
    "too few labels": (files.hdf5(X=X, y=NUMBERS[1:]), "24 rows of embeddings need as many labels"),
    "one-hot labels": (files.npz(X=X, y=np.eye(3)[NUMBERS]), "labels of shape [24, 3]"),
    "token vectors": (files.npz(X=X.reshape(24, 2, 2), y=NUMBERS), "axis is not the classes"),
    "splits for classes": (pickle.dumps({"train": X, "test": X}), "do not look like classes"),
    "an empty class": (pickle.dumps({"a": X, "b": []}), "class 'b' must have shape"),
    "a bad count": (files.hdf5(all_feats=X, all_labels=NUMBERS, count=[25]), "'count' is 25"),
    "two arrays in one": (files.npy(X) + files.npy(X), "several arrays"),
    "complex numbers": (files.npz(X=X * 1j, y=NUMBERS), "must be real numbers"),
    "sparse": (files.saved(torch.eye(3).to_sparse()), "sparse"),
    "one class": (table(["a"] * 24), "every label is 'a'"),
    "a small class": (table(replaced(NAMES, "stray")), "class 'stray' has 1"),
    "empty": (b"", "the file is empty"),
    "blank": ("\ufeff\r\n \r\n", "the file is empty"),
    "a header alone": ("label,e0,e1\n", "no rows"),
    "a header twice": ("label,0,1\nlabel,0,1\n", "no rows"),
    "no rows, npz": (files.npz(X=X[:0], y=NUMBERS[:0]), "got shape [0, 4]"),
    "no rows, Parquet": (files.parquet(X=pa.array([], pa.float32())), "no rows"),
    "cut table": (table(NUMBERS)[:-25], "cut short"),
    "cut UTF-16": (table(NUMBERS).encode("utf-16")[:-1], "cut short"),
    "web page": ("\n<!DOCTYPE html><p>1, 2, 3", "the download failed"),
    "gzip in gzip in gzip": (compress(compress(compress(b"a,1.5"))), "unpack it first"),
    "an empty archive": (files.zipped({"README.md": "a"}), "holds no file of data"),
    "arrays as shards": (files.zipped({"a": files.npy(X), "b": "a,1"}), "a: is not a table"),
    "a word, xlsx": (
        files.workbook(a=replaced(files.sheet_rows(NAMES), ["a", 1, "#N/A", 2, 3])),
        "line 10, column 'e1' has '#N/A', which is not a number",
    ),
    "neither UTF-8 nor cp1252": (b"label,e0\n\x81,0.5\n", "--encoding"),
    "spreadsheet": (files.zipped({"xl/workbook.xml": "<a/>"}), "save it as CSV"),
    "cut JSON": ('{"label": 1, "v": [1, 2]}\n{"label": 2, "v": [1,', "not valid JSON at line 2"),
    "a comment, JSON": ('// Birds\n[{"label": 1, "v": [1, 2]}]', "not valid JSON at line 1"),
    "a missing key, JSON": ('[{"y": 1, "e0": 0.5}, {"y": 2}]', "row 1 has no value in column 'e0'"),
    "a word, JSON": ('[{"y": 1, "x": [0.5, 1]}, {"y": 2, "x": [1, null]}]', "row 1, column 'x'"),
    "a name twice, JSON": ('{"columns": ["y", "e", "e"], "data": [[1, 2, 3]]}', "have one name"),
    "a picture": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not an npz, npy"),
}


def assert_refused(result, path, message):
    status, out, err = result
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith(f"wfsl: {path}: ")
    assert message in err


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gets_one_message(name, wfsl, tmp_path):
    content, message = FAULTS[name]
    path = put(tmp_path, content)
    assert_refused(wfsl("report", path), path, message)


@pytest.mark.parametrize("name", BINARY)
def test_a_file_that_is_cut_short(name, tmp_path):
    whole = BINARY[name](NUMBERS)
    for length in (70, len(whole) // 2, len(whole) - 1):
        with pytest.raises(InputError, match=r"pool: .*cut short.*the download failed"):
            load_embeddings(put(tmp_path, whole[:length]))


@pytest.mark.parametrize("name", ["npz", "torch dict"])
def test_a_changed_value_fails_its_checksum(name, tmp_path):
    content = FORMATS[name](NUMBERS).replace(X[5].tobytes(), X[6].tobytes())
    with pytest.raises(InputError, match="damaged"):
        load_embeddings(put(tmp_path, content))


def test_a_broken_heap_of_strings_does_not_hang_hdf5(tmp_path):
    whole = FORMATS["HDF5"](NAMES)
    entry = whole.index(b"GCOL") + 16
    with pytest.raises(InputError, match="store of strings is broken"):
        load_embeddings(put(tmp_path, whole[:entry] + bytes(16) + whole[entry + 16 :]))


def test_a_broken_type_of_string_does_not_crash_hdf5(tmp_path):
    content = FORMATS["HDF5"](NAMES).replace(b"\x19\1\1\0\x10", b"\x19\x0f\1\0\x10")
    with pytest.raises(InputError, match=r"'labels' holds ragged rows .* or is damaged"):
        load_embeddings(put(tmp_path, content))


def test_broken_column_metadata_does_not_abort_pyarrow(tmp_path):
    optional = b"\x25\x02\x18\x05label"
    whole = files.parquet(X=list(X), label=NAMES)
    assert optional in whole
    with pytest.raises(InputError, match="damaged"):
        load_embeddings(put(tmp_path, whole.replace(optional, b"\x25\x00\x18\x05label")))


@pytest.mark.parametrize(
    ("sound", "broken"),
    [(b"\7\0\0\0\x80\1", b"\xe0\0\0\0\x80\1"), (b"\x08\0\0\0\7\0", b"\x08\0\0\0\7\x08")],
    ids=["an unknown type", "no imaginary part"],
)
def test_a_broken_matlab_array_does_not_crash_scipy(sound, broken, tmp_path):
    whole = files.written(scipy.io.savemat, {"X": X, "y": NUMBERS})
    with pytest.raises(InputError, match="damaged"):
        load_embeddings(put(tmp_path, whole.replace(sound, broken)))


@pytest.mark.parametrize("save", [files.npy, pickle.dumps])
def test_text_that_is_no_unicode(save, tmp_path):
    content = save(np.array(["ab"])).replace(b"b\0\0\0", b"b\0\0\xff")
    with pytest.raises(InputError, match="text is not valid"):
        load_embeddings(put(tmp_path, files.npy(X), "good"), label_file=put(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "faulty", "message"),
    [
        ("a\nb\n" * 11, "pool", "24 rows of embeddings need as many labels, got 22 in "),
        ("0\n" + "0\n1\n" * 12, "pool", "got 25"),
        ("id,label\n" + "1,a\n2,\n" * 12, "labels", "line 3, column 'label' has no label"),
        ("".join(f"{i}.png,a\n" for i in range(24)), "labels", "--label-column"),
        ("", "labels", "the file is empty"),
    ],
)
def test_a_faulty_label_file(content, faulty, message, wfsl, tmp_path):
    path, labels = put(tmp_path, files.npy(X)), put(tmp_path, content, "labels")
    assert_refused(wfsl("report", path, "--label-file", labels), tmp_path / faulty, message)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("npz", ["--label-column", "y"], "--label-column does not apply"),
        ("npz", ["--labels-key", "y"], "--labels-key is 'y', but found the keys"),
        ("Parquet, easyfsl", ["--embeddings-key", "X"], "use --embedding-columns"),
        ("Parquet, easyfsl", ["--label-column", "y"], "none of the columns 'embedding', 'class_"),
        ("Parquet, columns", ["--embedding-columns", "3:0"], "runs backwards"),
        ("npz", ["--class-range", "2:2"], "--class-range is 2:2"),
        ("npz", ["--class-range", "2-3"], "--class-range must look like"),
        ("npz", ["--encoding", "zlib"], "not a text encoding"),
        ("npz", ["--max-width", "0"], "--max-width must be above 0"),
    ],
)
def test_a_wrong_option_is_not_ignored(name, options, message, wfsl, tmp_path):
    status, _, err = wfsl("report", put(tmp_path, FORMATS[name](NUMBERS)), *options)
    assert status == 2
    assert message in err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_and_not_waited_for(wfsl, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert_refused(wfsl("report", tmp_path / "pipe"), tmp_path / "pipe", "not a file")


@pytest.mark.parametrize(
    ("field", "too_low", "enough"),
    [("file_gb", 1e-7, 1), ("unpacked_gb", 1e-7, 1), ("classes", 2, 3), ("width", 3, 4)],
)
def test_every_format_keeps_to_each_limit(field, too_low, enough, wfsl, tmp_path):
    option = "--max-" + field.replace("_", "-")
    tables = {name: files.SPELLINGS[name] for name in ("clean", "a list")}
    for write in (BINARY | tables).values():
        path = put(tmp_path, write(NUMBERS))
        with pytest.raises(InputError, match=rf"pool: .*over the limit.*Limits\({field}="):
            load_embeddings(path, limits=Limits(**{field: too_low}))
        assert load_embeddings(path, limits=Limits(**{field: enough}))[0].shape == X.shape
    assert_refused(wfsl("report", path, option, too_low), path, option)


def _claim(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return files.written(npy.write_array_header_1_0, header)


@pytest.mark.parametrize(
    ("layout", "rows"),
    [({}, 0), ({"chunks": (5, 2)}, 20), ({"chunks": (5, 2), "compression": "gzip"}, 20)],
)
def test_hdf5_rows_that_were_never_written_are_reported(layout, rows, tmp_path):
    path = tmp_path / "pool.h5"
    with h5py.File(path, "w") as store:
        store["y"] = NUMBERS
        store.create_dataset("X", X.shape, X.dtype, **layout)[:rows] = X[:rows]
    with pytest.warns(GuessWarning, match="pool.h5: part of 'X' was never written"):
        load_embeddings(path)

    with h5py.File(path, "a") as store:
        store["X"][rows:] = X[rows:]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.array_equal(load_embeddings(path)[0], X)


def _unwritten_hdf5(*shape):
    def save(file):
        with h5py.File(file, "w") as store:
            store.create_dataset("X", shape, "f4", chunks=True)

    return files.written(save)


@pytest.mark.parametrize(
    ("write", "limits", "message"),
    [
        (lambda: _unwritten_hdf5(10**6, 384_000), {}, "1536 GB unpacked.*unpacked_gb="),
        (lambda: _claim((10**6, 384)), {}, "cut short"),
        (lambda: _unwritten_hdf5(2, 10**8), {}, "width="),
        (lambda: _unwritten_hdf5(10**6, 5, 384), {}, "classes="),
        (lambda: files.zipped({"X.npy": _claim((10**9, 384))}), {}, "cut short"),
        (lambda: files.zipped({"a/data.pkl": bytes(2 * 10**7)}), {"unpacked_gb": 0.01}, "unpacked"),
        (
            lambda: _unwritten_hdf5(750, 10**6),
            {"unpacked_gb": 9},
            "3 GB, .* times its size.*ratio=",
        ),
        (lambda: files.saved(torch.ones(1).expand(100, 10**7, 384)), {}, "unpacked_gb="),
        (lambda: pickle.dumps([[[0.5] * 10**4] * 10**4] * 10**3), {}, "ratio="),
        (lambda: b"\x80\x05\x96" + (10**10).to_bytes(8, "little"), {}, "cut short"),
        (lambda: b"\x80\x02]r\xff\xff\xff\x7f", {}, "cut short"),
        (
            lambda: files.parquet(X=list(np.zeros((4, 10**6), "f4")), y=[0, 0, 1, 1]),
            {"unpacked_gb": 0.01},
            "unpacked_gb=",
        ),
        (
            lambda: files.written(np.savez_compressed, X=np.zeros((4000, 1000)), y=range(4000)),
            {"classes": 1000},
            "4,000 classes",
        ),
    ],
)
def test_the_refusal_comes_before_the_memory_is_taken(write, limits, message, tmp_path):
    path = put(tmp_path, write())
    with pytest.raises(InputError, match=message):  # Also loads the format's library.
        load_embeddings(path, limits=Limits(**limits))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load_embeddings(path, limits=Limits(**limits))
        assert tracemalloc.get_traced_memory()[1] < 3e6
    finally:
        tracemalloc.stop()
