"""The Python and TOML examples in the README and the manual run."""

import pytest

import image_files
import stand_in_encoder
import wfsl_ext
from manual import PAGES, blocks, examples, is_command


@pytest.fixture(scope="module")
def names_from(tmp_path_factory):
    """Runs a page's Python blocks once, in order, and gives the names that they leave."""
    found = {}

    def run(page):
        if page not in found:
            folder, names = tmp_path_factory.mktemp("examples"), {}
            image_files.class_folders(folder / "pictures", image_files.pictures_of())
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder)
                stand_in_encoder.install(folder, patch)
                for example in examples(page, "python"):
                    exec(example, names)
            found[page] = names
        return found[page]

    return run


@pytest.mark.parametrize("page", PAGES)
def test_no_example_escapes_the_tests(page):
    for language, content in blocks(page):
        if language == "toml":
            assert examples("docs/experiments.md", "toml") == [content]
        elif language not in ("python", "sh"):
            assert language in ("", "text")
            assert not any(map(is_command, content.splitlines())), "mark the block as sh"
            assert "wfsl_ext." not in content, "mark the block as python"


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")])
def test_the_python_examples_run(page, names_from):
    names_from(page)


def test_the_readme_example(names_from):
    names = names_from("README.md")
    decisions = names["decisions"]
    right = decisions.label == names["labels"][1300:]
    assert names["p"].shape == (len(names["embeds"]),)
    assert 0.75 < names["p"].mean() < 1
    assert 0.8 < names["promised"] < right.mean()
    assert (decisions.answered.mean() > 0.7, right[decisions.answered].mean() > 0.95) == (
        True,
        True,
    )


def test_the_api_examples(names_from):
    names = names_from("docs/api.md")
    assert names["distance"].item() == pytest.approx(4 / 3)
    assert 0.5 < names["floor"] < names["found"].lower.mean() < 0.9


def test_the_episode_examples(names_from):
    names = names_from("docs/episodes.md")
    low, high = names["versus"].class_interval
    assert 0.6 < names["result"].accuracy < 0.8
    assert low < names["versus"].difference < high


def test_the_guide(names_from):
    assert names_from("docs/guide.md")["decisions"].label.tolist() == ["delivery"]


def test_the_certificate_example(names_from):
    names = names_from("docs/promises.md")
    assert 0.7 < names["shifted"].lower < names["plain"].lower < names["plain"].observed


def test_the_forecast_example(names_from):
    result = names_from("docs/forecasts.md")["result"]
    assert 0.7 < result.accuracy < result.at(20).accuracy


def test_the_classifier_example(names_from):
    assert set(names_from("docs/classifier.md")["given"]) == {-1, 0, 1, 2, 3, 4}


def test_the_table_examples(names_from):
    assert names_from("docs/files.md")["embeddings"].tolist() == [[0.5, 1.25], [-3, 0.75]]


def test_the_training_example(names_from):
    assert names_from("docs/training.md")["result"].accuracy > 0.8


def test_the_counterexample_to_the_paper(names_from):
    names = names_from("docs/theory.md")
    found = [names[key].item() for key in ("divergence", "distance")]
    assert found == pytest.approx([0.14, 25], abs=0.005)


def test_the_grid_shows_every_key_and_its_default(tmp_path):
    (tmp_path / "grid.toml").write_text(examples("docs/experiments.md", "toml")[0])
    shown = wfsl_ext.experiments.read_config(tmp_path / "grid.toml")
    changed = {"datasets", "training_shots", "size", "white_level", "data", "recipe"}
    defaults = wfsl_ext.experiments.Config()
    assert shown.model_fields_set == set(defaults.model_dump())
    assert shown.model_dump(exclude=changed) == defaults.model_dump(exclude=changed)
