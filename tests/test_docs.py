"""The examples in the README and the manual run."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import torch
from sklearn.feature_extraction.text import HashingVectorizer

import image_files
import wfsl_ext

ROOT = Path(__file__).parent.parent


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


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


def test_the_table_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("docs/files.md")
    assert names["embeddings"].tolist() == [[0.5, 1.25], [-3, 0.75]]


def test_the_training_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image_files.class_folders(tmp_path / "pictures", image_files.pictures_of())
    assert run_examples("docs/training.md")["result"].accuracy > 0.8


def test_the_experiment_examples(tmp_path):
    names = run_examples("docs/experiments.md")
    found = [names[key].item() for key in ("variation", "divergence", "distance")]
    assert found == pytest.approx([0.25, 0.14, 25], abs=0.005)

    (tmp_path / "grid.toml").write_text(examples("docs/experiments.md", "toml")[0])
    shown = wfsl_ext.experiments.read_config(tmp_path / "grid.toml")
    changed = {"datasets", "training_shots", "size", "data", "recipe"}
    defaults = wfsl_ext.experiments.Config()
    assert shown.model_dump(exclude=changed) == defaults.model_dump(exclude=changed)


def test_the_training_commands_on_a_small_omniglot(wfsl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WFSL_MIRROR", tmp_path.as_uri())  # Nothing is missing, so none is fetched.
    files = image_files.omniglot_files(test_characters=5)
    image_files.omniglot_zips(tmp_path / "data", files)
    small = "training_shots = [1]", "test_shots = [1]", "pca_shots = []", "bound_tasks = 1"
    (tmp_path / "small.toml").write_text("\n".join(small))
    shorter = {"train": "--episodes 1", "reproduce": "--episodes 1 --config small.toml"}
    for page in ("training", "experiments"):
        for line in examples(f"docs/{page}.md", "sh")[0].splitlines():
            _, command, *options = shlex.split(line)
            status, _, err = wfsl(command, *options, *shorter.get(command, "").split())
            assert status == 0, err
    assert "### Omniglot, ResNet7" in (tmp_path / "results" / "results.md").read_text("utf-8")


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


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
