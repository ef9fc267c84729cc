"""The networks that `wfsl train` makes."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from wfsl_ext.data.images.catalog import kind_named
from wfsl_ext.data.images.pictures import Encoded, decode
from wfsl_ext.data.images.split import as_batch
from wfsl_ext.encoders.found_model import Embedded, FoundModel, Model
from wfsl_ext.protonet.run import CHECKPOINT, RECORD, WEIGHTS, load_run, read_record


def _load(folder: Path, device: str | None) -> Model:
    run = load_run(folder, device=device or "auto")
    protocol, chosen = run.record.protocol, next(run.model.parameters()).device
    kind = kind_named(protocol.like or protocol.dataset)

    def embed(pictures: Sequence[Encoded]) -> list[Embedded]:
        pixels = np.stack([decode(p, protocol.size, protocol.channels == 1) for p in pictures])
        with torch.inference_mode():
            vectors = run.model(as_batch(pixels, kind, chosen)).flatten(1)
        return list(map(Embedded, vectors.float().cpu().numpy()))

    return embed


def is_run(folder: Path) -> bool:
    return (folder / RECORD).exists() or (folder / CHECKPOINT).exists()


def open_run(folder: Path) -> FoundModel:
    record = read_record(folder)
    protocol = record.protocol
    identity = record.weights_sha256, protocol.backbone, protocol.dataset, protocol.size
    fingerprint = hashlib.sha256((ascii(identity) + (protocol.like or "")).encode()).hexdigest()
    files = [folder / RECORD, folder / WEIGHTS]
    load, level = partial(_load, folder), protocol.white_level
    return FoundModel(str(folder), "pictures", fingerprint, files, load, white_level=level)
