"""Keeps a picture's metadata from standing between us and its pixels."""

import re
import struct

from PIL import ExifTags, Image, ImageOps

PNG_SIGNATURE, JPEG_SIGNATURE = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"

_PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
_JPEG_SCAN, _JPEG_COMMENT, _JPEG_EXIF = 0xDA, 0xFE, 0xE1
# All the application segments but Adobe's, which says how the colours are coded.
_JPEG_METADATA = {*range(0xE0, 0xF0), _JPEG_COMMENT} - {0xEE}
_AVIF_EXIF_ENTRY = re.compile(rb"(infe.{8,10})Exif", re.DOTALL)

Stripped = tuple[bytes, bytes | None]  # The file, and the EXIF that was taken out of it.


def _stripped_png(content: bytes) -> Stripped:
    kept, exif, start = [PNG_SIGNATURE], None, len(PNG_SIGNATURE)
    while start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        end = start + 12 + length  # With the length, the kind and the checksum.
        if kind in _PNG_PIXEL_CHUNKS:
            kept.append(content[start:end])
        elif kind == b"eXIf":
            exif = content[start + 8 : end - 4]
        start = end
    return b"".join(kept), exif


def _stripped_jpeg(content: bytes) -> Stripped:
    kept, exif, start = [content[:2]], None, 2
    while start + 4 <= len(content):
        lead, marker, length = struct.unpack_from(">BBH", content, start)
        if lead != 0xFF or marker in (_JPEG_SCAN, 0xFF):
            break
        segment = content[start : start + 2 + length]
        if marker not in _JPEG_METADATA:
            kept.append(segment)
        elif marker == _JPEG_EXIF and segment[4:].startswith(b"Exif"):
            exif = exif or segment[4:]
        start += len(segment)
    return b"".join([*kept, content[start:]]), exif


def stripped(content: bytes) -> Stripped:
    """A PNG, JPEG or AVIF file without the metadata that Pillow may refuse it for.

    Raising Pillow's limits instead would change them for the whole program, and unpack any bomb.
    """
    if content.startswith(PNG_SIGNATURE):
        return _stripped_png(content)
    if content.startswith(JPEG_SIGNATURE):
        return _stripped_jpeg(content)
    if content[4:8] == b"ftyp":  # An entry of unknown type is skipped. The turn is not in EXIF.
        return _AVIF_EXIF_ENTRY.sub(rb"\1none", content, count=1), None
    return content, None


def upright(image: Image.Image, exif: bytes | None = None) -> Image.Image:
    """A loaded picture, turned as its own tags say, or as the `exif` that was taken out of it."""
    try:
        tags = Image.Exif() if exif else image.getexif()
        if exif:
            tags.load(exif)
        value = tags.get(ExifTags.Base.Orientation, 1)
        orientation = int(value[0] if isinstance(value, (bytes, tuple)) else value)
    except Exception:  # Damaged tags raise errors of many kinds, and all mean "not known".
        return image
    if orientation != 1:
        image = image.copy()  # With no other tag, since Pillow fails on any of the wrong type.
        image.info = {key: value for key, value in image.info.items() if key == "transparency"}
        image.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(image, in_place=True)
    return image
