"""The commands give no credit to copied, edited or suggested rows."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from stand_in_encoder import model_folder
from wfsl_ext import PrototypeClassifier
from wfsl_ext.encoders import finding
from wfsl_ext.encoders.found_model import Embedded

DESK = Path(__file__).parents[2] / "examples" / "help_desk"
EDITS = ["{} Thanks", "Re: {}", "Fwd: {}", "{} Sent from my phone", "Hi, {}"]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("word_counts")]


def read(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(path, rows, delimiter=","):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), restval="", delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def edited(rows, edits):
    return [row | {"text": edit.format(row["text"])} for row in rows for edit in edits]


@pytest.fixture
def run(wfsl, tmp_path, monkeypatch):
    def run(*arguments):
        status, printed, errors = wfsl(*arguments, "--json")
        assert status == 0, errors
        return json.loads(printed)

    monkeypatch.chdir(tmp_path)
    run("fit", DESK / "labelled.csv", "--encoder", "m", "--rule", "prototype", "--out", "desk")
    return run


@pytest.fixture(params=["certify", "report"])
def certified(request, run):
    def certified(rows):
        path = write("held.csv", rows)
        if request.param == "certify":
            found = run("certify", "desk", path)
            return found["lower"], " ".join(found["notes"])
        found = run("report", DESK / "labelled.csv", "--encoder", "m", "--held-out", path)
        return found["certificate"]["lower"], " ".join(found["notes"])

    return certified


@pytest.mark.parametrize("edits", [["{}"] * 5, EDITS], ids=["pasted", "edited"])
def test_copies_of_held_out_rows_earn_nothing(edits, certified):
    twenty = read(DESK / "held_out.csv")[:20]
    honest, _ = certified(twenty)
    lower, notes = certified(edited(twenty, ["{}", *edits]))
    assert 0 < lower <= honest
    assert "no credit" in notes


def test_edited_shots_earn_nothing(certified):
    lower, notes = certified(edited(read(DESK / "labelled.csv"), EDITS))
    assert lower == 0
    assert "no credit" in notes


def test_edited_shots_earn_no_threshold_and_count_once_in_fit(run):
    path = write("edited.csv", edited(read(DESK / "labelled.csv"), EDITS))
    assert run("certify", "desk", path, "--error", 0.1)["threshold"]["answered"] == 0
    assert (
        run("fit", DESK / "labelled.csv", path, "--encoder", "m", "--out", "b")["duplicates"] == 100
    )
    assert b"charged" not in Path("b").read_bytes()


def suggested_rows(run):
    run("suggest", "desk", DESK / "held_out.csv", "--count", 12, "--out", "next.csv")
    return [row | {"label": "billing"} for row in read("next.csv")]


@pytest.mark.parametrize("saved", ["as it is", "with semicolons", "joined to the first", "as JSON"])
def test_fit_knows_a_suggested_table(saved, run):
    rows, files = suggested_rows(run), [DESK / "labelled.csv", "next.csv"]
    write("next.csv", rows, ";" if saved == "with semicolons" else ",")
    if saved == "joined to the first":
        files = [write("all.csv", [dict.fromkeys(rows[0]) | row for row in read(files[0])] + rows)]
    elif saved == "as JSON":
        files[1] = Path("next.json")
        files[1].write_text(json.dumps([row | {"suggested": True} for row in rows]))
    assert (
        run("fit", *files, "--encoder", "m", "--rule", "prototype", "--out", "more")["suggested"]
        == 12
    )
    first, more = PrototypeClassifier.load("desk"), PrototypeClassifier.load("more")
    assert (more.p_values(first.prototypes_) == first.p_values(first.prototypes_)).all()
    assert more.forecast(shots=9) == first.forecast(shots=9)


def test_a_column_of_that_name_with_other_cells_is_the_users_own(run):
    rows = [row | {"suggested": "a refund"} for row in read(DESK / "labelled.csv")]
    assert run("fit", write("own.csv", rows), "--encoder", "m", "--out", "own")["suggested"] == 0
    write("own.csv", [row | {"suggested": ["yes", "no"][i % 2]} for i, row in enumerate(rows)])
    for option in ("--ignore-columns", "--label-column"):
        fitted = run("fit", "own.csv", option, "suggested", "--encoder", "m", "--out", option[2:])
        assert fitted["suggested"] == 0


def test_suggested_rows_are_never_held_out_and_never_forecast_from(run, wfsl):
    rows, report = suggested_rows(run), ["report", DESK / "labelled.csv", "--encoder", "m"]
    write("next.csv", rows)
    for command in (["certify", "desk", "next.csv"], [*report, "--held-out", "next.csv"]):
        status, _, errors = wfsl(*command)
        assert (status, "no random sample" in errors) == (2, True)
    write("all.csv", [dict.fromkeys(rows[0]) | row for row in read(report[1])] + rows)
    joined = run("report", "all.csv", "--encoder", "m")
    assert joined["forecast"]["ceiling"] == run(*report)["forecast"]["ceiling"]
    assert any(note.startswith("Suggested rows (12)") for note in joined["notes"])


def test_suggested_pictures_are_labelled_in_their_table(run, wfsl, monkeypatch):
    def embed(pictures):
        return [
            Embedded(np.frombuffer(p.content[-40:], np.uint8).astype(np.float32)) for p in pictures
        ]

    (model_folder(Path("eye")) / "preprocessor_config.json").write_text("{}")
    monkeypatch.setitem(finding._LOADERS, "pictures", lambda *_: embed)
    pixels = np.random.default_rng(0).integers(256, size=(12, 8, 8), dtype=np.uint8)
    for number, folder in enumerate(["pics/a", "pics/b", "pool"] * 4):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number]).save(f"{folder}/{number}.bmp")
    run("fit", "pics", "--encoder", "eye", "--out", "first")
    run("suggest", "first", "pool", "--count", 3, "--out", "next.csv")
    rows = [row | {"label": "a"} for row in read("next.csv")]
    again = "fit", "pics", write("next.csv", rows), "--encoder", "eye", "--out"
    fitted = run(*again, "second")
    assert (fitted["counts"], fitted["suggested"]) == ([7, 4], 3)
    Path(rows[0]["path"]).unlink()
    assert "which is not there" in wfsl(*again, "third")[2]
