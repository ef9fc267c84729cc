"""Finds an encoder by its name, and tells what kind of model it is."""

import contextlib
import hashlib
import re
from functools import partial
from pathlib import Path
from typing import Any

from wfsl_ext.encoders.found_model import FoundModel, Takes
from wfsl_ext.encoders.libraries import library_call, require_library, without_hub_bars
from wfsl_ext.encoders.model_files import PATTERNS, ModelFiles
from wfsl_ext.encoders.picture_models import has_untrained_pooler, load_picture_model
from wfsl_ext.encoders.runs import is_run, open_run
from wfsl_ext.encoders.text_models import load_text_model
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_LOADERS: dict[Takes, Any] = {"texts": load_text_model, "pictures": load_picture_model}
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


def _takes(name: str, files: ModelFiles) -> Takes:
    if files.has("modules.json"):
        return "texts"
    if files.has("preprocessor_config.json") or files.has("processor_config.json"):
        return "pictures"
    keys = {keys[0] for keys in files.settings("config.json") if keys}
    if "pretrained_cfg" in keys:
        raise InputError(f"{name}: is a timm model; only image models of transformers are run")
    if "num_channels" in keys and "vocab_size" not in keys:
        raise InputError(
            f"{name}: is an image model with no preprocessor_config.json; save its image "
            "processor there too"
        )
    return "texts"


def _pretrained(name: str, folder: Path, revision: str | None = None) -> FoundModel:
    files = ModelFiles(folder, name)
    takes = _takes(name, files)
    load = partial(_LOADERS[takes], name, files)
    found = FoundModel(
        name, takes, files.fingerprint(), files.paths, load, revision, aliases=files.aliases
    )
    if takes == "texts" or not has_untrained_pooler(files):
        return found
    fingerprint = hashlib.sha256(f"{found.fingerprint} unpooled".encode()).hexdigest()
    load = partial(load, pools=False)
    return FoundModel(name, takes, fingerprint, files.paths, load, revision, earlier=found)


def find_model(
    name: str, likely: Takes | None, progress: Progress, revision: str | None = None
) -> FoundModel:
    """The model in a folder, or else the one of that name on the Hugging Face hub."""
    if Path(name).is_dir():
        own = Path(name).resolve()
        return open_run(own) if is_run(own) else _pretrained(str(own), own)
    if Path(name).exists() or not _HUB_NAME.fullmatch(name):
        raise InputError(f"{name}: is not a model's folder")
    likely = likely or ("pictures" if "/" in name else "texts")  # Texts need both libraries.
    require_library(likely)
    folder: Path | None = None
    if likely == "texts" and "/" not in name and revision is None:
        with contextlib.suppress(InputError):  # The hub's first models have no owner.
            owned = f"sentence-transformers/{name}"
            name, folder = owned, _fetch(owned, None, progress)
    folder = folder or _fetch(name, revision, progress)
    return _pretrained(name, folder, folder.name)
