"""Brings texts, picture paths and Pillow images to what a model takes."""

import hashlib
import io
import os
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from wfsl_ext._core.storage import file_errors
from wfsl_ext.data.images.pictures import Encoded
from wfsl_ext.encoders.found_model import Takes
from wfsl_ext.errors import InputError

Item = str | Path | Image.Image

_PNG_MODES = "1", "L", "LA", "P", "RGB", "RGBA"


def likely_kind(first: Any) -> Takes:
    """Only a model knows what it takes, but finding it needs a guess."""
    return "texts" if isinstance(first, str) and not os.path.isfile(first) else "pictures"


def as_items(inputs: Any, takes: Takes, source: str) -> list[Item]:
    allowed = str if takes == "texts" else (str, os.PathLike, Image.Image)
    for row, item in enumerate(inputs):
        if not isinstance(item, allowed):
            raise InputError(
                f"the encoder takes {takes}, but row {row} of {source} is {item!r:.60}"
            )
    if takes == "texts":
        return [str(text).strip() for text in inputs]
    return [item if isinstance(item, Image.Image) else Path(item) for item in inputs]


def _file_of(image: Image.Image) -> bytes:
    """Lossless, so that an image gives what its file would."""
    file, kind = io.BytesIO(), "PNG" if image.mode in _PNG_MODES else "TIFF"
    (ImageOps.exif_transpose(image) or image).save(file, kind, compress_level=0)
    return file.getvalue()


def content_of(item: Item, white_level: float | None) -> tuple[bytes, str | Encoded]:
    """The digest of the content, and the content as a model takes it."""
    if isinstance(item, str):
        return hashlib.sha256(item.encode(errors="surrogatepass")).digest(), item
    with file_errors(str(item)):
        content = item.read_bytes() if isinstance(item, Path) else _file_of(item)
    digest = hashlib.sha256(content).digest()
    if white_level is not None:
        digest = hashlib.sha256(digest + repr(white_level).encode()).digest()
    return digest, Encoded(str(item), content, white_level)
