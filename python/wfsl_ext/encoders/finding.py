"""Finds an encoder by its name, and tells what kind of model it is."""

import re
from functools import partial
from pathlib import Path

from wfsl_ext.encoders.found_model import FoundModel, Takes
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


def _pretrained(name: str, folder: Path, revision: str | None = None) -> FoundModel:
    files = ModelFiles(folder, name)
    sees = files.has("preprocessor_config.json") or files.has("processor_config.json")
    takes: Takes = "pictures" if sees and not files.has("modules.json") else "texts"
    load = partial(_LOADERS[takes], name, files)
    return FoundModel(name, takes, files.fingerprint(), files.paths, load, revision)


def find_model(
    name: str, likely: Takes | None, progress: Progress, revision: str | None = None
) -> FoundModel:
    """The model in a folder, or else the one of that name on the Hugging Face hub."""
    if Path(name).is_dir():
        folder = Path(name).resolve()
        return open_run(folder) if is_run(folder) else _pretrained(str(folder), folder)
    if Path(name).exists() or not _HUB_NAME.fullmatch(name):
        raise InputError(f"{name}: is not a model's folder")
    likely = likely or ("pictures" if "/" in name else "texts")  # Texts need both libraries.
    require_library(likely)
    if likely == "texts" and "/" not in name:  # That library's default owner.
        name = f"sentence-transformers/{name}"
    folder = _fetch(name, revision, progress)
    return _pretrained(name, folder, folder.name)
