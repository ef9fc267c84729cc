"""Saving and loading a classifier."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from wfsl_ext import InputError, PrototypeClassifier
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.guarantees.copies.texts import text_digests

STORED = Path(__file__).parents[1] / "stored" / "classifier-v1.safetensors"
POINTS = np.random.default_rng(0).normal(size=(12, 3))


def test_version_1_still_opens():
    model = PrototypeClassifier.load(STORED)
    options = {"encoder": None, "reject_scope": "class", "calibrate": False}
    assert model.get_params() == options | {"reject": 0.25, "unknown_label": "other"}
    assert model.prototypes_.tolist() == [[1, 1], [9, 0], [0, 11]]
    queries = [[1, 1], [9, 1], [0, 10], [40, 40]]
    assert model.predict(queries).tolist() == ["cat", "dog", "émeu", "other"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "classes",
    [
        np.array([7, -2], np.int8),
        np.array([2**64 - 1, 2], np.uint64),
        np.array([1.0, 3.0], np.float32),
        np.array([True, False]),
        np.array(["007", "\n\ud800"]),
        np.array(["NA", "7"], object),
    ],
    ids=lambda classes: classes.dtype.kind,
)
def test_a_round_trip_changes_nothing(classes, dtype, tmp_path):
    points = np.asfortranarray(POINTS, dtype)
    model = PrototypeClassifier(reject=0.2).fit(points, np.tile(classes, 6))
    model.save(tmp_path / "model")
    loaded = PrototypeClassifier.load(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert loaded.get_params() == model.get_params()
    assert loaded.classes_.dtype == classes.dtype
    assert loaded.forecast() == model.forecast()
    for method in ("predict", "predict_proba", "bound"):
        assert (getattr(loaded, method)(2 * POINTS) == getattr(model, method)(2 * POINTS)).all()


def with_everything():
    """Its last shots are a copy and two suggested rows, and it waits for one more label."""
    labels = np.arange(630) % 3
    points = np.sin(np.arange(630 * 3.0).reshape(-1, 3) ** 2) + 1.5 * np.eye(3)[labels]
    rows, texts = np.r_[:30, 0, 30, 31], [f"this is message {row} of many" for row in range(630)]
    shots = Rows(points[rows], text_digests([texts[row] for row in rows]))
    model = PrototypeClassifier(reject=0.1).fit(shots, labels[rows], suggested=rows >= 30)
    model.fit_threshold(points[32:], labels[32:], error=0.03).encoder_ = {"name": "sines"}
    return model, points, labels, model.suggest(points, 1)


@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("how", ["version 4", "save", "pickle"])
def test_all_that_it_knows_is_kept(how, tmp_path):
    model, points, labels, chosen = with_everything()
    model.save(tmp_path / "model")
    loaded = {
        "version 4": lambda: PrototypeClassifier.load(STORED.with_stem("classifier-v4")),
        "save": lambda: PrototypeClassifier.load(tmp_path / "model"),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
    }[how]()
    assert (loaded.get_params(), loaded.encoder_) == (model.get_params(), model.encoder_)
    assert str(loaded.threshold_) == str(model.threshold_)
    assert 0.2 < loaded.answers(points).mean() < 0.9
    for method in ("predict", "predict_proba", "answers", "p_values"):
        np.testing.assert_allclose(getattr(loaded, method)(points), getattr(model, method)(points))
    edited = Rows(points[[99]], text_digests(["Re: this is message 3 of many"]))
    assert "rows that were given to fit" in loaded.certify(edited, labels[[99]]).notes[1]
    before = loaded.partial_fit(points[:1], labels[:1]).p_values(points)
    assert (loaded.partial_fit(points[chosen], labels[chosen]).p_values(points) == before).all()


def test_version_3_keeps_its_threshold_and_its_sets_from_the_shots():
    loaded, (model, points, *_) = (
        PrototypeClassifier.load(STORED.with_stem("classifier-v3")),
        with_everything(),
    )
    assert loaded.answers(points[32:]).sum() == loaded.threshold_.answered > 0
    np.testing.assert_allclose(loaded.confidence(points), model.predict_proba(points).max(1))
    assert (loaded.p_values(points) == model._promises.p_values(model._rows(points).vectors)).all()


def test_version_2_keeps_its_options_threshold_and_encoder():
    loaded = PrototypeClassifier.load(STORED.with_stem("classifier-v2"))
    assert loaded.get_params() == PrototypeClassifier(reject=0.1).get_params()
    assert loaded.encoder_ == {"name": "sines"}
    assert loaded.answers(with_everything()[1][30:]).sum() == loaded.threshold_.answered > 0


def test_a_threshold_keeps_the_scale_that_it_was_fitted_for(monkeypatch):
    before = PrototypeClassifier.load(STORED.with_stem("classifier-v2")).confidence(POINTS)
    monkeypatch.setattr("wfsl_ext.classifiers.estimator.confidence_scale", lambda *_: 99.0)
    loaded = PrototypeClassifier.load(STORED.with_stem("classifier-v2"))
    assert (pickle.loads(pickle.dumps(loaded)).confidence(POINTS) == before).all()


def test_column_names_are_kept(tmp_path):
    table = pd.DataFrame(POINTS, columns=["x", "y", "z"])
    PrototypeClassifier().fit(table, pd.Series(["a", "b"] * 6)).save(tmp_path / "model")
    with pytest.raises(ValueError, match="same order"):
        PrototypeClassifier.load(tmp_path / "model").predict(table[["z", "y", "x"]])


def test_a_refused_save_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("earlier")
    model = PrototypeClassifier(reject=0.5, unknown_label=Ellipsis).fit(POINTS, [0, 1] * 6)
    with pytest.raises(InputError, match="numbers or text"):
        model.save(path)
    assert path.read_text() == "earlier"


def test_other_files_are_refused_by_name(tmp_path):
    path, whole = tmp_path / "model", STORED.read_bytes()
    for content, message in [
        (b"", "cut short"),
        (whole[:-5], "cut short"),
        (pickle.dumps(PrototypeClassifier()), "not a saved classifier"),
        (safetensors.numpy.save({"weights": POINTS}), "not in the format 'wfsl-classifier'"),
        (whole.replace(b'version\\": 1', b'version\\": 9'), "upgrade wfsl_ext"),
        (whole.replace(b"dog", b"fog"), "checksum"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message) as caught:
            PrototypeClassifier.load(path)
        assert str(path) in str(caught.value)
    with pytest.raises(InputError, match="No such file"):
        PrototypeClassifier.load(tmp_path / "absent")


def test_a_changed_byte_is_refused_or_harmless(tmp_path):
    path, whole = tmp_path / "model", STORED.read_bytes()
    expected = PrototypeClassifier.load(STORED).prototypes_
    for position in range(len(whole)):
        changed = bytearray(whole)
        changed[position] ^= 1 << position % 8
        path.write_bytes(changed)
        try:
            loaded = PrototypeClassifier.load(path)
        except InputError:
            continue
        assert (loaded.prototypes_ == expected).all()
