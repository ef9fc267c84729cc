"""fit, predict, certify, suggest and compare, as a user runs them."""

import csv
import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import wfsl_ext
from manual import ROOT
from stand_in_encoder import model_folder
from wfsl_ext import FewShotClassifier, PrototypeClassifier
from wfsl_ext.cli import predict

DESK = ROOT / "examples" / "help_desk"


def blobs(rows, classes=("a", "b", "c"), seed=0, noise=0.3):
    which = np.arange(rows) % len(classes)
    points = np.eye(8)[which] + np.random.default_rng(seed).normal(0, noise, (rows, 8))
    return {"X": points.astype(np.float32), "y": np.array(classes)[which]}


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def write_table(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture(autouse=True)
def ok(wfsl, tmp_path, monkeypatch):
    """Runs a command that must succeed, in a folder that has a fitted `model`."""

    def run(*arguments):
        status, out, err = wfsl(*arguments)
        assert status == 0, err
        assert all(line.startswith("wfsl: ") for line in err.splitlines())
        return json.loads(out) if "--json" in arguments else out

    monkeypatch.chdir(tmp_path)
    np.savez("fit.npz", **blobs(30))
    np.savez("new.npz", **blobs(600, seed=1))
    run("fit", "fit.npz", "--out", "model")
    return run


@pytest.mark.parametrize(
    ("rule", "kind"), [("few-shot", FewShotClassifier), ("prototype", PrototypeClassifier)]
)
def test_the_commands_say_what_the_classifier_says(rule, kind, ok, monkeypatch):
    monkeypatch.setattr(predict, "_MOST_ROWS_AT_ONCE", 250)
    fitted = ok(
        "fit", "fit.npz", "--rule", rule, "--reject", 0.1, "--out", "model", "--overwrite", "--json"
    )
    assert (fitted["counts"], fitted["unknown_label"]) == ([10] * 3, "unknown")
    X, y = blobs(600, seed=1).values()
    own = kind(reject=0.1).fit(*blobs(30).values())
    own.fit_threshold(X, y, error=0.05)

    found = ok("certify", "model", "new.npz", "--error", 0.05, "--out", "ship", "--json")
    assert found["lower"] == own.certify(X, y).lower < own.score(X, y)
    assert found["threshold"]["share"] == own.threshold_.share > 0.5
    assert f"at least {int(found['lower'] * 1000) / 10}%" in ok("certify", "model", "new.npz")

    rows = table(ok("predict", "ship", "new.npz", "--set-error", 0.2))
    assert list(rows[0]) == ["label", "confidence", "set", "answered", "like"]
    assert [row["label"] for row in rows] == own.predict(X).tolist()
    assert np.allclose([float(row["confidence"]) for row in rows], own.confidence(X), atol=1e-6)
    sets = [own.classes_[members].tolist() for members in own.predict_set(X, 0.2)]
    assert [json.loads(row["set"]) for row in rows] == sets
    like = [f"fit.npz row {row}" if row >= 0 else "" for row in own.decide(X).nearest]
    assert [row["like"] for row in rows] == like
    answers = ok("predict", "ship", "new.npz", "--json")["predictions"]
    assert [row["answered"] for row in answers] == own.answers(X).tolist()
    assert ok("suggest", "model", "new.npz", "--json")["rows"] == own.suggest(X, 10).tolist()


def test_it_says_why_it_answers_nothing(wfsl):
    np.savez("few.npz", **blobs(30, seed=2))
    status, out, err = wfsl("certify", "model", "few.npz", "--error", 0.05)
    assert (status, (out + err).count("It answers nothing: 30 held-out")) == (0, 1)


def test_rows_that_are_not_new_are_named_by_their_file(ok, wfsl):
    assert ok("certify", "model", "fit.npz").startswith("Nothing is certified")
    parts = blobs(60, seed=1), blobs(60, seed=1), blobs(30)
    np.savez("mixed.npz", **{key: np.concatenate([part[key] for part in parts]) for key in "Xy"})
    assert "60 held-out rows, leaving out 90 repeats" in ok("certify", "model", "mixed.npz")
    _, out, err = wfsl("certify", "model", "mixed.npz", "--error", 0.2, "--json")
    notes = json.loads(out)["notes"]
    assert notes[1].startswith("60 of the 150 rows of mixed.npz, starting with row 60, are dup")
    assert err.splitlines() == [f"wfsl: note: {note}" for note in notes]
    assert "accuracy of mixed.npz" in wfsl("compare", "mixed.npz", "mixed.npz", "--episodes", 9)[2]


def test_fit_claims_no_rejection_that_it_cannot_make(ok):
    assert "rejects nothing" in ok("fit", "fit.npz", "--reject", 0.03, "--out", "a")
    assert "It answers 'unknown'" in ok("fit", "fit.npz", "--reject", 0.04, "--out", "b")


@pytest.mark.parametrize(("fitted", "held"), [("12x", "12"), ("12", "12x")])
def test_labels_that_look_like_numbers_in_one_file_only(fitted, held, ok):
    for name, data in [
        ("a", blobs(30, list(fitted), 0, 0.1)),
        ("b", blobs(60, list(held), 1, 0.1)),
    ]:
        rows = ([y, *x] for x, y in zip(*data.values(), strict=True))
        write_table(name, [["label", *(f"e{i}" for i in range(8))], *rows])
    ok("fit", "a", "--out", "numbers")
    expected = pytest.approx(2 / len(held))
    assert ok("certify", "numbers", "b", "--json")["observed"] == expected
    assert ok("report", "a", "--held-out", "b", "--json")["certificate"]["observed"] == expected


@pytest.mark.parametrize("odd", [0.5, 1e300, np.inf])
def test_float_labels_that_are_no_integers_become_text(odd, ok):
    np.savez("odd.npz", **blobs(8, [odd, 2.0]))
    assert set(ok("fit", "odd.npz", "--out", "odd", "--json")["classes"]) == {str(odd), "2.0"}


def test_columns_in_another_order(ok):
    rows = [["label", "tall", "wide"], *[["a", 0.1, 5.5], ["b", 5.5, 0.1]] * 2]
    write_table("fit.csv", rows)
    write_table("new.csv", [row[::-1] for row in rows])
    ok("fit", "fit.csv", "--out", "named")
    answers = table(ok("predict", "named", "new.csv"))
    assert [row["label"] for row in answers] == [row["input_label"] for row in answers]


def test_cells_stay_text_and_sets_stay_unambiguous(ok):
    classes = ["=1+1", 'a", "b', "-3", "\x1b[2J"]
    ids = ["@x", "-1.5", "-1+2", " =x", "\tx", "+1", "x\r=1", "\x9b1m"]
    np.savez("odd.npz", **blobs(8, classes, noise=0.01), **{"=my_id": ids})
    ok("fit", "odd.npz", "--out", "odd", "--rule", "prototype")
    ok("predict", "odd", "odd.npz", "--out", "odd.csv", "--set-error", 0.01)
    rows = table(Path("odd.csv").read_text("utf-8"))
    safe = ["'@x", "-1.5", "'-1+2", "' =x", "'\tx", "'+1", "x\n'=1", "\x9b1m"]
    assert [row["'=my_id"] for row in rows] == safe
    assert [row["label"] for row in rows[:4]] == ["'=1+1", *classes[1:]]
    assert json.loads(rows[0]["set"]) == sorted(classes)
    for command in ("predict", "suggest"):
        assert not set(ok(command, "odd", "odd.npz")) & set("\x1b\x9b\r")
    answers = ok("predict", "odd", "odd.npz", "--json")["predictions"]
    assert [row["=my_id"] for row in answers] == ids


def test_memory_does_not_grow_with_the_rows(ok, monkeypatch):
    monkeypatch.setattr(predict, "_MOST_ROWS_AT_ONCE", 500)
    peaks = []
    for rows in (2_000, 2_000, 12_000):  # The first one pays for the imports.
        np.save("many.npy", blobs(rows)["X"])
        tracemalloc.start()
        ok("predict", "model", "many.npy", "--out", "many.csv", "--overwrite")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * blobs(10_000)["X"].nbytes


@pytest.mark.usefixtures("word_counts")
@pytest.mark.parametrize(
    ("first", "pool", "options"),
    [
        ("fit.npz", "new.npz", []),
        (DESK / "labelled.csv", DESK / "held_out.csv", ["--encoder", "m"]),
    ],
)
def test_suggestions_once_labelled_can_be_fitted(first, pool, options, ok):
    before = ok("fit", first, *options, "--out", "first", "--json")
    ok("suggest", "first", pool, "--count", 3, "--out", "next.csv")
    rows = table(Path("next.csv").read_text())
    assert [row["label"] for row in rows] == [""] * 3
    label_all("next.csv", "new")
    after = ok("fit", first, "next.csv", *options, "--out", "second", "--json")
    assert (after["samples"], after["dim"]) == (before["samples"] + 3, before["dim"])
    assert "new" in after["classes"]


def label_all(name, label):
    rows = table(Path(name).read_text())
    write_table(name, [list(rows[0]), *((row | {"label": label}).values() for row in rows)])


def test_suggested_ids_are_no_part_of_the_embedding(ok):
    np.savez("pool.npz", **blobs(9, seed=1), ids=np.arange(9), paths=list("abcdefghi"))
    ok("suggest", "model", "pool.npz", "--out", "next.csv")
    label_all("next.csv", "a")
    assert ok("fit", "fit.npz", "next.csv", "--out", "more", "--json")["counts"] == [19, 10, 10]


def test_suggested_texts_are_fitted_as_they_were_written(ok, word_counts):
    texts = ["- my parcel", "@shop hi", "'=really", "a;=1;'=b\n- c\t@d", "a;b;c", "plain", ""]
    write_table("pool.csv", [["id", "feedback"], *enumerate(texts)])
    ok("fit", DESK / "labelled.csv", "--encoder", "m", "--out", "desk")
    ok("suggest", "desk", "pool.csv", "--out", "next.csv")
    assert "'@shop hi" in Path("next.csv").read_text()
    label_all("next.csv", "new")
    fitted = ok("fit", DESK / "labelled.csv", "next.csv", "--encoder", "m", "--out", "b", "--json")
    assert (fitted["samples"], word_counts[24:]) == (26, [*texts, "new"])


@pytest.mark.usefixtures("word_counts")
def test_an_empty_text_is_never_answered(ok):
    """certify refuses one, so no promise covers it."""
    write_table("pool.csv", [["id", "text"], [1, ""], [2, "parcel"]])
    ok("fit", DESK / "labelled.csv", "--encoder", "m", "--out", "desk")
    ok("certify", "desk", DESK / "held_out.csv", "--error", 0.9, "--out", "ship")
    assert [row["answered"] for row in table(ok("predict", "ship", "pool.csv"))] == [
        "false",
        "true",
    ]


def test_a_classifier_remembers_and_checks_its_encoder(ok, wfsl, word_counts):
    folder, inbox = model_folder(Path("encoder")), DESK / "inbox.csv"
    assert "pass --encoder" in wfsl("fit", DESK / "labelled.csv", "--out", "desk")[2]
    ok("fit", DESK / "labelled.csv", "--encoder", folder, "--out", "desk")
    answers = ok("predict", "desk", inbox)
    assert [dict(list(row.items())[:2]) for row in table(answers)] == table(inbox.read_text())
    weights = folder / "model.safetensors"
    assert "being read" in wfsl("predict", "desk", inbox, "--out", weights, "--overwrite")[2]
    assert "needs a table of texts" in wfsl("predict", "desk", folder)[2]

    folder.rename("moved")
    assert "say where it is now" in wfsl("predict", "desk", inbox)[2]
    assert ok("predict", "desk", inbox, "--encoder", "moved") == answers
    model_folder(folder, weights="2")
    assert "has changed since" in wfsl("predict", "desk", inbox)[2]
    assert len(word_counts) == 20 + 4 + 12  # The shots, the names and the inbox, once each.


def test_one_picture_is_not_called_a_damaged_file(wfsl):
    model = PrototypeClassifier.load("model")
    model.encoder_ = {"name": "some/model", "takes": "pictures"}
    model.save("model")
    Path("cat.JPG").write_bytes(b"\xff\xd8\0")
    assert "give the folder" in wfsl("predict", "model", "cat.JPG")[2]


def test_compare(ok):
    good, bad = (blobs(160, list("abcdefgh"), noise=noise) for noise in (0.3, 1))
    np.savez("good.npz", **good)
    np.savez("bad.npz", **bad)
    np.savez("alike.npz", **blobs(160, list("abcdefgh"), seed=1))
    expected = wfsl_ext.compare(bad["X"], good["X"], good["y"], episodes=500)
    found = ok("compare", "bad.npz", "good.npz", "--episodes", 500, "--json")
    assert (found["better"], found["difference"]) == ("good.npz", expected.difference)
    for other, verdict in [("bad.npz", "good.npz is better"), ("alike.npz", "The data cannot")]:
        assert ok("compare", other, "good.npz", "--episodes", 500).startswith(verdict)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit fit.npz --out model", "already exists"),
        ("fit fit.npz --out fit.npz --overwrite", "being read"),
        ("fit absent --out x --reject 5", "--reject must be above 0 and below 1"),
        ("fit absent --out model/x", "cannot be written"),
        ("fit . --out x", "only tables are joined"),
        ("fit fit.npz --out x --encoder m", "needs no encoder"),
        ("fit fit.npz narrow.npz --out x", "have width 2"),
        ("predict model new.npz --out model --overwrite", "being read"),
        ("predict model new.npz --set-error 0", "--set-error must be"),
        ("predict model narrow.npz", "have width 2, but those of model have width 8"),
        ("predict fit.npz new.npz", "not a saved classifier"),
        ("certify model new.npz --out x --html x", "the same file"),
        ("certify model new.npz --html model --overwrite", "being read"),
        ("fit fit.npz --out x --rule prototype --unlabelled new.npz", "uses neither"),
        ("fit fit.npz --out x --held-out new.npz", "only keeps rows out"),
        ("fit fit.npz --out x --names new.npz", "needs a text --encoder"),
        ("fit fit.npz --out x --unlabelled narrow.npz", "have width 2"),
        ("fit fit.npz --out new.npz --overwrite --unlabelled new.npz", "being read"),
        ("audit model new.npz", "promises nothing"),
        ("certify model new.npz --error 0.1 --out model --overwrite", "being read"),
        ("certify model new.npz --confidence 95", "--confidence must be at least"),
        ("certify model narrow.npz", "none of its labels"),
        ("suggest model new.npz --out fit.npz", "already exists"),
        ("compare fit.npz", "two files"),
        ("compare fit.npz new.npz", "has 30 rows, but new.npz has 600"),
        ("compare fit.npz narrow.npz", "row 0 (counting from 0) is 'a' in fit.npz, but 'z'"),
        ("compare fit.npz fit.npz --shots 10", "class 'a' has 10 rows"),
        ("report fit.npz --held-out new.npz --html new.npz --overwrite", "being read"),
        ("report --held-out new.npz", "give one"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(command, message, wfsl):
    np.savez("narrow.npz", X=np.ones((30, 2)), y=["z"] * 30)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = wfsl(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
