"""Brings any picture to one size and colour mode."""

import contextlib
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from wfsl_ext.errors import InputError

Pixels = NDArray[np.uint8]

# Not all that Pillow knows: it opens some formats by running other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


class Encoded(NamedTuple):
    name: str
    content: bytes


Picture = Encoded | Pixels  # Pixels are `[height, width, 3]`, in RGB order.


def _flattened(image: Image.Image) -> Image.Image:
    """Upright, opaque, and with 8 bits a channel."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":
        raise ValueError("floating-point pixels have no known range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8.
        return Image.fromarray((np.asarray(image).clip(0, 2**16 - 1) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _resized(image: Image.Image, size: int, grey: bool) -> Pixels:
    # Converted first, since Pillow ignores the filter for 1-bit and palette pictures.
    image = image.convert("L" if grey else "RGB").resize((size, size), Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(size, size, -1)


@contextlib.contextmanager
def _opened(picture: Encoded) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(picture.content), formats=FORMATS) as image:
            yield _flattened(image)
    except UnidentifiedImageError:
        raise InputError(f"{picture.name}: not a picture ({', '.join(FORMATS)})") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"{picture.name}: the picture cannot be read ({error})") from None


def in_colour(picture: Encoded) -> Image.Image:
    """At its own size, for a model that resizes pictures in its own way."""
    with _opened(picture) as image:
        return image.convert("RGB")


def decode(picture: Picture, size: int, grey: bool) -> Pixels:
    """`[size, size, channels]`."""
    if not isinstance(picture, Encoded):
        if picture.shape == (size, size, 3) and not grey:
            return picture
        return _resized(Image.fromarray(np.ascontiguousarray(picture)), size, grey)
    with _opened(picture) as image:
        return _resized(image, size, grey)
