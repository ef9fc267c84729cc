"""What `fit` learns from beside the labels, and how `certify`, `predict` and `audit` serve it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from test_classifier_commands import DESK, blobs, ok, table, write_table  # noqa: F401

import wfsl_ext
from wfsl_ext.encoders import finding
from wfsl_ext.encoders.found_model import Embedded

TEXTS = "fit", DESK / "labelled.csv", "--encoder", "m"


@pytest.fixture
def run(request, word_counts):
    return request.getfixturevalue("ok")


def test_fit_says_what_it_used_and_what_to_do_next(run):
    out = run("fit", "fit.npz", "--unlabelled", "new.npz", "--out", "my model")
    estimate = wfsl_ext.load("my model").estimate_
    assert "no names, and 600 unlabelled rows" in out
    assert f"{estimate.accuracy:.0%} (95% interval {int(100 * estimate.interval[0])}%" in out
    assert "wfsl certify 'my model' HELD_OUT" in out
    np.savez("one.npz", **blobs(3))
    assert "cannot be estimated" in run("fit", "one.npz", "--out", "one")
    assert list(table(run("predict", "one", "fit.npz"))[0]) == ["label", "confidence", "like"]


def test_held_out_rows_are_kept_out_of_the_unlabelled_ones(run, wfsl):
    np.savez("all.npz", X=np.r_[blobs(600, seed=1)["X"], blobs(99, seed=2)["X"]])
    run("fit", "fit.npz", "--unlabelled", "all.npz", "--out", "mixed")
    found = run("certify", "mixed", "new.npz", "--json")
    assert (found["lower"], "as --held-out" in " ".join(found["notes"])) == (0, True)
    assert (wfsl("certify", "mixed", "new.npz", "--out", "no")[0], Path("no").exists()) == (
        1,
        False,
    )
    apart = "--unlabelled", "all.npz", "--held-out", "new.npz"
    assert run("fit", "fit.npz", *apart, "--out", "apart", "--json")["unlabelled"] == 99
    assert run("certify", "apart", "new.npz", "--json")["samples"] == 600


def test_descriptions_are_embedded_as_names(run, word_counts):
    write_table(
        "names.csv", [["label", "description"], ["Billing", "I was charged for my invoice"]]
    )
    assert run(*TEXTS, "--no-names", "--out", "a", "--json")["names"] == 0
    assert len(word_counts) == 20
    run(*TEXTS, "--names", "names.csv", "--out", "b")
    assert (wfsl_ext.load("b").named_[0], word_counts[20]) == (True, "I was charged for my invoice")


@pytest.mark.parametrize("classes", [("a", "b", "other"), ("1", "2", "other"), (1, 2, -1)])
def test_rows_of_the_unknown_label_are_no_class(classes, run):
    np.savez("few.npz", **blobs(30, classes, noise=0.1))
    np.savez("held.npz", **blobs(300, classes, seed=1, noise=0.1))
    fitted = run("fit", "few.npz", f"--unknown-label={classes[2]}", "--out", "m", "--json")
    found = run("certify", "m", "held.npz", "--error", 0.1, "--json")
    assert (fitted["classes"], fitted["samples"], found["observed"]) == (list(classes[:2]), 30, 1)
    assert {row["label"]: row["share"] for row in found["per_class"]} == dict(
        zip(classes, [1, 1, 0], strict=True)
    )


@pytest.mark.parametrize("typed", ["other", "Other", "0"])
def test_the_unknown_label_is_matched_as_any_label_is(typed, run):
    features = {"label": {"_type": "ClassLabel", "names": ["Other", "card", "parcel"]}}
    texts = pa.table({"text": ["hello", "my card", "my parcel"], "label": [0, 1, 2]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(texts.replace_schema_metadata(metadata), "few.parquet")
    found = run(
        "fit", "few.parquet", "--encoder", "m", "--unknown-label", typed, "--out", "a", "--json"
    )
    assert (found["classes"], found["unknown_label"], found["names"]) == ([1, 2], 0, 2)


def test_no_model_is_written_without_the_promise(wfsl):
    np.savez("few.npz", **blobs(40, seed=2, noise=0.1))
    status, out, _ = wfsl(
        "certify", "model", "few.npz", "--error", 0.05, "--out", "ship", "--html", "page"
    )
    assert (status, Path("ship").exists(), Path("page").exists()) == (1, False, True)
    assert "about 59 more like these" in out
    assert "an error of 12%" in out
    assert wfsl("certify", "model", "few.npz", "--error", 0.12, "--out", "ship")[0] == 0


def test_without_an_error_it_keeps_sets_and_no_threshold(run):
    run("certify", "model", "new.npz", "--out", "sets")
    found = run("predict", "sets", "fit.npz", "--json")
    assert list(found["predictions"][0]) == ["label", "confidence", "set", "like"]
    assert "like the held-out ones" in found["notes"][0]


def test_each_class_and_confusion_is_counted(run):
    X, y = blobs(600, list("abcd"), seed=1, noise=0.4).values()
    np.savez("held.npz", X=X, y=y)
    found = run("certify", "model", "held.npz", "--error", 0.3, "--out", "ship", "--json")
    decided = wfsl_ext.load("ship").decide(X)
    for row in found["per_class"]:
        answers = decided.label[decided.answered & (y == row["label"])]
        assert (row["samples"], row["answered"], row["wrong"]) == (
            150,
            len(answers),
            sum(answers != row["label"]),
        )
    first = found["confusions"][0]
    assert (found["per_class"][0]["label"], first["label"]) == ("d", "d")
    assert first["count"] == sum(decided.label[y == "d"] == first["mistaken_for"])


def wrong_rows(page):
    soup = BeautifulSoup(Path(page).read_text("utf-8"), "html.parser")
    assert not soup.select("script, b")
    return [row.select("td") for row in soup.select("table")[-1].select("tbody tr")]


def test_the_page_shows_a_shot_only_while_its_file_is_as_it_was(run):
    shots = [["text", "label"], ["<b>lost</b> card", "<script>"], ["late parcel", "b"]]
    write_table("shots.csv", shots)
    write_table("held.csv", [shots[0], ["a <b>lost</b> thing", "b"], ["my parcel", "b"]])
    run("fit", "shots.csv", "--encoder", "m", "--out", "desk")
    assert b"lost" not in Path("desk").read_bytes()
    for shown in ("<b>lost</b> card", "shots.csv row 0"):
        run("certify", "desk", "held.csv", "--html", "page", "--overwrite")
        (cells,) = wrong_rows("page")
        assert [cell.text for cell in cells[:4]] == ["a <b>lost</b> thing", "b", "<script>", shown]
        write_table("shots.csv", [shots[0], ["a secret", "c"], *shots[1:]])


@pytest.fixture
def colours(monkeypatch):
    """A picture model that gives the mean colour, and folders of red and green pictures."""
    from stand_in_encoder import model_folder
    from wfsl_ext.data.images.pictures import in_colour

    def embed(pictures):
        return [Embedded(np.mean(in_colour(p), (0, 1), np.float32)) for p in pictures]

    monkeypatch.setitem(finding._LOADERS, "pictures", lambda *_: embed)
    (model_folder(Path("eyes")) / "preprocessor_config.json").write_text("{}")
    for name, colour in {
        "shots/red/r.png": "red",
        "shots/green/g.png": "lime",
        "held/red/1.png": "maroon",
        "held/red/2.png": "green",
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 20), colour).save(name)


@pytest.mark.usefixtures("colours")
def test_pictures(run):
    run("fit", "shots", "--encoder", "eyes", "--out", "seer")
    rows = run("predict", "seer", "held", "--json")["predictions"]
    assert [(row["label"], row["like"]) for row in rows] == [("red", "r.png"), ("green", "g.png")]
    for inputs in (
        ["held/red/1.png", Path("held/red/2.png")],
        [Image.open(f"held/red/{n}.png") for n in "12"],
    ):
        found = wfsl_ext.load("seer").decide(inputs)
        assert found.confidence.round(6).tolist() == [row["confidence"] for row in rows]
    for pictures in (2, 1):
        run("certify", "seer", "held", "--html", "page", "--overwrite")
        (cells,) = wrong_rows("page")
        assert (cells[0].text, cells[3].text) == ("2.png", "g.png")
        assert sum(len(cell.select("img")) for cell in cells) == pictures
        shutil.rmtree("shots", ignore_errors=True)


def test_load_and_decide_give_what_predict_gives(run):
    run(*TEXTS, "--out", "desk")
    run("certify", "desk", DESK / "held_out.csv", "--error", 0.9, "--out", "ship")
    rows, model = (
        run("predict", "ship", DESK / "inbox.csv", "--json")["predictions"],
        wfsl_ext.load("ship"),
    )
    for row in rows:
        found = model.decide([row["text"]])
        assert (row["label"], row["answered"]) == (found.label[0], found.answered[0])
        assert row["confidence"] == pytest.approx(found.confidence[0], abs=1e-6)
        assert row["set"] == model.classes_[found.set[0]].tolist()
        assert row["like"] == f"labelled.csv row {found.nearest[0]}"


@pytest.mark.parametrize(
    ("classes", "keys", "expected"),
    [
        ("abc", "Xy", (0, "holds", False)),
        ("abc", "X", (0, "unclear", False)),
        ("abcde", "X", (1, "unclear", True)),
        ("bac", "Xy", (1, "broken", False)),
    ],
)
def test_audit(classes, keys, expected, run, wfsl):
    run("certify", "model", "new.npz", "--error", 0.1, "--out", "ship")
    np.savez("today.npz", **{key: blobs(500, list(classes), seed=2)[key] for key in keys})
    status, out, _ = wfsl("audit", "ship", "today.npz", "--json")
    assert (status, json.loads(out)["verdict"], json.loads(out)["shifted"]) == expected
    assert expected[1] in wfsl("audit", "ship", "today.npz")[1]
    assert ("have shifted" in wfsl("predict", "ship", "today.npz")[2]) == expected[2]


def test_audit_takes_no_other_column_for_labels_and_ignores_no_labels(run, wfsl):
    run(*TEXTS, "--out", "desk")
    run("certify", "desk", DESK / "held_out.csv", "--error", 0.9, "--out", "ship")
    write_table("towns.csv", [["text", "town"], ["my card", "Leeds"], ["my parcel", "Leeds"]])
    assert run("audit", "ship", "towns.csv", "--json")["wrong"] is None
    write_table("gap.csv", [["text", "label"], ["my card", "billing"], ["my parcel", ""]])
    assert wfsl("audit", "ship", "gap.csv")[0] == 2

    run("predict", "ship", "towns.csv", "--out", "log.csv")
    assert run("audit", "ship", "log.csv", "--json")["wrong"] is None
    run("predict", "ship", DESK / "held_out.csv", "--out", "both.csv")
    for command in ("audit", "certify"):
        assert "own answers" in wfsl(command, "ship", "both.csv")[2]
    assert run("audit", "ship", "both.csv", "--label-column", "input_label", "--json")["wrong"] > 0
