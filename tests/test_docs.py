"""The examples in the README and the manual run."""

import re
from pathlib import Path

import pytest
import torch

import wfsl_ext

ROOT = Path(__file__).parent.parent


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_readme_example():
    labels = torch.arange(30) % 3
    support = torch.randn(30, 3) + 20 * torch.eye(3)[labels]
    names = {"wfsl_ext": wfsl_ext, "support": support, "labels": labels, "embeds": support[:4] + 1}
    exec(examples("README.md")[0], names)
    assert names["p"].tolist() == pytest.approx([1] * 4, abs=0.01)


def test_the_api_examples():
    names = {}
    for example in examples("docs/api.md"):
        exec(example, names)
    assert 0.5 < names["floor"] < 0.9
    assert 0.6 < names["result"].accuracy < 0.8


def test_the_file_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/command.md")[0], {})
    embeddings, labels = wfsl_ext.load_embeddings("pool.npz")
    assert (embeddings.shape, labels[:3].tolist()) == ((60, 8), ["cat", "dog", "fox"])
