"""The examples in the README and the manual run."""

import re
import runpy
from pathlib import Path

import pytest
import torch
from sklearn.feature_extraction.text import HashingVectorizer

import wfsl_ext

ROOT = Path(__file__).parent.parent


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_examples(page):
    names = {}
    for example in examples(page):
        exec(example, names)
    return names


def test_the_readme_example():
    labels = torch.arange(30) % 3
    support = torch.randn(30, 3) + 20 * torch.eye(3)[labels]
    names = {"wfsl_ext": wfsl_ext, "support": support, "labels": labels, "embeds": support[:4] + 1}
    exec(examples("README.md")[0], names)
    assert names["p"].tolist() == pytest.approx([1] * 4, abs=0.01)


def test_the_api_examples():
    names = run_examples("docs/api.md")
    assert names["distance"].item() == pytest.approx(4 / 3)
    assert 0.5 < names["floor"] < 0.9
    assert 0.6 < names["result"].accuracy < 0.8


def test_the_file_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/command.md")[0], {})
    embeddings, labels = wfsl_ext.load_embeddings("pool.npz")
    assert (embeddings.shape, labels[:3].tolist()) == ((60, 8), ["cat", "dog", "fox"])


def test_the_guide():
    names = run_examples("docs/guide.md")
    low, high = names["forecast"].interval
    assert 0.7 < names["certificate"].lower < names["certificate"].observed
    assert low < names["certificate"].observed < high


def test_the_certificate_and_forecast_examples():
    names = run_examples("docs/certificates.md")
    assert 0.7 < names["shifted"].lower < names["plain"].lower < names["plain"].observed
    result = run_examples("docs/forecasts.md")["result"]
    assert 0.7 < result.accuracy < result.at(20).accuracy


def test_the_classifier_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert set(run_examples("docs/classifier.md")["given"]) == {-1, 0, 1, 2, 3, 4}


def test_the_sentence_example_with_word_counts_for_the_model(tmp_path, capsys):
    example = runpy.run_path(str(ROOT / "examples" / "sentences.py"))
    rows, table = example["made_up_requests"](), tmp_path / "requests.csv"
    table.write_text("label,text\n" + "".join(f'{label},"{text}"\n' for text, label in rows * 2))
    words = HashingVectorizer(n_features=256)
    classifier = example["certified_classifier"](
        example["read_table"](table), lambda texts: words.transform(texts).toarray()
    )
    assert classifier.counts_.tolist() == [5, 5, 5]
    assert "Right on 285 held-out sentences" in capsys.readouterr().out


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
