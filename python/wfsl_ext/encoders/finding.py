"""Finds an encoder by its name, and tells what kind of model it is."""

import re
from functools import partial
from pathlib import Path

from wfsl_ext.encoders.encoder import Encoder, Takes
from wfsl_ext.encoders.libraries import library_call, require_library, without_hub_bars
from wfsl_ext.encoders.model_files import PATTERNS, ModelFiles
from wfsl_ext.encoders.picture_models import load_picture_model
from wfsl_ext.encoders.runs import is_run, open_run
from wfsl_ext.encoders.text_models import load_text_model
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_LOADERS = {"texts": load_text_model, "pictures": load_picture_model}
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


def _fetch(name: str, revision: str | None, progress: Progress) -> Path:
    from huggingface_hub import snapshot_download

    with (
        library_call(f"{name}: is not a folder, and no model of that name can be fetched"),
        without_hub_bars(),
        progress.task(f"wfsl: fetching {name}", None),
    ):
        folder = snapshot_download(
            name,
            revision=revision,
            allow_patterns=[f"*{pattern}" for pattern in PATTERNS],
            ignore_patterns=_OTHER_RUNTIMES,
        )
    return Path(folder)


def _pretrained(name: str, folder: Path, revision: str | None = None) -> Encoder:
    files = ModelFiles(folder, name)
    sees = files.has("preprocessor_config.json") or files.has("processor_config.json")
    takes: Takes = "pictures" if sees and not files.has("modules.json") else "texts"
    load = partial(_LOADERS[takes], name, files)
    return Encoder(name, takes, files.fingerprint(), files.paths, load, revision)


def open_encoder(
    name: str, takes: Takes, progress: Progress, revision: str | None = None
) -> Encoder:
    """The model in a folder, or else the one of that name on the Hugging Face hub."""
    if Path(name).is_dir():
        folder = Path(name).resolve()
        encoder = open_run(folder) if is_run(folder) else _pretrained(str(folder), folder)
    elif Path(name).exists() or not _HUB_NAME.fullmatch(name):
        raise InputError(f"{name}: is not a model's folder")
    else:
        require_library(takes)
        if takes == "texts" and "/" not in name:  # That library's default owner.
            name = f"sentence-transformers/{name}"
        folder = _fetch(name, revision, progress)
        encoder = _pretrained(name, folder, folder.name)
    if encoder.takes != takes:
        wanted = "a table of texts" if encoder.takes == "texts" else "a folder of pictures"
        raise InputError(f"{name}: embeds {encoder.takes}, so it needs {wanted}")
    return encoder


def reopen_encoder(
    record: dict[str, str], takes: Takes, progress: Progress, name: str | None = None
) -> Encoder:
    """The encoder that `Encoder.record` describes. `name` says where it is now, if it has moved."""
    if name in (None, record["name"]):
        encoder = open_encoder(record["name"], takes, progress, record.get("revision"))
    else:
        encoder = open_encoder(str(name), takes, progress)
    if encoder.fingerprint != record.get("fingerprint", encoder.fingerprint):
        fault = (
            "has changed since" if encoder.name == record["name"] else f"is not {record['name']} as"
        )
        raise InputError(
            f"{encoder.name}: {fault} the classifier was fitted with it, so its embeddings would "
            "not match the prototypes; use the same model, or fit again"
        )
    level = record.get("white_level")
    return encoder.with_white_level(None if level is None else float(level))
