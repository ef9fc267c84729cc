"""What every rule gets from the base, even one that is written here."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import wfsl_ext
from few_shot import gaussian_pool
from manual import examples
from wfsl_ext import FewShotClassifier, InputError, PrototypeClassifier, experiments
from wfsl_ext.encoders import finding

exec(examples("docs/development.md", "python")[0])
RULES = [FewShotClassifier, PrototypeClassifier, NearestMedian]  # noqa: F821
POINTS, LABELS = gaussian_pool([200, 300, 400], separation=0.8)
TEXTS = [f"{topic} number{row}" for row in range(5) for topic in ("lost card", "late parcel")]


@pytest.mark.parametrize("rule", RULES)
def test_it_is_certified_saved_and_audited(rule, tmp_path):
    model, held_out = rule(reject=0.05).fit(POINTS[:30], LABELS[:30]), (POINTS[30:], LABELS[30:])
    assert model.certify(*held_out).observed == model.score(*held_out) > 0.7
    model.fit_threshold(POINTS[30:500], LABELS[30:500], error=0.1).save(tmp_path / "model")
    loaded = wfsl_ext.load(tmp_path / "model")
    found = loaded.decide(POINTS)
    assert type(loaded).__name__ == rule.__name__
    np.testing.assert_equal(vars(found), vars(model.decide(POINTS)))
    np.testing.assert_equal(
        [found.label, found.confidence, found.answered, found.set],
        [
            call(POINTS)
            for call in (model.predict, model.confidence, model.answers, model.predict_set)
        ],
    )
    assert (LABELS[found.nearest] == found.label)[found.nearest >= 0].all()
    assert loaded.audit(POINTS[500:], LABELS[500:]).verdict != "broken"


def test_pickles_name_only_public_classes(word_counts):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    model = FewShotClassifier().fit(POINTS[:30], LABELS[:30], unlabelled=POINTS[500:])
    model.fit_threshold(POINTS[30:500], LABELS[30:500], error=0.2)
    radii = wfsl_ext.radii(POINTS[:30], LABELS[:30])
    results = [
        *(model, model.estimate_, model.decide(POINTS), model.audit(POINTS), radii),
        model.certify(POINTS[30:500], LABELS[30:500]),
        PrototypeClassifier(encoder="m").fit(TEXTS, [0, 1] * 5),
        wfsl_ext.stability(POINTS[:3], radii.centers, radii),
        *(wfsl_ext.Limits(), experiments.Config(), experiments.Results(outcomes=[])),
    ]
    Recorder(io.BytesIO(pickle.dumps(results))).load()
    assert {name for name in named if name.startswith("wfsl")} == {
        "wfsl_ext",
        "wfsl_ext.experiments",
    }


@pytest.mark.parametrize("rule", RULES)
def test_texts_give_what_their_vectors_give(rule, word_counts):
    model = rule(encoder="m").fit(TEXTS, ["card", "parcel"] * 5)
    texts = np.array(["my card", "that parcel"])
    assert model.predict(texts).tolist() == ["card", "parcel"]
    assert (model.confidence(texts) == model.confidence(wfsl_ext.Encoder("m").embed(texts))).all()
    assert cross_val_score(model, TEXTS, [0, 1] * 5, cv=2).min() == 1
    for inputs, message in [("my card", "in a list"), ([Image.new("L", (2, 2))], "takes texts")]:
        with pytest.raises(InputError, match=message):
            model.predict(inputs)


@pytest.mark.parametrize("prompt", [None, "query: "])
def test_a_loaded_classifier_and_its_clone_fit_again_as_it_was_fitted(
    prompt, word_counts, tmp_path
):
    model = FewShotClassifier(encoder=wfsl_ext.Encoder("m", prompt=prompt)).fit(TEXTS, [0, 1] * 5)
    model.save(tmp_path / "model")
    for again in (wfsl_ext.load(tmp_path / "model"), clone(wfsl_ext.load(tmp_path / "model"))):
        assert (again.fit(TEXTS, [0, 1] * 5).prototypes_ == model.prototypes_).all()


def test_threads_share_an_encoder_that_is_loaded_once(word_counts, tmp_path, monkeypatch):
    FewShotClassifier(encoder="m").fit(TEXTS, ["card", "parcel"] * 5).save(tmp_path / "model")
    model, loads, load = wfsl_ext.load(tmp_path / "model"), [], finding._LOADERS["texts"]
    monkeypatch.setitem(finding._LOADERS, "texts", lambda *given: loads.append(1) or load(*given))
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda text: model.decide([text]).label[0], TEXTS * 8))
    assert (found, loads) == (["card", "parcel"] * 40, [1])
