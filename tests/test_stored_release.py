"""What release 93dff5d saved or pickled answers as it did. The samples are never made again."""

import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from wfsl_ext import EvidenceWarning, PrototypeClassifier

ARCHIVE = Path(__file__).parent / "stored" / "release-93dff5d.zip"


def released(name):
    with zipfile.ZipFile(ARCHIVE) as archive:
        return pickle.loads(archive.read(f"{name}.pickle"))


def released_file(name, folder):
    with zipfile.ZipFile(ARCHIVE) as archive:
        return PrototypeClassifier.load(archive.extract(f"{name}.safetensors", folder))


ANSWERS = released("answers")  # What that release's own objects gave.


@pytest.mark.filterwarnings("ignore:This classifier rejects as the release")
@pytest.mark.parametrize("how", ["saved", "pickled"])
@pytest.mark.parametrize("name", ANSWERS["classifiers"])
def test_a_classifier_answers_as_it_did_also_when_it_is_stored_again(name, how, tmp_path):
    opened = released_file(name, tmp_path) if how == "saved" else released(name)
    pickled = pickle.loads(pickle.dumps(opened))
    opened.save(tmp_path / "again")
    expected = dict(ANSWERS["classifiers"][name])
    options, labels = expected.pop("params"), expected.pop("predict")
    for model in (opened, pickled, PrototypeClassifier.load(tmp_path / "again")):
        assert model.get_params() == options | {"encoder": None}
        assert model.predict(ANSWERS["queries"]).tolist() == labels.tolist()
        for method, values in expected.items():
            np.testing.assert_allclose(getattr(model, method)(ANSWERS["queries"]), values, 1e-9)


def test_a_promise_that_copies_may_have_broken_is_named(tmp_path):
    with pytest.warns(EvidenceWarning, match="Fit it again"):
        released_file("copies-class", tmp_path)
    with pytest.warns(EvidenceWarning, match="Evaluate again"):
        released("evaluation-with-copies").new_class_floor()


def test_an_unfitted_classifier_keeps_its_options():
    options = {"reject": 0.1, "unknown_label": None, "reject_scope": "class", "calibrate": False}
    assert released("unfitted").get_params() == options | {"encoder": None}


def test_certificates_and_a_threshold():
    certificates = released("certificate"), released("shifted")
    assert [c.samples_needed(c.lower + 0.005) for c in certificates] == ANSWERS["samples_needed"]
    assert str(released("threshold")) == ANSWERS["threshold"]


def test_a_forecast():
    forecast = released("forecast")
    assert forecast.at(3).accuracy == pytest.approx(ANSWERS["accuracy_at_3"])
    assert forecast.at(None).interval == pytest.approx(ANSWERS["interval"])


def test_measurements():
    assert released("evaluation").new_class_floor() == pytest.approx(ANSWERS["floor"])
    assert released("comparison").difference == ANSWERS["difference"]
    assert released("stability").lower.tolist() == ANSWERS["lower"].tolist()
    assert released("radii").classes.tolist() == list("abcde")
    assert len(released("episodes")[0]) == 4


def test_reports_keep_their_figures():
    plain, held_out = released("report"), released("report-with-held-out")
    assert plain.verdict.guarantee == ANSWERS["guarantees"][0]
    assert held_out.verdict.guarantee == ANSWERS["guarantees"][1]


def test_every_public_function_and_class():
    for name, value in released("names").items():
        module, _, member = name.rpartition(".")
        assert value is getattr(sys.modules[module], member)
