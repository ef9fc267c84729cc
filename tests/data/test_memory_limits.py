"""A small file cannot take much more memory than the limits allow, and sound ones still open."""

import bz2
import codecs
import collections
import gzip
import io
import json
import pickle
import re
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from test_pickles import Call

import embedding_files as files
from embedding_files import NAMES, NUMBERS, X, put, saved
from wfsl_ext import InputError, Limits, load_embeddings
from wfsl_ext.data.readers import hdf5_files, packed

pytestmark = pytest.mark.slow

LIMIT, CLAIM = 5 * 10**6, 6 * 10**7
OVER = "Limits(unpacked_gb=...)"
OLD = {"_use_new_zipfile_serialization": False}
DICTS = b"\x80\x02(" + b"}" * 10**6 + b"t."


def repacked(content, change=lambda name, data: data, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(io.BytesIO(content)) as old:
        return files.zipped({name: change(name, old.read(name)) for name in old.namelist()}, method)


def repeated(*shape, dtype=torch.uint8):
    return torch.ones(1).to(dtype).expand(shape)


def beside(extra, **options):
    return saved({"X": torch.tensor(X), "y": NUMBERS.tolist(), "extra": extra}, **options)


def with_dataset(key, chunk=None, **options):
    def save(file):
        with h5py.File(file, "w") as store:
            dataset = store.create_dataset(key, **options)
            if chunk:
                dataset.id.write_direct_chunk((0, 0), zlib.compress(bytes(chunk), 1))
            store.update({k: v for k, v in {"X": X, "y": NUMBERS}.items() if k != key})

    return files.written(save)


def calls(function, *arguments):
    return [Call(function, arguments) for _ in range(600)]


def unlisted():
    content = beside(None, **OLD)
    return content[: content.rindex(b"\x80\x02]")] + b"\x80\x02]."


def with_sheet(rows):
    """A workbook whose XML is written as no spreadsheet would write it."""

    def change(name, data):
        return re.sub(b"<sheetData.*sheetData>", f"<sheetData>{rows}</sheetData>".encode(), data)

    return repacked(files.workbook(a=[[1]]), change)


def understated():
    content = files.zipped({"a.csv": b"1" * CLAIM})
    return content.replace(CLAIM.to_bytes(4, "little"), (100).to_bytes(4, "little"))


def zeros(compression):
    return files.ipc(pa.table({"e0": np.zeros(CLAIM // 8)}), compression=compression)


LONG = "a" * 10**5
GZIP = {"shape": X.shape, "dtype": "f4", "compression": "gzip", "maxshape": (None, 4)}
CONVERT = torch._utils._rebuild_device_tensor_from_cpu_tensor
SCALAR = np.float32(0).__reduce__()[0]

# The file, and what its refusal must say.
GREEDY = {
    "float8": (lambda: saved(repeated(2, 2000, 1000, dtype=torch.float8_e5m2)), OVER),
    "repeated labels": (lambda: saved({"X": X, "y": repeated(4 * 10**6)}), OVER),
    "implied labels": (lambda: saved(repeated(2, 2 * 10**6, 1)), OVER),
    "a long count": (
        lambda: saved({"all_feats": X, "all_labels": NUMBERS, "count": repeated(4 * 10**6)}),
        "must be one number",
    ),
    "bytearray": (lambda: beside(Call(bytearray, (CLAIM,))), "never does"),
    "bytearray of a scalar": (lambda: beside(Call(bytearray, (np.int64(CLAIM),))), "never does"),
    "a new tensor": (lambda: saved(Call(torch.FloatTensor, (3, 8, 4))), "never does"),
    "a set of rows": (lambda: beside(Call(set, (repeated(10**5),))), "never does"),
    "another codec": (lambda: beside(Call(codecs.encode, (b"a", "hex"))), "other than latin1"),
    "a conversion": (
        lambda: beside(Call(CONVERT, (repeated(4 * 10**6), torch.complex128, "cpu", False))),
        OVER,
    ),
    "one text encoded often": (lambda: beside(calls(codecs.encode, LONG, "latin1")), OVER),
    "dicts, torch": (
        lambda: repacked(beside(None), lambda name, data: DICTS if ".pkl" in name else data),
        OVER,
    ),
    "short data": (
        lambda: repacked(beside(None), lambda name, data: data[:8] if "data/" in name else data),
        "not all there",
    ),
    "bzip2": (lambda: repacked(beside(None), method=zipfile.ZIP_BZIP2), "unpack it first"),
    "old format, no data": (unlisted, "not all there"),
    "old format, a large size": (
        lambda: beside(None, **OLD).replace(b"K`N", b"J\0\0\0\1N"),
        "not all there",
    ),
    "old format, a large shape": (
        lambda: beside(None, **OLD).replace(b"K\x18K\x04\x86", b"J\0\0\x40\0K\x04\x86"),
        "past its data",
    ),
    "dicts, pickle": (lambda: DICTS, OVER),
    "one scalar made often": (
        lambda: pickle.dumps(calls(SCALAR, np.dtype("S100000"), LONG.encode())),
        OVER,
    ),
    "one long label": (
        lambda: pickle.dumps({"X": X, "y": [LONG.encode()] * 600}),
        "limit of 1,000",
    ),
    "rows of text": (lambda: pickle.dumps({"X": [np.array([LONG])] * 150, "y": NUMBERS}), OVER),
    "a class of text": (
        lambda: pickle.dumps({"a": [np.array([LONG])], "b": np.ones((150, 1))}),
        "not a number",
    ),
    "a large chunk": (lambda: with_dataset("X", CLAIM, chunks=(CLAIM // 16, 4), **GZIP), OVER),
    "an overfull chunk": (lambda: with_dataset("X", CLAIM, chunks=X.shape, **GZIP), "holds more"),
    "tiny chunks": (
        lambda: with_dataset("X", shape=(200, 100), dtype="f4", chunks=(1, 1)),
        "200 rows of embeddings need as many labels",
    ),
    "one long string": (
        lambda: with_dataset("y", shape=(600,), dtype=h5py.string_dtype(), fillvalue=LONG),
        OVER,
    ),
    "many strings": (lambda: with_dataset("y", shape=(10**6,), dtype="S2", fillvalue=b"ab"), OVER),
    "gzip": (lambda: gzip.compress(b"a,1\n" * 2**18) * 1000, OVER),
    "bzip2 streams": (lambda: bz2.compress(b"a" * 2**20) * 10**4, OVER),
    "zip": (lambda: files.zipped({"a.csv": b"1" * 2 * LIMIT}), OVER),
    "zip with a false size": (understated, "damaged"),
    "zip with LZMA": (lambda: files.zipped({"a.csv": "a,1"}, zipfile.ZIP_LZMA), "unpack it first"),
    "empty cells": (lambda: gzip.compress(b"a,1.5,2.5\n" * 300 + b"," * (LIMIT // 2)), OVER),
    "JSON": (lambda: "[" + "[]," * 10**6 + "[]]", OVER),
    "JSON with many keys": (lambda: json.dumps([{f"e{i}": 1} for i in range(4000)]), OVER),
    "xlsx": (lambda: with_sheet("<row/>" * 10**6), OVER),
    "xlsx with one long row": (lambda: with_sheet(f"<row>{'<c/>' * 10**6}</row>"), OVER),
    "xlsx with one long tag": (lambda: with_sheet(f"<row{' ' * 3 * 2**20}/>"), "Excel allows"),
    "xlsx with far cells": (lambda: with_sheet('<row><c r="XFD1"><v>1</v></c></row>' * 999), OVER),
    "Feather, LZ4": (lambda: zeros("lz4"), OVER),
    "Feather, Zstandard": (lambda: zeros("zstd"), OVER),
    "Feather of nulls": (lambda: files.ipc(pa.table({"e0": pa.nulls(10**8)})), OVER),
    "MATLAB": (lambda: files.matlab(X=np.zeros((1000, 1000))), OVER),
    "MATLAB, sparse": (lambda: files.matlab(X=scipy.sparse.csc_matrix((10**4, 10**4))), OVER),
    "objects in an npz": (
        lambda: files.npz(X=X, y=np.array([LONG.encode()] * 600, object)),
        "limit of 1,000",
    ),
    "a long npy header": (
        lambda: repacked(
            files.npz(X=X),
            lambda *_: b"\x93NUMPY\2\0" + CLAIM.to_bytes(4, "little") + bytes(CLAIM),
        ),
        OVER,
    ),
}
# Sound, and within the limits on size.
LARGE = {
    "wide": (lambda: saved(torch.zeros(2, 2, 3 * 10**6)), "Limits(width=...)"),
    "many classes": (
        lambda: saved({"X": torch.zeros(2000, 6000), "y": torch.arange(2000)}),
        "Limits(classes=...)",
    ),
}

# tracemalloc does not see what torch and libhdf5 take, so each file gets a process.
MEASURE = """
import json, os, re, sys
from pathlib import Path
from wfsl_ext import InputError, Limits, load_embeddings

def memory(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

import bs4, h5py, openpyxl, pandas, scipy.io, torch, wfsl_ext.data.readers.labelled
from wfsl_ext.data.readers.tables import csv_files, json_files, roles
for path, gb in json.loads(sys.argv[1]):
    if os.fork():
        os.wait()
        continue
    before, message = memory("VmRSS"), "no refusal"
    try:
        load_embeddings(path, limits=Limits(unpacked_gb=gb, classes=1000))
    except InputError as error:
        message = str(error)
    print(json.dumps([Path(path).name, message, memory("VmHWM") - before]), flush=True)
    os._exit(0)
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("greedy")
    jobs = [
        (str(put(folder, write(), name)), 1 if name in LARGE else LIMIT / 1e9)
        for name, (write, _) in (GREEDY | LARGE).items()
    ]
    lines = subprocess.check_output([sys.executable, "-c", MEASURE, json.dumps(jobs)]).splitlines()
    return {name: rest for name, *rest in map(json.loads, lines)}


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory from /proc")
@pytest.mark.parametrize("name", GREEDY | LARGE)
def test_the_memory_is_never_taken(name, outcomes):
    message, taken = outcomes[name]
    assert (GREEDY | LARGE)[name][1] in message
    assert taken < 35e6  # The libraries' own code, as it is first run, counts for about 15 MB.


def assert_right(path, embeddings=X, labels=NUMBERS, **options):
    loaded = load_embeddings(path, **options)
    path.write_bytes(b"")  # What was read must not depend on the file.
    np.testing.assert_array_equal(loaded[0], embeddings, strict=True)
    assert loaded[1].tolist() == labels.tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, OLD], ids=["zip", "old format"])
def test_whatever_torch_saves_may_lie_beside_the_embeddings(options, tmp_path):
    tagged = torch.ones(2)
    tagged.note = torch.ones(1)
    extra = [
        *(tagged, torch.nn.Parameter(torch.ones(2)), torch.nn.BatchNorm1d(2).state_dict()),
        *(torch.eye(2).to_sparse(), torch.eye(2).to_sparse_csr(), torch.empty(0, 3)),
        *(torch.ones(9, device="meta"), torch.ones(9)[2::3], repeated(10**12)),
        *(torch.ones(2).untyped_storage(), torch.ones(2, dtype=torch.complex64)),
        *({1, 2}, {(1, 2): 3}, collections.Counter("ab"), bytearray(b"ab"), b"", b"\xff", 1j),
        *(torch.Size([2]), torch.device("cpu"), torch.float16, np.float32(1), X),
    ]
    if options:  # torch cannot read this one back.
        extra = [item for item in extra if not isinstance(item, torch.UntypedStorage)]
    assert_right(put(tmp_path, beside(extra, **options)))


@pytest.mark.parametrize("options", [{}, OLD], ids=["zip", "old format"])
def test_a_model_is_still_refused_by_name(options, tmp_path):
    for content in torch.nn.Linear(2, 2), collections.deque([torch.ones(1)]):
        with pytest.raises(InputError, match=f"{type(content).__name__}', which could run code"):
            load_embeddings(put(tmp_path, saved(content, **options)))


WIDE = np.tile(X, 1000)


@pytest.mark.parametrize("padding", [0, 10**6], ids=["most of the file", "a small part"])
def test_mapped_tensors_outlive_their_file(padding, tmp_path):
    wide, labels = torch.tensor(WIDE), torch.tensor(NUMBERS)
    content = saved({"X": wide, "y": labels, "other": torch.ones(padding)})
    for variant in content, repacked(content), repacked(content, method=zipfile.ZIP_STORED):
        assert_right(put(tmp_path, variant), WIDE)
    assert_right(put(tmp_path, saved(wide.view(3, 8, -1))), WIDE)
    assert_right(put(tmp_path, saved(dict(enumerate(wide.view(3, 8, -1))))), WIDE)


def test_a_torch_file_that_cannot_be_mapped(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("unable to mmap")

    content = saved(torch.tensor(WIDE).view(3, 8, -1))
    assert_right(put(tmp_path, content, "misnamed.safetensors"), WIDE)
    monkeypatch.setattr(torch.UntypedStorage, "from_file", refuse)
    assert_right(put(tmp_path, content), WIDE)


def test_a_torch_file_with_no_checksums(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        content = beside(None)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_right(put(tmp_path, content))


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
@pytest.mark.parametrize("chunks", [(1, 1), (5, 3), (24, 4)])
def test_hdf5_in_pieces(chunks, compression, tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5_files, "_MOST_AT_ONCE", 3)
    packing = {"compression": compression, "shuffle": True}
    with h5py.File(tmp_path / "pool", "w") as store:
        store.create_dataset("X", data=X, chunks=chunks, fletcher32=True, **packing)
        store.create_dataset("y", data=NAMES.astype(object), chunks=chunks[:1], **packing)
    assert_right(tmp_path / "pool", labels=NAMES, limits=Limits(unpacked_gb=1e-5))


def test_a_zlib_stream_is_read_only_to_its_end_or_the_bound():
    assert packed.inflated(zlib.compress(b"ab") + bytes(10**5), 10) == b"ab"
    assert len(packed.inflated(zlib.compress(bytes(10**5)), 10)) == 11


def test_rows_that_share_one_storage_count_once(tmp_path):
    content = saved({"X": list(torch.tensor(WIDE)), "y": NUMBERS.tolist()})
    assert_right(put(tmp_path, content), WIDE, limits=Limits(unpacked_gb=2 * WIDE.nbytes / 1e9))
