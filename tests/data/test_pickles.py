"""No file can run code, and the pickles that people have still open."""

import codecs
import collections
import io
import os
import pickle
import tarfile

import h5py
import numpy as np
import pytest

import embedding_files as files
from embedding_files import NUMBERS, X, put
from wfsl_ext import InputError, load_embeddings
from wfsl_ext.data.pickles import load_pickle, read_pickle


class Call:
    """Pickles as a call."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def loads(content):
    return read_pickle(io.BytesIO(content), "some.pkl")


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_gives_the_data_back(protocol):
    block = np.arange(24, dtype="u1").reshape(2, 3, 4)
    arrays = [block, block, block.T, block.transpose(1, 0, 2), block.astype(">f4"), np.empty(0)]
    arrays += [np.array(["é", "no"]), np.array(["a", 1], object), np.float32(2), np.bool_(True)]
    content = collections.defaultdict(
        list, {b"data": arrays, np.int64(3): collections.OrderedDict()}
    )
    loaded = loads(pickle.dumps(content, protocol))
    assert list(loaded) == ["data", 3]
    assert loaded[3] == {}
    for ours, theirs in zip(loaded["data"], arrays, strict=True):
        assert type(ours) is type(theirs)
        np.testing.assert_array_equal(ours, theirs, strict=True)


# defaultdict(list, {"caf\xe9": [np.array([0, 128, 255], np.uint8)]}), in Python 2's opcodes.
PYTHON_2 = (
    b"\x80\x02ccollections\ndefaultdict\nq\x01c__builtin__\nlist\nq\x02\x85Rq\x03U\x04caf\xe9]q\x04"
    b"cnumpy.core.multiarray\n_reconstruct\nq\x05cnumpy\nndarray\nq\x06K\x00\x85U\x01b\x87Rq\x07"
    b"(K\x01K\x03\x85cnumpy\ndtype\nq\x08U\x02u1K\x00K\x01\x87Rq\t"
    b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x03\x00\x80\xfftbas."
)


def test_a_pickle_from_python_2_inside_a_tar(tmp_path):
    with tarfile.open(tmp_path / "set.tar.gz", "w:gz") as archive:
        archive.add(put(tmp_path, PYTHON_2), "train")
    with tarfile.open(tmp_path / "set.tar.gz") as archive:
        loaded = read_pickle(archive.extractfile("train"), "train")
    np.testing.assert_array_equal(loaded["café"][0], np.uint8([0, 128, 255]), strict=True)


@pytest.mark.parametrize("read", [load_pickle, load_embeddings])
@pytest.mark.parametrize("content", [b"<!DOCTYPE html><html>", b" <HTML>", PYTHON_2[:-9]])
def test_a_failed_download_is_called_one(read, content, tmp_path):
    with pytest.raises(InputError, match=r"set\.pkl: .*the download failed"):
        read(put(tmp_path, content, "set.pkl"))


CARRIERS = {
    "pickle": lambda call: pickle.dumps({"a": [call]}),
    "pickle, protocol 0": lambda call: pickle.dumps(call, 0),
    "an array in a pickle": lambda call: pickle.dumps(np.array([call])),
    "npy": lambda call: files.npy(np.array([call])),
    "npz": lambda call: files.npz(X=X[:1], y=np.array([call])),
    "torch": lambda call: files.saved({"X": call}),
    "torch, old format": lambda call: files.saved(call, _use_new_zipfile_serialization=False),
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_no_file_runs_code(carrier, tmp_path):
    trace = tmp_path / "trace"
    for call in Call(os.mkdir, (str(trace),)), Call(exec, (f"open({str(trace)!r}, 'w')",)):
        path = put(tmp_path, CARRIERS[carrier](call))
        with pytest.raises(InputError, match="could run code"):
            load_embeddings(path)
        with pytest.raises(InputError, match="could run code"):
            load_embeddings(put(tmp_path, files.npy(X), "good"), label_file=path)
    assert not trace.exists()


def test_allowing_numpy_by_name_would_let_a_file_choose_a_pointer(tmp_path):
    """Hence the stand-ins. This pickle names only `numpy.ndarray` and `numpy.dtype`."""
    outside = ["never in the file"]
    call = Call(np.ndarray, ((1,), np.dtype(object), np.uintp(id(outside)).tobytes()))

    class ByName(pickle.Unpickler):
        def find_class(self, module, name):
            return {"numpy.ndarray": np.ndarray, "numpy.dtype": np.dtype}[f"{module}.{name}"]

    assert ByName(io.BytesIO(pickle.dumps(call))).load()[0] is outside
    for content in pickle.dumps(call), files.saved(call):
        with pytest.raises(InputError, match=r"calls numpy\.ndarray directly"):
            load_embeddings(put(tmp_path, content))


def _array_with(state):
    return Call(*np.empty(0).__reduce__()[:2], state)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(_array_with((1, (1,), np.dtype(object), False, bytes(8)))), "list them"),
        (pickle.dumps(_array_with((1, (9,), np.dtype("f4"), False, bytes(8)))), "damaged"),
        (pickle.dumps(np.zeros(1, [("a", object)])), "not of real numbers or text"),
        (pickle.dumps(Call(codecs.encode, (b"a", "zlib"))), "codec other than latin1"),
        (pickle.dumps(Call(bytes, (10**10,))), "damaged"),
        (pickle.dumps({1, 2}), "holds more than"),
        (pickle.dumps({"a": 1, b"a": 2}), "both as bytes and as text"),
        (b"\x80\x02})" + b"\x85" * 1000 + b"Ns.", "neither numbers nor text"),
        (b"\x80\x02cnumpy\ndtype\n}U\x05valueNsb.", "has no state"),
    ],
    ids=range(9),
)
def test_an_allowed_name_cannot_be_misused(content, message):
    with pytest.raises(InputError, match=message):
        loads(content)


def test_hdf5_reaches_into_no_other_file(tmp_path):
    raw, other = put(tmp_path, X.tobytes(), "raw"), put(tmp_path, files.hdf5(X=X), "other")
    with h5py.File(tmp_path / "pool", "w") as store:
        store["y"] = NUMBERS
        store["linked"] = h5py.ExternalLink(other, "X")
        store.create_dataset("X", X.shape, X.dtype, external=[(raw, 0, X.nbytes)])
    with pytest.raises(InputError, match="points into other files"):
        load_embeddings(tmp_path / "pool")
    with pytest.raises(InputError, match="found the keys 'X', 'y'"):
        load_embeddings(tmp_path / "pool", embeddings_key="linked")
