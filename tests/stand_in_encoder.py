"""A text model that needs no library and no network."""

import zlib

import numpy as np

from wfsl_ext.encoders import finding
from wfsl_ext.encoders.found_model import Embedded

WIDTH, LONGEST = 64, 30


def model_folder(folder, weights="1"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text(weights)
    return folder


def count_words(text):
    words, vector = text.lower().split(), np.zeros(WIDTH, np.float32)
    for word in words[:LONGEST]:
        vector[zlib.crc32(word.encode()) % WIDTH] += 1
    return Embedded(vector, LONGEST if len(words) > LONGEST else 0)


def install(tmp_path, monkeypatch):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return list(map(count_words, texts))

    def fetch(name, revision, progress):
        return model_folder(tmp_path / "hub" / name / (revision or "first"), weights=name)

    monkeypatch.setenv("WFSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(finding._LOADERS, "texts", lambda *_: embed)
    monkeypatch.setattr(finding, "_fetch", fetch)
    monkeypatch.setattr(finding, "require_library", lambda takes: None)
    return embedded
