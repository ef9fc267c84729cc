"""Brings texts, picture paths and Pillow images to what a model takes."""

import hashlib
import io
import os
import re
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from wfsl_ext._core.storage import file_errors
from wfsl_ext.data.images.pictures import Encoded, is_pale_drawing
from wfsl_ext.encoders.found_model import Takes
from wfsl_ext.errors import InputError

Item = str | Path | Image.Image

_PNG_MODES = "1", "L", "LA", "P", "RGB", "RGBA"
# Before release 0.3 a model might embed what such a text names, and a cache may still hold that.
_ADDRESS = re.compile(r"(https?://|data:image/).*|.{,4096}\.\w{3,4}", re.DOTALL)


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


def _digest(content: bytes, *settings: object) -> bytes:
    """A setting of None adds nothing, so that earlier caches are still found."""
    digest = hashlib.sha256(content).digest()
    for setting in settings:
        if setting is not None:
            digest = hashlib.sha256(digest + ascii(setting).encode()).digest()
    return digest


def text_content(text: str, prompt: str | None) -> tuple[bytes, str]:
    """The digest of the content, and the content as a model takes it."""
    mark = True if _ADDRESS.fullmatch(text) else None
    return _digest(text.encode(errors="surrogatepass"), prompt, mark), text


def picture_content(item: Item, white_level: float | None, on_white: bool) -> tuple[bytes, Encoded]:
    with file_errors(str(item)):
        content = _file_of(item) if isinstance(item, Image.Image) else Path(item).read_bytes()
    is_pale = is_pale_drawing(picture := Encoded(str(item), content, white_level))
    digest = _digest(content, white_level, "on black" if is_pale and not on_white else None)
    return digest, picture._replace(stays_blank=is_pale and on_white)
