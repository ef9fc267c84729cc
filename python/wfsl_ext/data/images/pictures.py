"""Brings any picture to one size and colour mode."""

import contextlib
import io
import math
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError

from wfsl_ext.data.images.levels import Extremes, eight_bits
from wfsl_ext.data.images.metadata import JPEG_SIGNATURE, PNG_SIGNATURE, stripped, upright
from wfsl_ext.errors import InputError

Pixels = NDArray[np.uint8]

# Not all that Pillow knows: it opens some formats by running other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")

_MOST_PIXELS = 120_000_000
_MOST_STRETCH = 500  # A model that enlarges the short side enlarges the long one as much.
_PALE = 224  # A drawing that is nowhere darker can hardly be seen on white.

# Pillow's names for 16-bit colour. The last letter is the byte order: big, little or native.
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16[BLN]")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class Encoded(NamedTuple):
    name: str
    content: bytes
    white_level: float | None = None  # The value of white, if it has more than 8 bits a channel.
    stays_blank: bool = False  # Laid on white though it vanishes there, as before release 0.3.


Picture = Encoded | Pixels  # Pixels are `[height, width, 3]`, in RGB order.
# Upright, and with its values in full if they have more than 8 bits.
_Loaded = tuple[Image.Image, NDArray[Any] | None]


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's remarks on damaged metadata, and on size.
            yield
    except UnidentifiedImageError:
        raise InputError(
            f"{name}: is in none of the formats that are read ({', '.join(FORMATS)}); if it is a "
            "picture in another, such as HEIC, convert it to JPEG or PNG"
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow does not say what a damaged file may raise.
        raise InputError(f"{name}: the picture cannot be read ({error})") from None


def _open(source: bytes | Path) -> ImageFile.ImageFile:
    """Reads only the header."""
    image = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS)
    short, long = sorted(image.size)
    if short * long > _MOST_PIXELS or long > short * _MOST_STRETCH:
        image.close()
        raise ValueError(
            f"it has {image.width:,} x {image.height:,} pixels, and the limits are "
            f"{_MOST_PIXELS:,} in all and sides of {_MOST_STRETCH:,} to 1; shrink or crop it"
        )
    return image


def _deep_colour_mode(image: ImageFile.ImageFile) -> str | None:
    """How the file codes its pixels, if that is 16-bit colour. Known only until it is loaded."""
    settings = image.tile[0].args if image.tile else None
    mode = settings[0] if isinstance(settings, tuple) and settings else settings
    return mode if isinstance(mode, str) and _DEEP_COLOUR.fullmatch(mode) else None


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _low_bytes(content: bytes, mode: str, exif: bytes | None) -> Pixels:
    """Pillow keeps only the high bytes of 16-bit colour. In the other order it keeps the low."""
    is_grey = mode.startswith("LA")  # Its four bytes are read as they stand.
    other = "RGBA" if is_grey else mode[:-1] + _OTHER_ORDER[mode[-1]]
    image = _open(content)
    image.tile = [
        tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
        for tile in image.tile
    ]
    image.load()
    return np.asarray(upright(image, exif))[..., [1, 1, 1] if is_grey else [0, 1, 2]]


def _load_as_it_is(content: bytes, exif: bytes | None = None) -> _Loaded:
    file = _open(content)
    colour_mode = _deep_colour_mode(file)
    file.load()
    image = upright(file, exif)
    if colour_mode:
        high = np.asarray(image)[..., :3].astype(np.uint16)
        return image, high << 8 | _low_bytes(content, colour_mode, exif)
    return image, np.asarray(image) if _is_deep_grey(image) else None


def _load(content: bytes) -> _Loaded:
    try:
        return _load_as_it_is(content)
    except Exception:  # If the fault is not in the metadata, it comes again.
        return _load_as_it_is(*stripped(content))


def _shallow(picture: Encoded) -> Image.Image:
    """Upright, and with 8 bits a channel."""
    image, deep = _load(picture.content)
    if deep is None:
        return image
    shallow = Image.fromarray(eight_bits(deep, picture.white_level))  # Pillow would clip them.
    if deep.ndim == 3 and image.has_transparency_data:
        shallow.putalpha(image.convert("RGBA").getchannel("A"))
    return shallow


def _flattened(picture: Encoded) -> tuple[Image.Image, bool]:
    """Opaque, and whether it would vanish on white."""
    if not (image := _shallow(picture)).has_transparency_data:
        return image, False
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if (extremes := np.array(on_white.getextrema())).min() < _PALE:
        return on_white, False
    on_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    is_pale = bool(np.ptp(on_black.getextrema(), 1).sum() > np.ptp(extremes, 1).sum())
    return on_black if is_pale and not picture.stays_blank else on_white, is_pale


def is_pale_drawing(picture: Encoded) -> bool:
    """Whether it is white, or nearly, on transparency."""
    with _reading(picture.name):
        with contextlib.suppress(Exception):  # Only loading gets past damaged metadata.
            if not _open(picture.content).has_transparency_data:
                return False
        return _flattened(picture)[1]


def _resized(image: Image.Image, size: int, grey: bool) -> Pixels:
    # Converted first, since Pillow ignores the filter for 1-bit and palette pictures.
    image = image.convert("L" if grey else "RGB").resize((size, size), Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(size, size, -1)


def in_colour(picture: Encoded) -> Image.Image:
    """At its own size, for a model that resizes pictures in its own way."""
    with _reading(picture.name):
        return _flattened(picture)[0].convert("RGB")


def decode(picture: Picture, size: int, grey: bool) -> Pixels:
    """`[size, size, channels]`."""
    if not isinstance(picture, Encoded):
        if picture.shape == (size, size, 3) and not grey:
            return picture
        return _resized(Image.fromarray(np.ascontiguousarray(picture)), size, grey)
    with _reading(picture.name):
        return _resized(_flattened(picture)[0], size, grey)


def begins_as_a_picture(path: Path) -> bool:
    with contextlib.suppress(InputError), _reading(path.name), path.open("rb") as file:
        if not file.read(len(PNG_SIGNATURE)).startswith((PNG_SIGNATURE, JPEG_SIGNATURE)):
            Image.open(file, formats=FORMATS)
        return True
    return False


def _may_be_deep(path: Path) -> bool:
    """From the header alone."""
    with contextlib.suppress(Exception), _open(path) as image:
        return _is_deep_grey(image) or _deep_colour_mode(image) is not None
    return True


def deep_extremes(paths: Iterable[Path]) -> Extremes:
    """The least and the greatest value in those pictures that have more than 8 bits a channel.

    It reads every header, and so refuses a wrong format or shape.
    """
    ends: list[float] = []
    for path in paths:
        with _reading(str(path)):
            if _may_be_deep(path) and (deep := _load(path.read_bytes())[1]) is not None:
                ends += filter(math.isfinite, (float(deep.min()), float(deep.max())))
    return (min(ends), max(ends)) if ends else ()
