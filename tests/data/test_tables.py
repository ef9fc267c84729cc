"""Where a table could be read in two ways, the reader says so, and an option settles it."""

import contextlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import embedding_files as files
from embedding_files import HEADER, NAMES, NUMBERS, ROWS, SHUFFLED, X, frame, put, table
from wfsl_ext import InputError, load_embeddings
from wfsl_ext.data.embeddings import GuessWarning

pytestmark = pytest.mark.filterwarnings("error::wfsl_ext.data.embeddings.GuessWarning")

SCORES = np.linspace(0.1, 0.9, len(NUMBERS))
WORDS = ["label", "red", "green", "blue", "alpha"]

# The table, what the message must say, and the options that settle it.
IN_DOUBT = {
    "two label columns": (
        table(NAMES, [*HEADER, "target"], after=[NUMBERS[::-1] // 2]),
        "'label', 'target' could be the label.*label_column=",
        {"label_column": "LABEL"},
    ),
    "two text columns": (
        table(NAMES, ["kind", *HEADER[1:], "split"], after=[["test"] * len(NAMES)]),
        "label_column=",
        {"label_column": "kind"},
    ),
    "a score beside the series": (
        table(NAMES, [*HEADER, "score"], after=[SCORES]),
        "'score' is unlike the others.*embedding_columns=",
        {"embedding_columns": "e0:e3"},
    ),
    "an id of another name": (
        table(NAMES, ["specimen", *WORDS], before=[SHUFFLED]),
        "'specimen' is unlike the others.*ignore_columns=",
        {"ignore_columns": ["specimen"]},
    ),
    "an id and no header": (
        table(NAMES, None, before=[SHUFFLED]),
        "column '1' is unlike the others",
        {"ignore_columns": 1},
    ),
    "a class number beside its name": (
        table(NAMES, None, after=[NUMBERS]),
        "column '6' is unlike the others",
        {"embedding_columns": "2,3,4:5"},
    ),
    "two lists": (
        files.parquet(cls=list(X), mean=list(-X), label=NAMES),
        "'cls', 'mean'.*embedding_columns=",
        {"embedding_columns": "cls"},
    ),
    "a list beside the series": (
        table(NAMES, [*HEADER, "box"], after=[["[0, 0, 5, 5]"] * len(NAMES)]),
        "'box'.*ignore_columns=",
        {"ignore_columns": "box"},
    ),
    "numbers for names": (
        table(NAMES, ["label", 400.5, 401.0, 401.5, 402.0]),
        "line 1 could be a header.*header=True or header=False",
        {"header": True},
    ),
    "a title with a number, and no header": (
        "Run,3\n" + table(NAMES, None),
        "line 1 has 2 cells.*skip_lines=1",
        {"skip_lines": 1},
    ),
    "two sheets": (
        files.workbook(old=files.sheet_rows(NAMES)[:3], data=files.sheet_rows(NAMES)),
        "sheets 'old', 'data'.*sheet=",
        {"sheet": "data"},
    ),
    "fractions with the name of an id, beside the series": (
        table(NAMES, [*HEADER, "heat_index"], after=[SCORES]),
        "'heat_index' is unlike the others",
        {"ignore_columns": "heat_index"},
    ),
    "another delimiter": (table(NAMES, delimiter=":"), "no rows of numbers", {"delimiter": ":"}),
    "UTF-16 with no mark": (
        table(NAMES).encode("utf-16-le"),
        "encoding=",
        {"encoding": "utf-16-le"},
    ),
}

GUESSED = {
    "cp1252": (table(NAMES).encode("cp1252"), "cp1252; encoding=", {"encoding": "latin1"}),
    "the one column of text": (
        table(NAMES, ["Art", *HEADER[1:]]),
        "'Art' is read as the label; label_column=",
        {"label_column": "Art"},
    ),
    "labels as pandas' index": (
        pd.DataFrame(X, NAMES).to_csv(),
        "'column1' is read as the label",
        {"label_column": "column1"},
    ),
    "a sheet of notes": (
        files.workbook(notes=[["Birds"], ["Run", 3]], data=files.sheet_rows(NAMES)),
        "sheet 'data' is read; sheet=",
        {"sheet": "data"},
    ),
    "a counter": (
        table(NAMES, ["sample", *HEADER], before=[ROWS]),
        "'sample' counts the rows",
        {"ignore_columns": "sample"},
    ),
    "a title and no header": ("Birds\n" + table(NAMES, None), "skip_lines=", {"skip_lines": 1}),
    "text among unrelated names": (
        table(NAMES, [*WORDS, "note"], after=[["seen"] * len(NAMES)]),
        "'note' are left out",
        {"ignore_columns": "note"},
    ),
}


def assert_right(loaded, labels=NAMES):
    np.testing.assert_array_equal(loaded[0], X, strict=True)
    assert loaded[1].tolist() == labels.tolist()


@pytest.mark.parametrize("name", IN_DOUBT)
def test_a_doubt_names_the_option_that_settles_it(name, tmp_path):
    content, message, options = IN_DOUBT[name]
    path = put(tmp_path, content)
    with pytest.raises(InputError, match=message):
        load_embeddings(path)
    assert_right(load_embeddings(path, **options))


@pytest.mark.parametrize("name", GUESSED)
def test_a_guess_is_reported_and_an_option_silences_it(name, tmp_path):
    content, message, options = GUESSED[name]
    path = put(tmp_path, content)
    with pytest.warns(GuessWarning, match=message) as caught:
        assert_right(load_embeddings(path))
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert str(path) in str(caught[0].message)
    assert_right(load_embeddings(path, **options))


def test_class_numbers_among_pandas_own_column_names(tmp_path):
    path = put(tmp_path, pd.DataFrame(np.c_[X, NUMBERS]).to_csv(index=False))
    with pytest.warns(GuessWarning, match="column '4' is read as the label"):
        assert_right(load_embeddings(path), NUMBERS)


def test_whole_numbers_throughout_need_their_label_named(tmp_path):
    pixels = np.random.default_rng(0).integers(2, 9, size=X.shape)
    path = put(tmp_path, files.written(np.savetxt, np.c_[NUMBERS, pixels], "%d", ","))
    with pytest.raises(InputError, match="label_column="):
        load_embeddings(path)
    embeddings, labels = load_embeddings(path, label_column=1)
    assert (embeddings.tolist(), labels.tolist()) == (pixels.tolist(), NUMBERS.tolist())


def test_a_unit_that_never_fires_stays_in_the_embedding(tmp_path):
    path = put(tmp_path, table(NAMES, None, after=[[0] * len(NAMES)]))
    assert load_embeddings(path)[0].shape == (len(X), 5)


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_json"])
@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["id", "NO", "refractive_index", "Unnamed: 3"], {}),
        (["w", "y", "target", "z"], {}),
        (["w", "y", "class", "z"], {"label_column": "label"}),
    ],
)
def test_fractions_are_never_dropped_for_their_name(names, options, save, tmp_path):
    columns = pd.DataFrame(X, columns=names).assign(label=NAMES, row_id=SHUFFLED[ROWS])
    getattr(columns, save)(tmp_path / "pool")
    assert_right(load_embeddings(tmp_path / "pool", **options))


@pytest.mark.parametrize("ending", ["\n", "\n;;;;\n"], ids=["plain", "blank rows"])
@pytest.mark.parametrize("names", [["id", "NO", "heat_index", "z"], ["w", "heat_index", "d", "z"]])
@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_fractions_with_commas_are_never_dropped_either(options, names, ending, tmp_path):
    text = table(NAMES, ["label", *names], files.comma, delimiter=";", lineterminator=ending)
    assert_right(load_embeddings(put(tmp_path, text), **options))


@pytest.mark.parametrize("save", ["to_json", "to_parquet"])
@pytest.mark.parametrize(("spell", "options"), [(str, {}), (files.comma, {"decimal": ","})])
def test_fractions_kept_as_text_are_never_dropped_either(spell, options, save, tmp_path):
    columns = pd.DataFrame([list(map(spell, row)) for row in X], columns=["id", "w", "target", "z"])
    getattr(columns.assign(label=NAMES, row_id=list(map(str, ROWS))), save)(tmp_path / "pool")
    embeddings, labels = load_embeddings(tmp_path / "pool", **options)
    assert_right((embeddings.astype(X.dtype), labels))


@pytest.mark.parametrize("names", [["label", "label_text"], ["category_id", "category"]])
def test_a_label_beside_its_name(names, tmp_path):
    header = [names[1], *HEADER[1:], names[0]]
    assert_right(load_embeddings(put(tmp_path, table(NAMES, header, after=[NUMBERS]))))


def test_numbers_in_single_quotes_are_labels(tmp_path):
    labels = np.array(["'-1'", "'0'", "'1'"])[NUMBERS]
    path = put(tmp_path, frame(labels).to_csv(header=False, index=False))
    assert_right(load_embeddings(path), labels)


@pytest.mark.parametrize("spell", [str, str.upper, str.lower])
@pytest.mark.parametrize("header", [HEADER, WORDS, None])
def test_true_and_false_are_1_and_0(header, spell, tmp_path):
    path = put(tmp_path, table(NAMES, header, number=lambda value: spell(str(value > 1))))
    np.testing.assert_array_equal(load_embeddings(path)[0], (X > 1).astype("f4"), strict=True)


def test_true_and_false_among_numbers(tmp_path):
    flags = NUMBERS > 0
    path = put(tmp_path, table(NAMES, [*HEADER, "e4"], after=[flags]))
    np.testing.assert_array_equal(load_embeddings(path)[0], np.c_[X, flags], strict=True)
    assert_right(load_embeddings(put(tmp_path, table(flags, None))), flags.astype(str))


def test_one_true_among_fractions_is_a_fault(tmp_path):
    with pytest.raises(InputError, match="line 3, column 'e1' has 'TRUE', which is not a number"):
        load_embeddings(put(tmp_path, "label,e0,e1\na,0.5,1.5\nb,2.5,TRUE\nb,3.5,4.5\n"))


def test_true_and_false_beside_class_numbers(tmp_path):
    text = table(NUMBERS, ["kind", *HEADER[1:]], number=lambda value: str(value > 1))
    with pytest.warns(GuessWarning, match="'kind' is read as the label"):
        embeddings, labels = load_embeddings(put(tmp_path, text))
    assert (embeddings.tolist(), labels.tolist()) == ((X > 1).tolist(), NUMBERS.tolist())


def test_true_and_false_as_pandas_index(tmp_path):
    with pytest.warns(GuessWarning, match="'column1' is read as the label"):
        loaded = load_embeddings(put(tmp_path, pd.DataFrame(X, NUMBERS > 0).to_csv()))
    assert_right(loaded, (NUMBERS > 0).astype(str))


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_feather", "to_json"])
@pytest.mark.parametrize("label", ["label", "kind"])
def test_columns_with_no_role_are_left_out_of_every_format(label, save, tmp_path):
    others = {"note": None, "score": np.nan} | ({"seen": NUMBERS > 0} if label == "label" else {})
    columns = pd.DataFrame(X, columns=HEADER[1:]).assign(**{label: NAMES}, **others)
    getattr(columns, save)(tmp_path / "pool")
    with pytest.warns(GuessWarning) if label == "kind" else contextlib.nullcontext():
        assert_right(load_embeddings(tmp_path / "pool"))


def test_a_date_that_python_cannot_hold(tmp_path):
    never = pa.array([2**62] * len(X), pa.timestamp("us"))
    embeddings, _ = load_embeddings(
        put(tmp_path, files.parquet(e0=X[:, 0], label=NAMES, until=never)), ignore_columns="until"
    )
    np.testing.assert_array_equal(embeddings, X[:, :1], strict=True)


def test_file_names_do_not_replace_a_label_of_fractions(tmp_path):
    rows = "".join(f"1.{row},{row}.png,0.5,{row}.5\n" for row in (1, 2, 3))
    labels = load_embeddings(put(tmp_path, "label,file,e0,e1\n" + rows))[1]
    assert labels.tolist() == ["1.1", "1.2", "1.3"]


def test_an_option_that_names_a_column_shows_the_header(tmp_path):
    path = put(tmp_path, table(NAMES, ["kind", 0, 1, 2, 3]))
    assert_right(load_embeddings(path, label_column="kind"))


def test_a_label_keeps_its_spelling_among_the_numbers(tmp_path):
    labels = np.array(["1.1", "1.10", "2"])[NUMBERS]
    columns = pd.DataFrame(X)
    columns.insert(2, "kind", labels)
    assert_right(load_embeddings(put(tmp_path, columns.to_csv()), label_column="kind"), labels)


def test_the_label_column_of_a_label_file_takes_no_dimension(tmp_path):
    labels = put(
        tmp_path, frame(NAMES).to_csv(header=False, index=False, columns=["label", 0]), "y"
    )
    path = put(tmp_path, pd.DataFrame(X).to_csv(header=False, index=False))
    assert_right(load_embeddings(path, label_file=labels, label_column=1))


def test_y_beside_x_is_a_coordinate(tmp_path):
    embeddings, labels = load_embeddings(put(tmp_path, "x,y,class\n0.5,1.5,a\n2.5,3.5,b\n"))
    assert (embeddings.tolist(), labels.tolist()) == ([[0.5, 1.5], [2.5, 3.5]], ["a", "b"])


def test_a_first_label_that_looks_like_a_header_is_kept(tmp_path):
    labels = np.array(["class", "y", "label"])[NUMBERS]
    assert_right(load_embeddings(put(tmp_path, table(labels, None))), labels)


@pytest.mark.parametrize(("delimiter", "mark"), [(";", ","), ("\t", ","), (";", ".")])
def test_a_mark_that_could_be_for_thousands(delimiter, mark, tmp_path):
    text = "label|e0|e1\na|1_234|17\nb|2_500|3_000\n".replace("|", delimiter).replace("_", mark)
    path, other = put(tmp_path, text), "." if mark == "," else ","
    with pytest.raises(InputError, match=f"'1{mark}234' on line 2.*decimal="):
        load_embeddings(path)
    assert load_embeddings(path, decimal=mark)[0][1].tolist() == [2.5, 3]
    assert load_embeddings(path, decimal=other)[0][1].tolist() == [2500, 3000]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", "-1", "2"], [10, -1, 2]),
        (["1.0", "2.000000000000000000e+00", "3"], [1, 2, 3]),
        (["007", "7", "8"], None),
        (["1.1", "1.10", "2"], None),
        (["NA", "null", "None"], None),
        (["1e3", "1000", "2"], None),
        ([str(2**64), str(2**64 + 1), "2"], None),
        (["=1+1", "#3", 'a "b"'], None),
    ],
)
def test_labels_become_numbers_only_when_nothing_is_lost(cells, expected, tmp_path):
    labels = load_embeddings(put(tmp_path, table(np.array(cells)[NUMBERS])))[1]
    assert labels[:: files.POINTS].tolist() == (expected or cells)


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("cat", "Cat"),
        ("cat", "cat."),
        ("log in / out", "log  in/out"),
        ("cat", "\uff43\uff41\uff54"),
        ("cat", "\x1b[32mcat\x1b[0m"),
        ("1", "1\u200b"),
        ("1", "1.0"),
    ],
)
def test_two_spellings_of_a_label_are_one_class(usual, other, tmp_path):
    labels = np.array([usual, other, "2"])[NUMBERS]
    for content in table(labels), files.npz(X=X, y=labels):
        with pytest.warns(GuessWarning, match="are read as .*merge_labels=False"):
            assert_right(load_embeddings(put(tmp_path, content)), np.repeat([usual, "2"], [16, 8]))
        assert_right(load_embeddings(put(tmp_path, content), merge_labels=False), labels)


@pytest.mark.parametrize(
    "cells", [["1 2", "12", "x"], ["1.1", "1.10", "x"], ["Maße", "Masse", "x"], [".", "..", "x"]]
)
def test_labels_that_differ_in_more_stay_apart(cells, tmp_path):
    labels = np.array(cells)[NUMBERS]
    assert_right(load_embeddings(put(tmp_path, files.npz(X=X, y=labels))), labels)


@pytest.mark.parametrize("cells", [["1", "NA", "2"], ["cat", "nan", "dog"]])
def test_a_label_that_may_mark_a_missing_one_is_kept_and_reported(cells, tmp_path):
    labels = np.array(cells)[NUMBERS]
    for content in table(labels), files.npz(X=X, y=labels):
        with pytest.warns(GuessWarning, match=f"'{cells[1]}' is read as a class"):
            assert_right(load_embeddings(put(tmp_path, content)), labels)


@pytest.mark.parametrize("value", [0.1 + 2**-40, 16777217.0, 1000000.01, 1e-50, 1e39])
def test_digits_that_float32_would_lose_are_kept(value, tmp_path):
    embeddings = load_embeddings(put(tmp_path, f"label,e0,e1\na,0.5,{value!r}\nb,1.5,2.5\n"))[0]
    assert embeddings.tolist() == [[0.5, value], [1.5, 2.5]]


@pytest.mark.parametrize("labels", [NAMES, NUMBERS])
def test_a_row_of_totals_is_reported(labels, tmp_path):
    with pytest.warns(GuessWarning, match="line 26 is read as a point of the class 'Total'"):
        load_embeddings(put(tmp_path, table(labels) + "Total,1.5,2.5,3.5,4.5\n"))


def test_a_class_may_be_called_total(tmp_path):
    labels = np.array(["total", "mean", "sum"])[NUMBERS]
    assert_right(load_embeddings(put(tmp_path, table(labels))), labels)


def test_a_cut_inside_the_last_cell_is_reported(tmp_path):
    with pytest.warns(GuessWarning, match="line 25 has no line end.*cut short"):
        load_embeddings(put(tmp_path, table(NAMES)[:-6]))


def test_a_long_wide_table(tmp_path):
    wide = np.random.default_rng(0).normal(size=(16, 8000))
    cells = pd.DataFrame({"embedding": wide.tolist(), "y": np.arange(16) % 2})
    np.testing.assert_array_equal(load_embeddings(put(tmp_path, cells.to_csv()))[0], wide)
    long = pd.concat([frame(NAMES)] * 50)
    for content in long.to_csv(), files.written(long.rename(columns=str).to_parquet):
        np.testing.assert_array_equal(
            load_embeddings(put(tmp_path, content))[0], np.tile(X, (50, 1))
        )
