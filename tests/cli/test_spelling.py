"""A message names Python arguments in Python, and flags in the command."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import typer.main

import embedding_files as files
import wfsl_ext
from wfsl_ext import InputError, Limits, experiments, load_embeddings, protonet
from wfsl_ext._core.spelling import argument, keyword, limit
from wfsl_ext.cli.main import app
from wfsl_ext.cli.options import as_flag
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.report.build import build_report

PACKAGE = Path(wfsl_ext.__file__).parent
TWO_LABELS = "label,target,e0\na,b,0.5\na,c,1.5\n"


def nodes_outside_the_command():
    for path in sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/*.py"))):
        for node in ast.walk(ast.parse(path.read_bytes())):
            yield path.relative_to(PACKAGE), node


def names_a_flag(node):
    if isinstance(node, (ast.JoinedStr, ast.BinOp)):  # It may be put together, as in f"--{name}".
        return re.search(r"(?<!-)--(\{|' \+)", ast.unparse(node))
    return isinstance(node, ast.Constant) and re.search(r"(?<![\w-])--[a-z]", str(node.value))


@pytest.mark.parametrize("source", ['"pass --overwrite"', 'f"--{name} is wrong"', '"--" + name'])
def test_the_search_for_flags_finds_them(source):
    assert any(map(names_a_flag, ast.walk(ast.parse(source))))


def test_no_string_outside_the_command_names_a_flag():
    found = [
        (path, node.lineno) for path, node in nodes_outside_the_command() if names_a_flag(node)
    ]
    assert found == []


def test_every_name_that_is_spelled_is_both_an_argument_and_a_flag():
    names = {
        node.args[0].value
        for _, node in nodes_outside_the_command()
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("argument", "keyword")
        and isinstance(node.args[0], ast.Constant)
    }
    functions = load_embeddings, Choices, build_report, experiments.reproduce
    functions += protonet.open_dataset, protonet.Recipe
    classifier = wfsl_ext.PrototypeClassifier
    functions += classifier, classifier.predict_set, classifier.suggest, classifier.certify
    functions += classifier.decide, wfsl_ext.Encoder, wfsl_ext.export
    functions += (wfsl_ext.FewShotClassifier.fit,)
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    assert {"ways", "label_column", "overwrite"} <= names
    assert names <= {name for call in functions for name in inspect.signature(call).parameters}
    assert set(map(as_flag, names)) <= flags


@pytest.mark.parametrize(
    ("name", "value", "in_python", "flag"),
    [
        ("label_column", None, "label_column=", "--label-column"),
        ("overwrite", True, "overwrite=True", "--overwrite"),
        ("header", False, "header=False", "--no-header"),
        ("skip_lines", 0, "skip_lines=0", "--skip-lines 0"),
        ("device", "cuda", "device='cuda'", "--device cuda"),
        ("class_range", (80, 100), "class_range=(80, 100)", "--class-range 80:100"),
    ],
)
def test_both_spellings_of_a_value(name, value, in_python, flag):
    assert (keyword(name, value), as_flag(name, value)) == (in_python, flag)


@pytest.mark.parametrize(
    ("content", "options", "flags", "in_python", "in_command"),
    [
        (TWO_LABELS, {}, [], "with label_column=", "with --label-column"),
        (TWO_LABELS, {"decimal": ";"}, ["--decimal", ";"], "decimal must", "--decimal must"),
        (
            files.table(files.NAMES),
            {"limits": Limits(width=1)},
            ["--max-width", 1],
            "with Limits(width=...)",
            "with --max-width",
        ),
    ],
)
def test_an_error_differs_only_in_the_spelling(
    content, options, flags, in_python, in_command, wfsl, tmp_path
):
    path = files.put(tmp_path, content)
    with pytest.raises(InputError, match=re.escape(in_python)) as caught:
        load_embeddings(path, **options)
    expected = str(caught.value).replace(in_python, in_command)
    assert wfsl("report", path, *flags) == (2, "", f"wfsl: {expected}\n")


def test_a_guess_in_both_spellings(wfsl, tmp_path):
    path = files.put(tmp_path, "Art,e0,e1\n" + "a,0.5,1.5\n" * 3)
    with pytest.warns(wfsl_ext.GuessWarning, match="; label_column= settles it"):
        load_embeddings(path)
    assert "; --label-column settles it" in wfsl("report", path)[2]


def test_a_report_and_a_data_set_in_both_spellings(wfsl, tmp_path):
    with pytest.raises(InputError, match=r"^ways is 3, but"):
        build_report(np.eye(4), [0, 0, 1, 1], source="pool", ways=3)
    assert "--ways is 11, but" in wfsl("report", "--ways", 11)[2]
    with pytest.raises(InputError, match="; download=True fetches that"):
        protonet.open_dataset("omniglot", tmp_path)
    train = "train", "--dataset", "omniglot", "--data", tmp_path, "--out", tmp_path / "run"
    assert "; --download fetches that" in wfsl(*train)[2]


def test_the_users_own_text_is_not_respelled(wfsl, tmp_path):
    path = files.put(tmp_path, "--header,label_column=,e0\na,b,0.5\n", "overwrite=True")
    quoted = f"{path}: cannot tell which of the columns '--header', 'label_column=', 'e0'"
    with pytest.raises(InputError, match=re.escape(quoted)):
        load_embeddings(path)
    assert quoted in wfsl("report", path)[2]


def test_python_spelling_returns_after_the_command(wfsl, tmp_path):
    assert wfsl("report", tmp_path / "absent")[0] == 2
    assert (argument("ways"), limit("file_gb")) == ("ways", "Limits(file_gb=...)")
