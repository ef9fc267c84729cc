"""Which models are opened, which are refused, and when two are the same."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from manual import text_of
from stand_in_encoder import model_folder
from wfsl_ext import Encoder, InputError
from wfsl_ext.encoders import finding
from wfsl_ext.encoders.libraries import REQUIREMENTS
from wfsl_ext.encoders.model_files import ModelFiles

DENSE = [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]


def opened(folder, takes="texts"):
    return Encoder(folder).model(takes)


@pytest.fixture
def folder(tmp_path):
    return model_folder(tmp_path / "model")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": {"auto_map": {"AutoModel": "own.Model"}}}, "code of its own"),
        ({"tokenizer_config.json": {"auto_map": {"AutoTokenizer": [None, "a.B"]}}}, "'a.B'"),
        ({"config.json": {"_attn_implementation_internal": "someone/kernel"}}, "code of its own"),
        ({"sentence_bert_config.json": {"model_args": {"trust_remote_code": True}}}, "code of"),
        ({"modules.json": [{"path": "", "type": "own.Module"}]}, "'own.Module' in modules.json"),
        ({"modules.json": DENSE, "2_Dense/config.json": {"activation_function": "a.b"}}, "'a.b'"),
        ({"modules.json": DENSE, "2_Dense/pytorch_model.bin": ""}, "pickled ones are not loaded"),
        ({"modules.json": [{"path": "../other"}]}, "module outside itself"),
        ({"model.safetensors.index.json": {"weight_map": {"w": "../a.bin"}}}, "lacks weights"),
        ({"adapter_config.json": {}}, "is an adapter"),
        ({"router_config.json": {"structure": {"query": ["../a"]}}}, "module outside itself"),
        ({"router_config.json": {"types": {"query_0": "own.Module"}}}, "code of its own"),
        ({"config.json": {"pretrained_cfg": {"tag": "a1_in1k"}}}, "is a timm model"),
        ({"config.json": {"num_channels": 3}}, "image model with no preprocessor_config.json"),
    ],
)
def test_a_model_is_refused_before_any_library_sees_it(files, message, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        opened(folder)


def test_pickled_weights_alone_are_refused(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="lacks weights in safetensors"):
        opened(folder)


def test_other_files_are_neither_shown_to_a_library_nor_part_of_the_identity(folder):
    before = opened(folder).fingerprint
    for name in ("own.py", "pytorch_model.bin", "README.md", "my_classifier.safetensors"):
        (folder / name).write_text("anything")
    (folder / "data_config.json").write_text('{"type": "web.pages"}')
    with ModelFiles(folder, "model").alone() as alone:
        assert {path.name for path in Path(alone).iterdir()} == {"config.json", "model.safetensors"}
    assert opened(folder).fingerprint == before


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "vocab.txt"])
def test_a_copy_is_the_same_model_and_a_change_is_not(file, folder, tmp_path):
    record, copy = Encoder(folder).record(), shutil.copytree(folder, tmp_path / "copy")
    (folder / file).write_text("[2]")
    with pytest.raises(InputError, match="has changed since"):
        Encoder(folder).matching(record).model()
    assert Encoder(copy).matching(record).model().name == str(copy)


@pytest.mark.usefixtures("word_counts")
def test_a_hub_model_is_reopened_at_its_commit():
    record = Encoder("tiny").record()
    assert (record["name"], record["revision"]) == ("sentence-transformers/tiny", "first")
    assert Encoder(record["name"]).matching(record | {"revision": "old"}).model().revision == "old"


@pytest.mark.usefixtures("word_counts")
def test_a_hub_model_may_have_no_owner(monkeypatch):
    def fetch(name, *others, anything=finding._fetch):
        if "/" in name:
            raise InputError("there is no such model")
        return anything(name, *others)

    monkeypatch.setattr(finding, "_fetch", fetch)
    record = Encoder("distilbert-base-uncased").record()
    assert record["name"] == "distilbert-base-uncased"
    assert Encoder(record["name"]).matching(record).record() == record


@pytest.mark.parametrize("takes", REQUIREMENTS)
def test_a_missing_library_gets_the_requirement_of_its_extra(takes, monkeypatch):
    for module in ("sentence_transformers", "transformers"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f'pip install "{REQUIREMENTS[takes]}"'):
        opened("some/model", takes)
    assert f'= ["{REQUIREMENTS[takes]}"' in text_of("pyproject.toml")


def test_what_is_no_model(tmp_path):
    with pytest.raises(InputError, match=r"it has no config\.json"):
        opened(tmp_path)
    with pytest.raises(InputError, match="is not a model's folder"):
        opened(tmp_path / "absent")
