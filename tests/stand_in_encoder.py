"""A text model that needs no library and no network."""

import hashlib
import zlib
from dataclasses import dataclass

import numpy as np

from wfsl_ext.encoders import finding
from wfsl_ext.encoders.found_model import Embedded

WIDTH, LONGEST = 64, 30


def model_folder(folder, weights="1"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text(weights)
    return folder


def earlier_record(folder, takes="texts"):
    """As release 0.2 wrote it, for a folder that holds only settings and weights."""
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        digest.update(ascii(((path.name,), path.stat().st_size)).encode() + path.read_bytes())
    return {"name": str(folder), "takes": takes, "fingerprint": digest.hexdigest()}


def count_words(text):
    words, vector = text.lower().split(), np.zeros(WIDTH, np.float32)
    for word in words[:LONGEST]:
        vector[zlib.crc32(word.encode()) % WIDTH] += 1
    return Embedded(vector, LONGEST if len(words) > LONGEST else 0)


@dataclass
class WordCounts:
    embedded: list
    prompt: str = ""

    def __call__(self, texts):
        self.embedded.extend(texts)
        return [count_words(self.prompt + text) for text in texts]


def install(tmp_path, monkeypatch):
    embedded = []

    def fetch(name, revision, progress):
        return model_folder(tmp_path / "hub" / name / (revision or "first"), weights=name)

    monkeypatch.setenv("WFSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(finding._LOADERS, "texts", lambda *_: WordCounts(embedded))
    monkeypatch.setattr(finding, "_fetch", fetch)
    monkeypatch.setattr(finding, "require_library", lambda takes: None)
    return embedded
