"""Tables of texts, folders of pictures, and embeddings that have no labels."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from wfsl_ext import InputError
from wfsl_ext.data.images.picture_inputs import list_pictures
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.labelled import read_embeddings
from wfsl_ext.data.readers.labels import of_one_kind, spelled_as
from wfsl_ext.data.readers.texts import read_texts

TEXTS, LABELS = ['Café, "please"; now', "two\nlines", "plain"], ["a", "b", "a"]
TABLE = 'text{0}label\n"Café, ""please""; now"{0}a\n"two\nlines"{0}b\nplain{0}a\n'


@pytest.fixture
def read(tmp_path):
    def run(reader, content, name="file.csv", saved_as="utf-8", **options):
        (tmp_path / name).write_bytes(content.encode(saved_as))
        choices = Choices(**options)
        return reader(str(tmp_path / name), choices), choices.guesses

    return run


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_table_as_people_save_it(delimiter, encoding, read):
    content = ("My export\n\n" + TABLE.format(delimiter)).replace("\n", "\r\n")
    found, _ = read(read_texts, content, saved_as=encoding)
    assert (found.items, found.labels.tolist()) == (TEXTS, LABELS)


@pytest.mark.parametrize(
    ("content", "options", "guessed"),
    [
        ("ID;Frage;Intent\n1;x, z;a\n2;w;b\n", {}, True),
        ('Frage,Art\n"x, z",a\nw,b\n', {"text_column": "frage", "label_column": "Art"}, False),
        ("a\tx, z\nb\tw\n", {"text_column": "2", "label_column": "1"}, False),
        (',Message,label,,\n0,"x, z",a,,\n,Message,label,,\n1,w,b,,\n', {}, False),
    ],
)
def test_which_column_is_which(content, options, guessed, read):
    found, guesses = read(read_texts, content, **options)
    assert (found.items, found.labels.tolist()) == (["x, z", "w"], ["a", "b"])
    assert bool(guesses) == guessed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Frage,Art\nx,a\n", "cannot tell which .* is the text"),
        ("question,hi there\nquestion,why\nother,no\n", "cannot tell which"),
        ("text,message,label\nx,z,a\n", "could be the text"),
        ("text,label\nx, z,a\n", "line 2 has 3 cells.*needs quotes"),
        ('text,label\nx,a\n"open,b\nz,b\n', "line 3 has a quote"),
        ("text,label\nx,a\n,b\n", "line 3, column 'text' has no text"),
        ("text,label\nx,a\nz\n", "line 3, column 'label' has no label"),
        ("id,text\n1,x\n", "texts and no labels"),
        ("text,label\n", "a header and no rows"),
    ],
)
def test_a_faulty_table(content, message, read):
    with pytest.raises(InputError, match=message):
        read(read_texts, content)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", 'Hi, you\n\n"Well", no\nYes, it', ["Hi, you", '"Well", no', "Yes, it"]),
        ("a.txt", "I got a text, why?\nNo, sir\n", ["I got a text, why?", "No, sir"]),
        ("a.txt", "id\ttext\n1\tHi, you\n", ["Hi, you"]),
        ("a.csv", 'text\nHi, you\n"two\nlines"\ntext\n', ["Hi, you", "two\nlines", "text"]),
        ("a.csv", "id,text\n1,\n2,x\n", ["", "x"]),
    ],
)
def test_texts_to_predict_on(name, content, texts, read):
    found, _ = read(read_texts, content, name, labelled=False)
    assert (found.items, found.labels, found.beside[-1]) == (texts, None, ("text", texts))


@pytest.mark.parametrize("content", ["id\n1\n2\n", "id,text\n1,\n2,\n"])
def test_a_table_with_no_text_at_all(content, read):
    with pytest.raises(InputError, match="text"):
        read(read_texts, content, labelled=False)


def test_parquet(tmp_path):
    path, columns = str(tmp_path / "file"), {"id": [7, None, 9], "text": TEXTS, "label": LABELS}
    pq.write_table(pa.table(columns | {"embedding": [[0.5, 1.0]] * 3}), path)
    found = read_texts(path, Choices())
    assert (found.items, found.labels.tolist()) == (TEXTS, LABELS)
    for reader in (read_texts, read_embeddings):
        assert dict(reader(path, Choices(labelled=False)).beside) == columns


@pytest.mark.parametrize(
    ("header", "row", "beside"),
    [
        ("e0,e1\n", "{}.5,1.5", []),
        ("", "{}.5,1.5", []),
        ("id,e0,e1,label\n", "007,{}.5,1.5,", ["id", "label"]),
        ("label,class,e0,e1\n", "1,2,{}.5,1.5", ["label", "class"]),
        ("", "{1},{0}.5,1.5", ["1"]),
    ],
)
def test_a_label_is_no_dimension(header, row, beside, read):
    content = header + "".join(row.format(i, i % 2) + "\n" for i in range(4))
    found, _ = read(read_embeddings, content, labelled=False)
    assert found.items.tolist() == [[i + 0.5, 1.5] for i in range(4)]
    assert [name for name, _ in found.beside] == beside


def test_arrays_need_no_labels_and_keep_their_ids(tmp_path):
    points = np.eye(2)
    np.save(tmp_path / "a.npy", points)
    np.savez(tmp_path / "a.npz", X=points, ids=["p", "q"], y=[np.nan, 1], paths=np.array([{}, {}]))
    for name, beside in [("a.npy", []), ("a.npz", [("ids", ["p", "q"])])]:
        found = read_embeddings(str(tmp_path / name), Choices(labelled=False))
        assert (found.items.tolist(), found.beside) == (points.tolist(), beside)


def test_fitted_columns_are_found_by_name(read):
    fitted = {"labelled": False, "dimensions": ["tall", "wide"]}
    for options in ({}, {"embedding_columns": "Wide,tall"}):
        found, _ = read(read_embeddings, "Wide,price,tall\n1.5,9.5,2.5\n", **fitted, **options)
        assert (found.items.tolist(), found.beside) == ([[2.5, 1.5]], [("price", ["9.5"])])
    with pytest.raises(InputError, match="'tall' not among them"):
        read(read_embeddings, "wide,high\n1.5,2.5\n", **fitted)
    assert "are read as the fitted" in read(read_embeddings, "p,q\n1.5,2.5\n", **fitted)[1][0]


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ([1, 2, 3], ["1", "2.0", "x"], ["1", "2.0", "3"]),
        (["1", "x", "007"], [1, 7], [1, "x", "007"]),
        (["True", "False"], [False, True], [True, False]),
        ([1.0, 2.0], ["1", "2"], ["1", "2"]),
    ],
)
def test_labels_match_across_types(labels, classes, expected):
    assert spelled_as(np.array(labels), np.array(classes)).tolist() == expected
    first, second = of_one_kind(np.array(classes), np.array(labels))
    assert second[0] in first.tolist()


def test_folders(tmp_path):
    for name in ("b/2.png", "b/deep/1.png", "a/1.png", "loose.png", "a/.hidden.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (2, 2)).save(tmp_path / name)
    choices = Choices(class_folders="top")
    assert list_pictures(tmp_path, choices).labels.tolist() == ["a", "b", "b"]
    assert "'loose.png'" in choices.guesses[0]
    files = ["loose.png", "a/1.png", "b/2.png", "b/deep/1.png"]
    assert list_pictures(tmp_path, Choices(labelled=False)).beside == [("file", files)]
    with pytest.raises(InputError, match="has no class folders"):
        list_pictures(tmp_path / "a", Choices())
    with pytest.raises(InputError, match="label_column does not apply"):
        list_pictures(tmp_path, Choices(label_column="x"))
