"""The shell commands in the README and the manual work.

The product's own run on tiny generated data. Those that install, build or test are only parsed.
"""

import importlib.metadata
import os
import pickle
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch.distributed.run
import typer.main

import image_files
from manual import PAGES, ROOT, blocks, commands, examples, is_command, spans, text_of
from wfsl_ext.cli.main import app

pytestmark = pytest.mark.slow

SMALL_GRID = (
    "training_shots = [1]\ntest_shots = [1]\npca_shots = []\nbound_tasks = 1\nepisodes = 20"
)
SHORTER = {"train": ["--episodes", 1], "reproduce": ["--episodes", 1, "--config", "small.toml"]}
SHORTER["certify"] = ["--error", 0.9]  # The stand-in for the encoder is far weaker.
READERS_OF_VARIABLES = "pyproject.toml", "tests/conftest.py", "cmake/cuda.cmake"
PAGES_OF_OTHER_PROGRAMS = {"docs/cuda.md", "docs/performance.md"}
OPTIONS = {
    name: {flag for option in command.params for flag in option.opts + option.secondary_opts}
    for name, command in typer.main.get_command(app).commands.items()
}


def wfsl_arguments(words):
    """What a command passes to `wfsl`, or None if it runs something else."""
    if words[0] == "torchrun":
        launch = torch.distributed.run.parse_args(words[1:])
        assert (launch.module, launch.training_script) == (True, "wfsl_ext")
        return launch.training_script_args
    if words[:3] == ["python", "-m", "wfsl_ext"]:
        return words[3:]
    return words[1:] if words[0] == "wfsl" else None


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """Works in a folder that has a small version of each input that the pages name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WFSL_MIRROR", tmp_path.as_uri())  # Nothing is missing, so none is fetched.
    data, pictures = tmp_path / "data", image_files.pictures_of()
    image_files.omniglot_zips(data, image_files.omniglot_files(test_characters=5))
    image_files.mini_ren(data / "mini-imagenet", pictures)
    image_files.split_folders(data / "tieredimagenet", pictures)
    image_files.cifar_pickles(data / "cifar-fs", pictures)
    image_files.class_folders(tmp_path / "pictures", pictures)
    Path("examples").symlink_to(ROOT / "examples")
    Path("small.toml").write_text(SMALL_GRID)
    rows = (f"{'abc'[row % 3]},{row % 3 + row / 50},{row / 7}\n" for row in range(24))
    Path("embeddings.csv").write_text("label,e0,e1\n" + "".join(rows))


@pytest.mark.usefixtures("inputs", "word_counts")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(wfsl_arguments, commands(page)))]
)
def test_the_wfsl_commands_run(page, wfsl):
    # Those for torchrun run as one process here; test_distributed.py starts real ranks.
    for arguments in filter(None, map(wfsl_arguments, commands(page))):
        status, out, err = wfsl(*arguments, *SHORTER.get(arguments[0], ()))
        assert status == 0, f"{shlex.join(arguments)}: {err}"
        assert out
        for option in {"--out", "--html"} & set(arguments):
            assert Path(arguments[arguments.index(option) + 1]).exists()
    if page == "docs/episodes.md":
        assert "### Omniglot, ResNet7" in Path("results/results.md").read_text("utf-8")


@pytest.mark.usefixtures("pretrained", "inputs")
def test_the_guide_shows_what_the_real_encoder_gives(wfsl):
    outputs = [wfsl(*c)[1] for c in filter(None, map(wfsl_arguments, commands("docs/guide.md")))]
    assert outputs[1].startswith(examples("docs/guide.md", "text")[0])
    promise = outputs[1].splitlines()[2].removeprefix("It ")
    assert promise in " ".join(text_of("README.md").split())


def test_the_messages_for_faulty_files_are_the_real_ones(wfsl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pool.csv").write_text("label,e0,e1\n" + "a,0.5,1.5\n" * 9 + "b,0.5,NaN\n")
    Path("pool.plk").write_bytes(pickle.dumps({"a": [[0.5] * 4] * 2, "b": [[0.5] * 2] * 2}))
    shown = [content for _, content in blocks("docs/files.md") if content.startswith("wfsl: ")]
    assert shown == [wfsl("report", "pool.csv")[2] + wfsl("report", "pool.plk")[2]]


def check_pip(arguments):
    action, *arguments = arguments
    project = text_of("pyproject.toml")
    for extras in re.findall(r"\.\[(.*?)\]", " ".join(arguments)):
        assert all(f"\n{extra} = [" in project for extra in extras.split(","))
    # Importing pip here, or only looking for the module, breaks a later import of setuptools.
    if not list(importlib.metadata.distributions(name="pip")):
        pytest.skip("needs pip")
    parse = "from pip._internal.commands import create_command as named; "
    parse += f"named({action!r}).parse_args({arguments!r})"
    subprocess.run([sys.executable, "-c", parse], check=True)


def check_pytest(arguments, config):
    known, unknown = config._parser.parse_known_and_unknown_args(arguments)
    assert all(f'"{flag}"' in text_of("benchmarks/conftest.py") for flag in unknown)
    assert all((ROOT / path).exists() for path in known.file_or_dir)
    if known.keyword:
        assert any(re.search(rf"def test\w*{known.keyword}", text_of(p)) for p in known.file_or_dir)


def every_command():
    """Those of the blocks, and those that the text quotes, whole or in part."""
    quoted = [shlex.split(span) for page in PAGES for span in spans(page) if is_command(span)]
    return sorted({*map(tuple, quoted), *(tuple(c) for page in PAGES for c in commands(page))})


@pytest.mark.parametrize("command", every_command(), ids=" ".join)
def test_the_command_parses(command, pytestconfig):
    words = list(command)
    while "=" in words[0]:
        variable = words.pop(0).partition("=")[0]
        assert variable in "".join(map(text_of, READERS_OF_VARIABLES))
    program, *arguments = words
    if (passed := wfsl_arguments(words)) is not None:
        flags = {word for word in passed if word.startswith("--")}
        assert not passed or flags <= OPTIONS[passed[0]]
    elif program == "pip":
        check_pip(arguments)
    elif program == "pytest":
        check_pytest(arguments, pytestconfig)
    else:
        assert os.access(ROOT / program, os.X_OK), "neither a known program nor a script"
        subprocess.run(["bash", "-n", ROOT / program], check=True)


def test_no_command_is_shown_twice():
    shown = [tuple(words) for page in PAGES if "results" not in page for words in commands(page)]
    assert [words for words in shown if shown.count(words) > 1] == []


@pytest.mark.parametrize("page", sorted(set(PAGES) - PAGES_OF_OTHER_PROGRAMS))
def test_the_options_that_a_page_names_exist(page):
    quoted = " ".join(span for span in spans(page) if span.startswith("--"))
    assert set(re.findall(r"--[a-z-]+", quoted)) <= {"--help"}.union(*OPTIONS.values())
