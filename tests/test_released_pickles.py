"""Objects that release fcc9731 pickled load and work. The samples are never made again."""

import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import wfsl_ext
from wfsl_ext import experiments, protonet

ARCHIVE = Path(__file__).parent / "stored" / "pickles-fcc9731.zip"


def stored(name):
    with zipfile.ZipFile(ARCHIVE) as archive:
        return archive.read(f"{name}.pickle")


def released(name):
    return pickle.loads(stored(name))


ANSWERS = released("answers")  # What that release's own objects gave.
QUERIES = ANSWERS["queries"]


def test_a_fitted_classifier():
    classifier = released("classifier")
    assert classifier.predict(QUERIES).tolist() == ANSWERS["predicted"].tolist()
    assert classifier.bound(QUERIES) == pytest.approx(ANSWERS["bounds"])
    assert (classifier.bound(QUERIES, tight=True) >= ANSWERS["bounds"] - 1e-9).all()


def test_a_fitted_classifier_gets_the_later_options():
    classifier = released("classifier")
    options = {"reject": classifier.reject, "unknown_label": classifier.unknown_label}
    assert classifier.get_params() == options | {
        "encoder": None,
        "reject_scope": "class",
        "calibrate": False,
    }
    assert (classifier.threshold_, classifier.encoder_) == (None, None)
    assert classifier.predict_set(QUERIES, 0.3).shape == (len(QUERIES), 3)
    assert (classifier.confidence(QUERIES) > 1 / 3).all()


def test_a_radii():
    radii = released("radii")
    assert radii.classes.tolist() == ["a", "b", "c"]
    assert wfsl_ext.bound(QUERIES, radii.centers, radii).numpy() == pytest.approx(ANSWERS["bounds"])


def test_an_evaluation():
    result = released("evaluation")
    assert (result.confusion == ANSWERS["confusion"]).all()
    assert 0 < result.new_class_floor() < result.accuracy


def test_a_certificate():
    assert released("certificate").samples_needed(0.6) == ANSWERS["samples_needed"]


def test_a_forecast():
    forecast = released("forecast")
    assert forecast.at(3).accuracy == pytest.approx(ANSWERS["accuracy_at_3"])
    assert forecast.ceiling_interval[0] < forecast.ceiling < forecast.ceiling_interval[1]


def test_a_conv4_and_a_projection():
    pictures = torch.arange(2 * 28 * 28.0).sin().view(2, 1, 28, 28)
    embedded = released("conv4")(pictures).detach().numpy()
    np.testing.assert_allclose(embedded, ANSWERS["embedded"], atol=1e-5)
    projected = released("projection")(torch.tensor(QUERIES), 2)
    np.testing.assert_allclose(projected, ANSWERS["projected"], atol=1e-6)


def test_settings_an_error_and_a_report():
    assert released("recipe") == protonet.Recipe()
    assert released("config") == experiments.Config()
    assert released("limits") == wfsl_ext.Limits()
    assert type(released("error")) is wfsl_ext.InputError
    assert 0 < released("report").bound < released("report").accuracy


def test_every_public_function_and_class():
    for name, value in released("names").items():
        module, _, member = name.rpartition(".")
        assert value is getattr(sys.modules[module], member)


def test_they_load_in_a_process_that_has_imported_nothing():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).at(3).accuracy)"
    printed = subprocess.check_output([sys.executable, "-c", script], input=stored("forecast"))
    assert float(printed) == pytest.approx(ANSWERS["accuracy_at_3"])
