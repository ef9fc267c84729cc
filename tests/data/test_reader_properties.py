"""Whatever the bytes, a reader gives sound data or our own error."""

import csv
import io
import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import embedding_files as files
from embedding_files import FORMATS, NAMES, NUMBERED_FORMATS, NUMBERS, SPELLINGS, X, put
from wfsl_ext import InputError, load_embeddings
from wfsl_ext.data.readers.precision import narrowed

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::wfsl_ext.data.embeddings.GuessWarning"),
]


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def assert_data_or_refusal(path, **options):
    refusal = None
    try:
        embeddings, labels = load_embeddings(path, **options)
    except InputError as error:
        refusal = str(error)
    if refusal is not None:
        assert refusal.startswith(str(path.parent))
        assert refusal.isprintable()
        return
    assert (embeddings.ndim, labels.shape) == (2, embeddings.shape[:1])
    assert embeddings.size > 0
    assert np.isfinite(embeddings).all()
    assert all(isinstance(label, (str, int, float)) for label in labels.tolist())


PIECES = [
    *',;\t "\n\r[]().-#\0é',
    "0",
    "1",
    "2.5",
    "1,5",
    "nan",
    "label",
    "id",
    "x",
    "y",
    "e0",
    "e1",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@st.composite
def damaged(draw, whole):
    content = bytearray(whole)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        patch = draw(st.binary(min_size=1, max_size=4) | st.sampled_from(PIECES).map(str.encode))
        length = draw(st.sampled_from([len(patch)] * 4 + [0, 9, len(content)]))
        content[start : start + length] = patch
    return bytes(content)


@pytest.mark.parametrize("name", FORMATS | NUMBERED_FORMATS)
def test_damaged_files(name, tmp_path):
    whole = FORMATS[name](NAMES) if name in FORMATS else NUMBERED_FORMATS[name](NUMBERS)

    @seeded(25)
    @given(damaged(whole))
    def check(content):
        assert_data_or_refusal(put(tmp_path, content))

    check()


@seeded(150)
@given(st.sampled_from(list(SPELLINGS)), st.data())
def test_damaged_tables(tmp_path, name, data):
    whole = put(tmp_path, SPELLINGS[name](NAMES)).read_bytes()
    assert_data_or_refusal(put(tmp_path, data.draw(damaged(whole))))


OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "header": st.booleans(),
        "delimiter": st.sampled_from(",; "),
        "decimal": st.sampled_from(".,"),
        "label_column": st.sampled_from([1, 2, "label"]),
        "embedding_columns": st.sampled_from([1, "2:3", "e0,e1", ""]),
        "skip_lines": st.integers(0, 2),
    },
)
CELLS = st.lists(st.sampled_from(PIECES), max_size=2).map("".join)
GRIDS = st.lists(st.lists(CELLS, min_size=2, max_size=4).map(",".join), max_size=5).map("\n".join)


@seeded(250)
@given(TEXT | GRIDS | st.binary(max_size=40), st.just({}) | OPTIONS)
def test_any_text(tmp_path, content, options):
    path = put(tmp_path, content)
    assert_data_or_refusal(path, **options)
    assert_data_or_refusal(put(tmp_path, files.npy(X[:2]), "good"), label_file=path)


KEYS = st.sampled_from(["X", "y", "labels", "all_feats", "count", "a", b"b", 1, 2.5, None])
ARRAYS = arrays.arrays(
    st.sampled_from(["f2", ">f4", "f8", "i8", "u1", "?", "U2", "S2", "c8", "M8[s]"]).map(np.dtype),
    arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=2),
)
OBJECTS = st.recursive(
    ARRAYS | st.none() | st.integers() | st.floats() | st.text(max_size=2) | st.just(X[:2]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@seeded(150)
@given(OBJECTS, st.sampled_from([pickle.dumps, files.saved]))
def test_any_objects(tmp_path, content, save):
    assert_data_or_refusal(put(tmp_path, save(content)))
    assert_data_or_refusal(put(tmp_path, save({"X": X[:2], "y": content})))


@seeded(100)
@given(st.dictionaries(KEYS.map(str), ARRAYS | st.just(X[:2]), max_size=3))
def test_any_arrays(tmp_path, content):
    assert_data_or_refusal(put(tmp_path, files.npz(**content)))


FINITE = st.floats(allow_nan=False, allow_infinity=False, width=32)
WORDS = st.text("ab é,;|\t'\"=#1.[", min_size=1, max_size=5).map("w{}w".format)


@seeded(150)
@given(
    arrays.arrays("f4", st.tuples(st.integers(2, 6), st.integers(1, 4)), elements=FINITE),
    st.data(),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_is_read_exactly(tmp_path, values, data, delimiter, mark, encoding, quoting):
    labels = data.draw(st.lists(WORDS, min_size=len(values), max_size=len(values)))
    place, text = data.draw(st.integers(0, values.shape[1])), io.StringIO()
    rows = [[f"e{i}" for i in range(values.shape[1])]]
    rows += [[str(value).replace(".", mark) for value in row] for row in values]
    for row, label in zip(rows, ["Label", *labels], strict=True):
        row.insert(place, label)
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    path = put(tmp_path, text.getvalue().encode(encoding))
    loaded = load_embeddings(path, decimal=mark, merge_labels=False)
    np.testing.assert_array_equal(loaded[0], values, strict=True)
    assert loaded[1].tolist() == labels


@pytest.mark.parametrize(
    "spell", [str, "{:.9g}".format, "{:.12e}".format, lambda x: repr(float(x))]
)
def test_float32_comes_back_from_its_digits(spell):
    values = np.random.default_rng(0).integers(2**32, size=20_000, dtype="u4").view("f4")
    values = np.r_[values[np.isfinite(values)], np.ldexp(np.float32(1), np.arange(-80, 80))]
    parsed = np.array([float(spell(value)) for value in values])
    np.testing.assert_array_equal(narrowed(parsed), values, strict=True)
