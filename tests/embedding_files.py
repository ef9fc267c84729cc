"""One small pool, and every way in which people save one."""

import collections
import csv
import gzip
import io
import json
import lzma
import pickle
import unicodedata
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import scipy.io
import torch

CLASSES, POINTS, WIDTH = 3, 8, 4
NUMBERS = np.arange(CLASSES).repeat(POINTS)
NAMES = np.array(["NA", "café, noir", "007"])[NUMBERS]
X = (np.random.default_rng(0).normal(size=(len(NUMBERS), WIDTH)) + NUMBERS[:, None]).astype("f4")
HEADER = ["label", *(f"e{i}" for i in range(WIDTH))]


def written(save, *arguments, **options):
    """The bytes that `save(file, ...)` writes."""
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def npz(**arrays):
    return written(np.savez, **arrays)


def npy(array):
    return written(np.save, array)


def saved(content, **options):
    return written(lambda file: torch.save(content, file, **options))


def hdf5(**arrays):
    def save(file):
        with h5py.File(file, "w") as store:
            store.update(arrays)

    return written(save)


def parquet(**columns):
    return written(lambda file: pq.write_table(pa.table(columns), file))


def ipc(arrow, new=pa.ipc.new_file, compression=None):
    options = pa.ipc.IpcWriteOptions(compression=compression)

    def save(file):
        with new(file, arrow.schema, options=options) as out:
            out.write_table(arrow)

    return written(save)


def matlab(**arrays):
    return written(scipy.io.savemat, arrays, do_compression=True)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    def save(file):
        with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return written(save)


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def sheet_rows(y):
    return [HEADER, *([label, *row] for label, row in zip(y.tolist(), X.tolist(), strict=True))]


def by_class(y, convert):
    classes = collections.defaultdict(list)
    for label, row in zip(y, X, strict=True):
        classes[label].append(convert(row))
    return classes


def frame(y):
    return pd.DataFrame(X).assign(label=y)


def _text(y):
    return y.astype(object) if y.dtype.kind == "U" else y


def _padded(y):
    labels = np.concatenate([_text(y), _text(np.zeros(8, y.dtype))])
    return hdf5(all_feats=np.pad(X, [(0, 8), (0, 0)]), all_labels=labels, count=[len(y)])


# Each gives a file's bytes, from the labels.
FORMATS = {
    "npz": lambda y: npz(embeddings=X, labels=y),
    "npz, compressed": lambda y: written(np.savez_compressed, X=X, y=y[:, None]),
    "npz, pooled maps": lambda y: npz(Features=X[..., None, None], Label=y),
    "npz, named blocks": lambda y: npz(X=X.reshape(CLASSES, POINTS, -1), y=y[::POINTS]),
    "torch dict": lambda y: saved({"features": torch.tensor(X), "labels": y.tolist()}),
    "torch dict with NumPy": lambda y: saved({"X": torch.tensor(X, requires_grad=True), "y": y}),
    "torch, old format": lambda y: saved({"X": X, "y": y}, _use_new_zipfile_serialization=False),
    "torch pair": lambda y: saved((torch.tensor(X), list(y))),
    "torch classes": lambda y: saved(by_class(y.tolist(), torch.tensor)),
    "pickle, S2M2": lambda y: pickle.dumps(by_class(y, np.array)),
    "pickle of lists": lambda y: pickle.dumps(dict(by_class(y.tolist(), np.ndarray.tolist)), 0),
    "pickle of arrays": lambda y: pickle.dumps({b"features": X, b"labels": _text(y)}, 2),
    "HDF5": lambda y: hdf5(embeddings=X, labels=_text(y)),
    "HDF5, CloserLookFewShot": _padded,
    "Parquet, easyfsl": lambda y: written(
        pd.DataFrame({"embedding": list(X), "class_name": y}).to_parquet, compression="gzip"
    ),
    "Parquet, fixed size": lambda y: parquet(
        id=np.arange(len(y)), vector=pa.FixedSizeListArray.from_arrays(X.ravel(), WIDTH), label=y
    ),
    "Parquet, columns": lambda y: written(
        frame(pd.Categorical(y)).rename(columns=str).set_axis(np.arange(len(y)) ** 2).to_parquet
    ),
    "Parquet, lists as text": lambda y: parquet(v=[str(row) for row in X.tolist()], label=y),
    "Feather": lambda y: ipc(pa.table(frame(y).rename(columns=str)), compression="lz4"),
    "Arrow stream": lambda y: ipc(pa.table({"X": list(X), "y": y}), pa.ipc.new_stream),
    "npz of objects": lambda y: npz(X=pd.Series(list(X)).to_numpy(), y=y.astype(object)),
    "npy of a dict": lambda y: npy({"X": X, "y": y}),
    "MATLAB": lambda y: matlab(fts=X, labels=_text(y)[:, None]),
    "MATLAB, points in columns": lambda y: matlab(fea=X.T, gnd=y if y.dtype.kind == "U" else y / 1),
    "xlsx": lambda y: workbook(empty=[], data=[["A title"], [], *sheet_rows(y)]),
    "gzip": lambda y: gzip.compress(table(y).encode()),
    "xz of HDF5": lambda y: lzma.compress(hdf5(X=X, y=_text(y)), preset=0),
    "zip": lambda y: zipped({"a/pool.csv": table(y), "__MACOSX/a/._pool.csv": b"\0"}),
}

# These hold no text.
NUMBERED_FORMATS = {
    "safetensors": lambda y: safetensors.numpy.save({"embeddings": X, "labels": y}),
    "npy, blocks": lambda y: npy(X.reshape(CLASSES, POINTS, -1)),
    "torch, EASY": lambda y: saved(torch.tensor(X).view(CLASSES, POINTS, -1)),
    "numpy.savetxt": lambda y: written(np.savetxt, np.c_[y, X], header=" ".join(HEADER)),
}


def table(y, header=HEADER, number=str, before=(), after=(), **dialect):
    """`before` and `after` are more columns."""
    rows = [
        [*(c[i] for c in before), y[i], *map(number, X[i]), *(c[i] for c in after)]
        for i in range(len(y))
    ]
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(
        [header] * bool(header) + rows
    )
    return text.getvalue()


def comma(value):
    return str(value).replace(".", ",")


def lists(y, spell, save="to_csv", **options):
    cells = {"text": [f"sentence; {i}" for i in range(len(y))], "embedding": list(map(spell, X))}
    return getattr(pd.DataFrame({**cells, "Class Name": y}), save)(**options)


def _german(y):
    return table(y, number=comma, delimiter=";", lineterminator="\r\n")


def _records(y):
    return [{"embedding": row, "label": label} for label, *row in sheet_rows(y)[1:]]


def _in_full(row):
    return np.array2string(row, max_line_width=30, floatmode="unique", precision=None)


ROWS = range(len(NUMBERS))
SHUFFLED = np.random.default_rng(0).permutation(1000)

# Each gives a table's text or bytes, from the labels.
SPELLINGS = {
    "clean": table,
    "semicolons and decimal commas": _german,
    "quoted decimal commas": lambda y: table(y, number=comma),
    "tabs": lambda y: table(y, delimiter="\t"),
    "tabs and decimal commas": lambda y: table(y, number=comma, delimiter="\t"),
    "bars": lambda y: table(y, delimiter="|"),
    "spaces and decimal commas": lambda y: table(y, number=comma, delimiter=" "),
    "byte-order mark": lambda y: table(y).encode("utf-8-sig"),
    "UTF-16": lambda y: table(y, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16, big end first": lambda y: ("\ufeff" + table(y)).encode("utf-16-be"),
    "Windows line ends": lambda y: table(y, lineterminator="\r\n"),
    "doubled line ends": lambda y: table(y, lineterminator="\r\r\n"),
    "old Mac line ends": lambda y: table(y, lineterminator="\r"),
    "no last line end": lambda y: table(y).rstrip(),
    "blank rows": lambda y: "\n" + table(y).replace("\n", "\n\n,,,,\n  \n"),
    "a title": lambda y: "Embeddings, labels\nRun,3\n\n" + table(y),
    "a padded title": lambda y: "sep=;\nMessung 3;;;;\n;;;;\n" + _german(y),
    "no header": lambda y: table(y, header=None),
    "no header, label last": lambda y: frame(y).to_csv(header=False, index=False),
    "no header, an index": lambda y: frame(y).to_csv(header=False),
    "capitals": lambda y: table(y, [name.upper() for name in HEADER]),
    "spaces around cells": lambda y: table(y, quoting=csv.QUOTE_ALL).replace('","', ' " ,  " '),
    "trailing delimiters": lambda y: table(y, lineterminator=",\n"),
    "pandas": lambda y: frame(y).to_csv(),
    "pandas, shuffled index": lambda y: frame(y).set_axis(SHUFFLED[ROWS]).to_csv(),
    "pandas, saved twice": lambda y: frame(y).reset_index(names="Unnamed: 0").to_csv(),
    "pandas, joined": lambda y: frame(y)[:9].to_csv() + frame(y)[9:].to_csv(),
    "R's row names": lambda y: table(y, before=[SHUFFLED]),
    "id and file": lambda y: table(
        y, ["Sample ID", *HEADER, "file"], before=[SHUFFLED], after=[[f"{i}.png" for i in ROWS]]
    ),
    "decomposed accents": lambda y: unicodedata.normalize("NFD", table(y)),
    "nine digits": lambda y: table(y, number="{:.8E}".format),
    "typeset minus": lambda y: table(y).replace("-", "\N{MINUS SIGN}"),
    "a list": lambda y: lists(y, np.ndarray.tolist),
    "a list, with tabs": lambda y: lists(y, np.ndarray.tolist, sep="\t"),
    "a list of NumPy scalars": lambda y: lists(y, list),
    "a list as NumPy prints it": lambda y: lists(y, _in_full, sep=";"),
    "a list with no brackets": lambda y: lists(y, lambda row: " ".join(map(str, row))),
    "UTF-32": lambda y: table(y).encode("utf-32"),
    "JSON Lines": lambda y: "\r\n\r\n".join(map(json.dumps, _records(y))),
    "JSON in UTF-16": lambda y: json.dumps(_records(y), indent=1).encode("utf-16"),
    "JSON in a wrapper": lambda y: json.dumps({"model": "m", "data": _records(y)}),
    "JSON of rows": lambda y: json.dumps(sheet_rows(y)),
    "JSON, a row on each line": lambda y: "\n".join(map(json.dumps, sheet_rows(y))),
    "JSON of arrays": lambda y: json.dumps({"X": X.tolist(), "y": y.tolist()}),
    "JSON, lists of text": lambda y: lists(y, lambda row: list(map(str, row)), "to_json"),
    "JSON of columns": lambda y: json.dumps(frame(y).to_dict("list")),
    "JSON with numbers as text": lambda y: frame(y).astype(str).to_json(orient="records"),
    **{
        f"JSON, pandas' {orient}": lambda y, orient=orient: frame(y).to_json(orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
}


def put(folder, content, name="pool"):
    """The name has no suffix, so only the content can tell the format."""
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
