"""An exported graph answers as its classifier does."""

import json
import subprocess
import sys

import numpy as np
import pytest

import wfsl_ext
from few_shot import gaussian_pool
from manual import ROOT
from wfsl_ext import FewShotClassifier, InputError, PrototypeClassifier
from wfsl_ext.classifiers.onnx_export import graph
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.texts import read_texts

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the extra onnx")
pytestmark = pytest.mark.slow

POINTS, LABELS = gaussian_pool([900, 1000, 1100, 400], separation=0.8)
POINTS = POINTS.astype(np.float32) + 50
DESK = ROOT / "examples" / "help_desk"


@pytest.mark.parametrize(
    "fit",
    [
        lambda: PrototypeClassifier().partial_fit(POINTS[:30], LABELS[:30], classes=range(-2, 4)),
        lambda: PrototypeClassifier(reject=0.1).fit(POINTS[:2100], LABELS[:2100]),
        lambda: FewShotClassifier(reject=0.1, unknown_label=3).fit(
            POINTS[:40], LABELS[:40], unlabelled=POINTS[40:500]
        ),
    ],
    ids=["nearest mean", "rejection with many shots", "everything"],
)
def test_a_graph_on_embeddings(fit, tmp_path):
    model = fit().fit_threshold(POINTS[2100:2900], LABELS[2100:2900], error=0.1)
    wfsl_ext.export(model, tmp_path)
    record = json.loads((tmp_path / "model.json").read_text())
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for queries in (np.r_[POINTS[2900:], 2 * POINTS[2900:] - 50], POINTS[:1]):
        label, confidence, answered = session.run(None, {"embeddings": queries})
        expected, labels = model.decide(queries), [*record["classes"], record["unknown_label"]]
        assert [labels[place] for place in label] == expected.label.tolist()
        assert answered.tolist() == expected.answered.tolist()
        np.testing.assert_allclose(confidence, expected.confidence, atol=1e-6)
    assert (record["promise"]["error"], record["promise"]["answered"] > 0) == (0.1, True)
    with pytest.raises(InputError, match="already exists"):
        wfsl_ext.export(model, tmp_path)


def test_what_it_cannot_reproduce_is_not_written(tmp_path, monkeypatch, word_counts):
    def refused(model):
        with pytest.raises(InputError) as caught:
            wfsl_ext.export(model, tmp_path / "served")
        assert not (tmp_path / "served").exists()
        return str(caught.value)

    shots, true = (POINTS[:90], LABELS[:90]), graph._squared_distances
    assert "reject_scope" in refused(
        PrototypeClassifier(reject=0.5, reject_scope="class").fit(*shots)
    )
    assert "on_embeddings=True" in refused(FewShotClassifier(encoder="m").fit(["a", "b"], [0, 1]))
    monkeypatch.setattr(graph, "_squared_distances", lambda *given: 1.1 * true(*given))
    assert "differs" in refused(FewShotClassifier().fit(*shots))


@pytest.mark.filterwarnings("ignore:.*reads only the first")
@pytest.mark.parametrize(
    ("name", "prompt"), [("all-MiniLM-L6-v2", None), ("intfloat/e5-small-v2", "query: ")]
)
def test_the_example_service_runs_without_torch(name, prompt, pretrained, tmp_path):
    shots, held_out = (
        read_texts(str(DESK / f), Choices()) for f in ("labelled.csv", "held_out.csv")
    )
    model = FewShotClassifier(encoder=wfsl_ext.Encoder(name, prompt=prompt)).fit(
        shots.items, shots.labels
    )
    wfsl_ext.export(model.fit_threshold(held_out.items, held_out.labels, error=0.1), tmp_path)
    texts = [
        *held_out.items[::4],
        "",
        " ",
        "late parcel " * 3000,
        "Où est mon colis ?",
        "我的包裹在哪里",
    ]
    script = "import runpy, sys; sys.modules['torch'] = None; "
    script += "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    command = [sys.executable, "-c", script, ROOT / "examples" / "service.py", tmp_path]
    printed = subprocess.check_output(command, input="\n".join(texts) + "\n", encoding="utf-8")
    label, confidence, answered = zip(*map(json.loads, printed.splitlines()), strict=True)
    expected = model.decide(texts)
    assert (list(label), list(answered)) == (expected.label.tolist(), expected.answered.tolist())
    np.testing.assert_allclose(confidence, expected.confidence, atol=1e-3)
