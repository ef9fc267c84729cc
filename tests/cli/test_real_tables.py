"""Labelled texts as people and their tools really keep them."""

import builtins
import csv
import gzip
import io
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import embedding_files as files
import wfsl_ext
from wfsl_ext import InputError
from wfsl_ext.cli import main
from wfsl_ext.cli.labels import names_as_fitted
from wfsl_ext.cli.reading import LabelledReading, Reading
from wfsl_ext.cli.sources import read_names, read_source

CLASSES = ["billing", "delivery", "login"]
WORDS = ["invoice charge refund", "parcel courier box", "password account code"]
TEXTS = [f"{WORDS[row % 3]} number{row}" for row in range(12)]
LABELS = CLASSES * 4
ROWS = list(zip(TEXTS, LABELS, strict=True))
HELD = [(f"{WORDS[row % 3]} other{row} new{row}", CLASSES[row % 3]) for row in range(6)]
NOTES = [f"seen by agent{row} on Monday" for row in range(12)]


def table(rows, header=("text", "label"), **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def unquoted(rows, mark):
    return "".join(mark.join(map(str, row)) + "\n" for row in rows)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def records(labels=LABELS, texts=TEXTS):
    return [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]


def class_labelled(rows, names):
    features = {"label": {"_type": "ClassLabel", "names": names}}
    columns = {"text": [text for text, _ in rows], "label": [names.index(y) for _, y in rows]}
    arrow = pa.table(
        columns, metadata={"huggingface": json.dumps({"info": {"features": features}})}
    )
    return files.written(lambda file: pq.write_table(arrow, file))


def put(name, content):
    return files.put(Path(), content, name)


def read(name, content, **options):
    return read_source(put(name, content), LabelledReading(**options), is_encoded=True)


def assert_rows(source, rows=ROWS):
    assert list(zip(source.inputs.items, source.labels.tolist(), strict=True)) == rows


@pytest.fixture(autouse=True)
def run(wfsl, word_counts, tmp_path, monkeypatch):
    """Runs a command that must succeed, and gives its JSON and its notes."""

    def succeed(command):
        status, out, err = wfsl(*command.split(), "--json")
        assert status == 0, err
        return json.loads(out), err

    monkeypatch.chdir(tmp_path)
    put("base.csv", table(ROWS))
    put("held.csv", table(HELD))
    return succeed


@pytest.fixture
def refusal(wfsl):
    def fail(command):
        status, _, err = wfsl(*command.split())
        assert status == 2, err
        return err

    return fail


def predicted(run, command):
    return [row["label"] for row in run(command)[0]["predictions"]]


@pytest.mark.parametrize("names", [("Description", "Comment"), ("Anfrage", "reply_text")])
def test_a_model_remembers_its_columns(names, run, refusal):
    text, other = names
    put("fit.csv", table(zip(TEXTS, LABELS, NOTES, strict=True), [text, "Art", other]))
    put("inbox.csv", table(zip(NOTES, TEXTS, strict=True), [other, text.upper()]))
    assert "could be the text" in refusal("fit fit.csv --encoder m --out m1 --label-column Art")
    run(f"fit fit.csv --encoder m --out m1 --text-column {text} --label-column Art")
    assert predicted(run, "predict m1 inbox.csv") == LABELS
    put("held.csv", table([(*row, "x", "a note") for row in HELD], [text, "Art", "class", other]))
    assert run("certify m1 held.csv")[0]["observed"] == 1
    put("lacking.csv", table(enumerate(NOTES), ["id", other]))
    assert f"has no column '{text}'" in refusal("predict m1 lacking.csv")
    assert len(predicted(run, f"predict m1 lacking.csv --text-column {other}")) == 12
    assert "so 'text' is read as the text" in run("predict m1 base.csv")[1]
    put("alone.csv", table(zip(TEXTS), [text]))
    assert predicted(run, "predict m1 alone.csv") == LABELS


def test_a_column_called_text_has_no_rival():
    assert_rows(
        read("a.csv", table(zip(NOTES, TEXTS, LABELS, strict=True), ["a", "text", "label"]))
    )


def test_a_model_on_vectors_remembers_its_label_column(run):
    rows = [[0.5 + row % 2, row % 2, row / 7] for row in range(8)]
    put("a.csv", table(rows, ["tall", "kind", "wide"]))
    run("fit a.csv --label-column kind --out m1")
    put(
        "b.csv",
        table([[a + 0.1, y, b + 0.01, 5] for a, y, b in rows], ["tall", "kind", "wide", "y"]),
    )
    assert run("certify m1 b.csv")[0]["observed"] == 1


FEWER = [row for row in HELD if row[1] != "billing"]
STARS = dict(zip(CLASSES, "123", strict=True))


@pytest.mark.parametrize("first", ["hf", "base.csv", "hf held.csv", "base.csv fewer", "hf fewer"])
def test_class_numbers_are_matched_by_their_names(first, run):
    put("hf", class_labelled(ROWS, CLASSES))
    put("fewer", class_labelled(FEWER, CLASSES[:0:-1]))
    fitted, _ = run(f"fit {first} --encoder m --out m1")
    assert fitted["classes"] == ([0, 1, 2] if first == "hf" else CLASSES)
    new = [
        (f"{text.split()[0]} {text.split()[1]} a{i} b{i}", y) for i, (text, y) in enumerate(FEWER)
    ]
    for content in class_labelled(new, CLASSES[1:]), table(new):
        put("new", content)
        assert run("certify m1 new")[0]["observed"] == 1


def test_bare_numbers_and_numbers_for_names(run):
    put("hf", class_labelled(ROWS, CLASSES))
    put("numbers", table((text, CLASSES.index(label)) for text, label in HELD))
    put("stars", class_labelled([(text, STARS[y]) for text, y in ROWS], ["1", "2", "3"]))
    put("plain_stars", table((text, STARS[y]) for text, y in HELD))
    for pair in ("hf", "numbers"), ("stars", "plain_stars"):
        for fitted, held in pair, pair[::-1]:
            run(f"fit {fitted} --encoder m --out m1 --overwrite")
            assert run(f"certify m1 {held}")[0]["observed"] == 1
        assert (
            run("fit {} {} --encoder m --out m1 --overwrite".format(*pair))[0]["counts"] == [6] * 3
        )


def test_a_class_that_the_model_lacks_is_not_taken_for_its_number(run):
    put("hf", class_labelled(ROWS, CLASSES))
    put("new", class_labelled([(HELD[0][0], "abuse"), HELD[1]], ["abuse", "delivery"]))
    run("fit hf --encoder m --out m1")
    found, err = run("certify m1 new")
    assert (found["observed"], "'abuse'" in err) == (0.5, True)
    put("new", table([(HELD[0][0], 7), (HELD[1][0], 1)]))
    assert run("certify m1 new")[0]["observed"] == 0.5


LISTED = {
    "JSON Lines": lambda labels: lines(records(labels)),
    "Parquet": lambda labels: files.parquet(text=TEXTS, label=labels),
    "Feather": lambda labels: files.ipc(pa.table({"text": TEXTS, "label": labels})),
    "CSV": lambda labels: table(zip(TEXTS, labels, strict=True)),
    "CSV from NumPy": lambda labels: table(zip(TEXTS, map(np.array, labels), strict=True)),
    "Label Studio": lambda labels: json.dumps(
        records([y[0] if len(y) == 1 else {"choices": y} for y in labels])
    ),
}


@pytest.mark.parametrize("name", LISTED)
def test_a_list_of_one_label_is_that_label(name):
    labels = [[label] for label in LABELS]
    assert_rows(read("a", LISTED[name](labels)))
    for odd, cause in ([], "has no label"), (CLASSES[:2], "several labels, 'billing', 'delivery'"):
        with pytest.raises(InputError, match=f"(row 3|line 5), .*{cause}"):
            read("a", LISTED[name]([*labels[:3], odd, *labels[4:]]))


@pytest.mark.parametrize("labels", [["[0, 10]", "[10, 20]", "[20, 30]"], ["[a]", "[b]", "[]x"]])
def test_a_label_may_have_brackets(labels):
    rows = list(zip(TEXTS, labels * 4, strict=True))
    assert_rows(read("a.csv", table(rows)), rows)


def test_only_accepted_rows_are_read():
    rows = [record | {"answer": "accept"} for record in records()]
    rows[1:1] = [rows[0] | {"label": "login", "answer": "reject"}, {"text": "", "answer": "ignore"}]
    for name, content in [
        ("a.jsonl", lines(rows)),
        ("a.csv", table([[r.get(key) for key in rows[0]] for r in rows], list(rows[0]))),
    ]:
        assert_rows(source := read(name, content))
        assert "2 of the 14 rows are left out" in source.guesses[0]
        assert source.row_numbers.tolist() == [0, *range(3, 14)]
        assert len(read_source(Path(name), Reading(), is_encoded=True)) == 14
    put("a.npy", files.npy(np.arange(14.0)[:, None]))
    with pytest.warns(wfsl_ext.GuessWarning, match="2 of the 14"):
        points, labels = wfsl_ext.load_embeddings("a.npy", label_file="a.jsonl")
    assert (points.ravel().tolist(), labels.tolist()) == ([0, *range(3, 14)], LABELS)


def test_answers_may_be_the_labels():
    rows = list(zip(TEXTS, ["accept", "reject"] * 6, strict=True))
    assert_rows(read("a.csv", table(rows, ["text", "answer"])), rows)


STRAYS = {
    "closed rows later": {1: '"My parcel is late', 4: 'The box was marked 12"'},
    "closed at once": {4: '"Out for delivery" for a week'},
    "never closed": {4: '"Where is my parcel'},
    "in the first row": {0: '"Where is my money', 5: '"Locked" it says'},
}


@pytest.mark.parametrize("mark", "\t,;")
@pytest.mark.parametrize("name", STRAYS)
def test_a_stray_quote_swallows_no_rows(name, mark):
    rows = [(STRAYS[name].get(row, text), label) for row, (text, label) in enumerate(ROWS)]
    for order in slice(None), slice(None, None, -1):
        content = unquoted([row[order] for row in [("text", "label"), *rows]], mark)
        assert_rows(read("a.csv", content), rows)
    put("inbox", unquoted([("id", "text"), *enumerate(text for text, _ in rows)], mark))
    assert read_source(Path("inbox"), Reading(), True).inputs.items == [text for text, _ in rows]


@pytest.mark.parametrize("name", STRAYS)
def test_a_stray_quote_in_a_file_of_lines(name):
    rows = [(STRAYS[name].get(row, f"{text}, ok"), y) for row, (text, y) in enumerate(ROWS)]
    labels = put("a.label", "\n".join(LABELS))
    assert_rows(read("a.in", "\n".join(text for text, _ in rows), label_file=labels), rows)


def test_a_stray_quote_among_embeddings():
    texts = ['"one', "two", 'three"', "four"]
    rows = [[text, "ab"[row % 2], row + 0.5, 1.5] for row, text in enumerate(texts)]
    with pytest.warns(wfsl_ext.GuessWarning, match="lone quote.*line 2"):
        points, _ = wfsl_ext.load_embeddings(
            put("a", unquoted([["text", "label", "e0", "e1"], *rows], "\t"))
        )
    assert points[:, 0].tolist() == [0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    "text", ["Hi,\nplease help", "Hi, you\nthanks, me", "$1,000 gone\n2,000 too", "Hi, team\nbye"]
)
def test_a_quoted_text_of_several_lines_stays_whole(text):
    rows = [*ROWS, (text, "login"), (text, "login")]
    assert_rows(read("a.csv", table(rows)), rows)
    assert_rows(read("a.csv", table([row[::-1] for row in rows], ["label", "text"])), rows)
    numbered = [(number, *row) for number, row in enumerate(rows)]
    assert_rows(read("a.csv", table(numbered, ["id", "text", "label"])), rows)


@pytest.mark.parametrize("spell", [str.title, "{}.".format, lambda y: f"{y[:3]} {y[3:]}"])
def test_two_spellings_of_a_label_are_one_class(spell, run):
    other = [(text, spell(label)) for text, label in HELD]
    put("more.csv", table(other))
    put("one.csv", table([*ROWS, *other[:3]]))
    for names in "base.csv more.csv", "one.csv":
        fitted, err = run(f"fit {names} --encoder m --out m1 --overwrite")
        assert (fitted["classes"], "are read as 'billing'" in err) == (CLASSES, True)
        fitted, _ = run(f"fit {names} --encoder m --out m1 --overwrite --no-merge-labels")
        assert len(fitted["classes"]) == 6
    run("fit base.csv --encoder m --out m1 --overwrite")
    found, err = run("certify m1 more.csv")
    assert (found["observed"], "are read as 'billing'" in err) == (1, True)


@pytest.mark.slow
def test_the_report_matches_spellings_and_class_names(run):
    put("hf", class_labelled(ROWS, CLASSES))
    put("more.csv", table((text, label.title()) for text, label in HELD))
    assert run("report hf --held-out more.csv --encoder m")[0]["certificate"]["observed"] == 1
    put("hf", class_labelled([(text, STARS[y]) for text, y in ROWS], ["1", "2", "3"]))
    put("more.csv", table((text, STARS[label]) for text, label in HELD))
    assert run("report hf --held-out more.csv --encoder m")[0]["certificate"]["observed"] == 1


@pytest.mark.parametrize("letters", ["aAbBcC", "aA1234", ["up", "UP", "on", "ON"]])
def test_classes_that_really_differ_in_case(letters, run, refusal):
    put("a.csv", table(zip(TEXTS, list(letters) * (12 // len(letters)), strict=True)))
    assert "--merge-labels or --no-merge-labels" in refusal("fit a.csv --encoder m --out m1")
    joined = run("fit a.csv --encoder m --out m2 --merge-labels")[0]["classes"]
    apart = run("fit a.csv --encoder m --out m1 --no-merge-labels")[0]["classes"]
    assert sorted(map(str.lower, joined)) == sorted(set(map(str.lower, apart))) != apart
    put("b.csv", Path("a.csv").read_text().replace("number", "new"))
    assert "are read as" not in run("certify m1 b.csv")[1]


def picture_folders(names):
    for name in names:
        Path("pics", name).mkdir(parents=True)
        for number in range(2):
            Image.new("L", (2, 2), number).save(f"pics/{name}/{number}.png")
    return Path("pics")


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that differ only in case")
def test_class_folders_in_two_spellings():
    source = read_source(picture_folders(["Disc", "box", "disc"]), LabelledReading(), True)
    assert Counter(source.labels.tolist()) == {"Disc": 4, "box": 2}
    assert "'disc' are read as 'Disc'" in source.guesses[0]
    assert (
        len(set(read_source(Path("pics"), LabelledReading(merge_labels=False), True).labels)) == 3
    )


def test_pictures_in_the_wrong_place(refusal):
    picture_folders(["a", "b"])
    put("pics/metadata.csv", "file_name,label\n")
    put("pics.zip", files.zipped({"a/0.png": Path("pics/a/0.png").read_bytes(), "a/1.png": b""}))
    assert "pictures; unpack it" in refusal("fit pics.zip --encoder m --out m1")
    assert refusal("fit pics --out m1") == "wfsl: pics: a folder of pictures needs --encoder\n"
    assert "--class-folders does not apply" in refusal("report base.csv --class-folders top")
    put("a.npz", files.npz(X=files.X, y=files.NUMBERS))
    assert "--prompt does not apply" in refusal("report a.npz --prompt query:")


def test_a_text_with_two_labels_is_named(run):
    put("one.csv", table([*ROWS, (TEXTS[0].upper(), "login")]))
    put("more.csv", table([(TEXTS[0], "login")]))
    for names in "one.csv", "base.csv more.csv", "one.csv held.csv":
        err = run(f"fit {names} --encoder m --out m1 --overwrite")[1]
        assert err.count(f"'{TEXTS[0]}' has the labels 'billing', 'login'") == 1


@pytest.mark.parametrize("labels", [LABELS, [0, 1, 2] * 4])
def test_a_header_in_words_of_its_own(labels):
    rows, numbered = (
        list(zip(TEXTS, labels, strict=True)),
        {"text_column": "1", "label_column": "2"},
    )
    assert_rows(source := read("a.csv", table(rows, ["Anfrage", "Kategorie"]), **numbered), rows)
    assert "line 1 is read as a header" in source.guesses[0]
    assert source.remembered() == {"text_column": "Anfrage", "label_column": "Kategorie"}
    assert_rows(read("a.csv", table(rows), **numbered), rows)
    for bare in rows, [("first", labels[1] * 7), *rows[:4]]:
        assert_rows(read("a.csv", table(bare, None), **numbered), bare)
    assert len(read("a.csv", table(rows, ["a", "b"]), header=False, **numbered)) == 13


def test_a_label_file_with_a_header_of_its_own():
    labels = put("labels", "\n".join(["Kategorie", *LABELS]))
    assert_rows(read("a.txt", "\n".join(TEXTS), label_file=labels))


@pytest.mark.parametrize("key", ["text", "label"])
def test_nan_is_an_empty_cell(key):
    rows = records()
    rows[5][key] = float("nan")
    with pytest.raises(InputError, match=f"row 5, column '{key}' has no {key}"):
        read("a.jsonl", lines(rows))
    if key == "text":
        assert read_source(Path("a.jsonl"), Reading(), True).inputs.items[5] == ""


@pytest.mark.parametrize(
    "content",
    [
        f"```csv\n{table(ROWS)}```\n",
        f"```json\n{lines(records())}```",
        table((text, label + "~~") for text, label in ROWS).replace("~", "\0"),
    ],
    ids=["fenced CSV", "fenced JSON", "padded with zeros"],
)
def test_what_surrounds_a_table_or_a_text_is_no_part_of_it(content):
    assert_rows(read("a", content))


@pytest.mark.parametrize("above", ["sep=,\n", "Inbox\n\n# Exported: today\n"])
def test_a_title_above_one_column(above):
    source = read_source(put("a.csv", above + table(zip(TEXTS), ["text"])), Reading(), True)
    assert (source.inputs.items, "read as a title" in source.guesses[0]) == (TEXTS, True)


def test_half_of_an_emoji():
    rows = [("cut \ud83d", "login"), *ROWS]
    for content in (
        lines({"text": text, "label": y} for text, y in rows),
        json.dumps([("text", "label"), *rows]),
    ):
        assert_rows(read("a.json", content), [("cut \ufffd", "login"), *ROWS])


def test_carriage_returns_in_a_workbook():
    rows = [(f"Hi,_x000D_\n{text}", f"{label}_x000D_") for text, label in ROWS]
    expected = [(f"Hi,\n{text}", label) for text, label in ROWS]
    assert_rows(read("a.xlsx", files.workbook(a=[("text", "label"), *rows])), expected)


@pytest.mark.parametrize("column", "AB")
def test_a_merged_cell_serves_all_its_rows(column):
    book, rows = openpyxl.Workbook(), sorted(ROWS, key=lambda row: row[1])
    for row in [("A title",), ("text", "label"), *rows[:10], (), *rows[10:]]:
        book.active.append(row[::-1] if column == "A" else row)
    book.active.merge_cells("A1:B1")
    for top, bottom in (3, 6), (7, 10), (11, 15):
        book.active.merge_cells(f"{column}{top}:{column}{bottom}")
    assert_rows(read("a.xlsx", files.written(book.save)), rows)


BY_CLASS = {label: TEXTS[start::3] for start, label in enumerate(CLASSES)}
FOREIGN = {
    "rasa.json": (
        json.dumps({"rasa_nlu_data": {"regex_features": [], "common_examples": records()}}),
        "'rasa_nlu_data'",
    ),
    "fasttext.txt": ("".join(f"__label__{y} {text}\n" for text, y in ROWS), "fastText"),
    "studio.json": (
        json.dumps(
            [
                {"id": 1, "annotations": [{"result": [{"choices": [y]}]}], "data": {"text": text}}
                | {"project": 1}
                for text, y in ROWS
            ]
        ),
        "nested records, in 'annotations'",
    ),
    "by_class.json": (json.dumps(BY_CLASS), "under each of 'billing', 'delivery'"),
    "uneven.json": (json.dumps(BY_CLASS | {"login": TEXTS[:1]}), "'billing', 'delivery'"),
    "folders/billing/0.txt": (TEXTS[0], "files of text"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_another_tools_format_is_named_with_the_table_that_is_needed(name, refusal):
    content, found = FOREIGN[name]
    Path("folders/billing").mkdir(parents=True)
    message = refusal(f"fit {put(name, content).parts[0]} --encoder m --out m1")
    assert found in message
    assert "a table with the columns text and label" in message


def test_suggested_rows_that_nobody_labelled_are_skipped(wfsl, run, refusal):
    put("pool.csv", table([("@" + text,) for text, _ in HELD], ["text"]))
    run("fit base.csv --encoder m --out m1")
    assert wfsl("suggest", "m1", "pool.csv", "--count", 4, "--out", "next.csv")[0] == 0
    assert "nobody labelled" in refusal("fit base.csv next.csv --encoder m --out m2")
    rows = list(csv.DictReader(io.StringIO(Path("next.csv").read_text())))
    rows[1]["label"] = rows[3]["label"] = "login"
    source = read("next.csv", table([row.values() for row in rows], list(rows[0])))
    assert source.inputs.items == ["@" + HELD[int(rows[row]["row"])][0] for row in (1, 3)]
    assert (source.row_numbers.tolist(), source.suggested.tolist()) == ([1, 3], [True] * 2)
    fitted, err = run("fit base.csv next.csv --encoder m --out m2")
    assert (fitted["samples"], "2 of the 4 rows are left out" in err) == (14, True)
    with pytest.raises(InputError, match="line 2, column 'label' has no label"):
        read("a.csv", table([("x", "", "no"), ("y", "a", "yes")], ["text", "label", "suggested"]))


NAMED = [("question", "Asks about a thing"), ("comment", "Says a thing, or two"), ("spam", "An ad")]
NAME_TABLES = {
    "usual": table(NAMED, ["label", "description"]),
    "a name": table(NAMED, ["Name", "Description"], delimiter=";"),
    "a name that describes": table(NAMED, ["class", "name"]),
    "turned": table([row[::-1] for row in NAMED], ["text", "intent"]),
    "ids": table([(7, *row) for row in NAMED], ["id", "name", "description"]),
    "a title": "Our classes\n\n" + table(NAMED, ["label", "description"]),
    "no header": table(NAMED, None),
    "no header, a title": "sep=,\nOur classes,\n" + table(NAMED, None),
    "no header, turned": table([row[::-1] for row in NAMED], None, delimiter="\t"),
    "a header of its own": table(NAMED, ["Kategorie", "Beschreibung"]),
    "an object": json.dumps(dict(NAMED)),
    "a workbook": files.workbook(a=NAMED),
}


@pytest.mark.parametrize("name", NAME_TABLES)
def test_a_table_of_names(name):
    reading = LabelledReading(text_column="other", skip_lines=1)
    labels, texts = read_names(put("names", NAME_TABLES[name]), reading)
    assert list(zip(labels.tolist(), texts, strict=True)) == NAMED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table([*NAMED, ("Spam", "More ads")], None), "2 rows for the label 'spam'"),
        (table([("a", ""), *NAMED], ["label", "description"]), "line 2, .* has no text"),
        ("a\nb\n", "needs one called 'label' and one called 'description'"),
    ],
)
def test_a_faulty_table_of_names(content, message):
    with pytest.raises(InputError, match=message):
        read_names(put("names", content), Reading())


def test_names_are_spelled_as_the_fitted_labels():
    names = np.array(["Login", "billing.", "new"])
    for content, expected in (table(ROWS), CLASSES), (class_labelled(ROWS, CLASSES), [0, 1, 2]):
        source = read("a", content)
        found = names_as_fitted(names, Path("names"), source.labels, source)
        assert found.tolist() == [expected[2], expected[0], "new"]


@pytest.mark.parametrize("command", ["predict m1 {}", "fit {} --encoder m --out m2", "report {}"])
def test_a_command_opens_its_file_once(command, run, wfsl, monkeypatch):
    run("fit base.csv --encoder m --out m1")
    put(
        "a.csv",
        table([(1, *row, "false") for row in ROWS], ["row", "text", "label", "quote_added"]),
    )
    opened, real = [], open
    monkeypatch.setattr(builtins, "open", lambda *a, **k: opened.append(str(a[0])) or real(*a, **k))
    monkeypatch.setattr(io, "open", builtins.open)
    wfsl(*command.format("a.csv").split())
    assert opened.count("a.csv") == 1


@pytest.mark.parametrize("error", ["Python", "torch"])
def test_running_out_of_memory_gives_a_message(error, wfsl, monkeypatch):
    import torch

    def work(**_):
        return torch.empty(2**60, dtype=torch.uint8) if error == "torch" else bytearray(2**62)

    monkeypatch.setattr(main, "app", work)
    status, _, err = wfsl("report")
    assert (status, err.count("\n"), "not enough memory" in err) == (1, 1, True)


def test_the_default_limit_is_half_of_a_containers_memory(monkeypatch):
    budget = SimpleNamespace(limit=10**8)
    monkeypatch.setattr("proclimits.get_memory_budget", lambda: budget)
    put("a.npz", files.written(np.savez_compressed, X=np.zeros((2, 2**22)), y=[0, 1]))
    with pytest.raises(InputError, match=r"over the limit of 0\.05 GB"):
        wfsl_ext.load_embeddings("a.npz")
    limits = wfsl_ext.Limits(unpacked_gb=1, width=2**22)
    assert wfsl_ext.load_embeddings("a.npz", limits=limits)[0].shape == (2, 2**22)


def zstandard_bomb():
    return pa.Codec("zstd").compress(b"a,1.5,2.5\n" * 10**6, asbytes=True) * 10**4


def declared(file):
    import h5py

    with h5py.File(file, "w") as store:
        store.create_dataset("X", (750, 10**6), "f4", chunks=True)
        store["y"] = np.arange(750) % 3


POINTS = [("ab"[row % 2], row + 0.5, 1.5) for row in range(5000)]
COSTLY = {
    "label": (lambda: table([*POINTS, ("x" * 50_000, 1, 2)], None), [], "limit of 1,000"),
    "text": (lambda: table([*ROWS, ("word " * 10**7, "login")]), ["--encoder", "m"], "10,000,000"),
    "JSON": (lambda: lines(records(["a"], ["word " * 10**7])), ["--encoder", "m"], "10,000,000"),
    "number": (lambda: table([*POINTS[:9], ("a", "1" * 5 * 10**7, 2)], None), [], "10,000,000"),
    "shorter": (lambda: table([*POINTS[:9], ("a", "1" * 9 * 10**6, 2)], None), [], "line 10"),
    "Zstandard": (zstandard_bomb, [], "--max-ratio"),
    "gzip": (lambda: gzip.compress(bytes(10**7)) * 10**3, [], "--max-ratio"),
    "HDF5": (lambda: files.written(declared), ["--max-unpacked-gb", "9"], "--max-ratio"),
    "memory": (lambda: files.written(declared), ["--max-ratio", "1e9"], "limit of 2 GB"),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_file_is_refused_within_4_gb(name, monkeypatch):
    write, options, message = COSTLY[name]
    monkeypatch.setenv("PYTHONPATH", str(Path(wfsl_ext.__file__).parents[1]))
    capped = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2);"
        "from wfsl_ext.cli.main import main; main()"
    )
    command = [sys.executable, "-c", capped, "fit", put("a", write()), "--out", "m1", *options]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr[-999:]
    assert message in result.stderr
