"""Pictures as cameras and programs write them: odd metadata, deep pixels and other formats."""

import json
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import image_files as files
from image_files import encoded, put
from wfsl_ext import GuessWarning, InputError
from wfsl_ext.data.images import cache, dataset, open_dataset, pictures
from wfsl_ext.data.images.picture_inputs import list_pictures
from wfsl_ext.data.images.pictures import Encoded, in_colour
from wfsl_ext.data.readers.choices import Choices

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PICTURE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
RAMP = np.linspace(0, 1, 64).reshape(8, 8)
BYTE, ASCII, SHORT, RATIONAL = 1, 2, 3, 5
ORIENTATION, RESOLUTION, UNIT = 274, 282, 296


def read(content, white_level=None):
    return np.asarray(in_colour(Encoded("picture", content, white_level)))


def exif(*entries):
    """From (tag, type, count, up to four bytes), since Pillow would not write a wrong type."""
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4)


TURNED = (ORIENTATION, SHORT, 1, b"\6")


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def deep_png(values):
    """16 bits in 1 to 4 channels. Pillow writes only the first."""
    height, width, channels = values.shape
    header = struct.pack(">IIBB3x", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def deep_tiff(values, compressed):
    """16-bit RGB."""
    height, width, _ = values.shape
    pixels = values.astype("<u2").tobytes()
    pixels = zlib.compress(pixels) if compressed else pixels
    tags = {256: width, 257: height, 258: 16, 259: 8 if compressed else 1, 262: 2, 273: 8, 277: 3}
    tags[279] = len(pixels)
    table = b"".join(struct.pack("<HHII", tag, SHORT, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + b"\x08\0" + table + bytes(4)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("tags", "turns"),
    [
        (exif(TURNED, (RESOLUTION, ASCII, 3, b"72")), -1),
        (exif(TURNED, (RESOLUTION, BYTE, 1, b"H"), (UNIT, SHORT, 1, b"\2")), -1),
        (exif(TURNED, (RESOLUTION, RATIONAL, 1, b"\xff\xff")), -1),
        (exif(TURNED, (0x8769, ASCII, 2, b"x")), -1),
        (exif((ORIENTATION, ASCII, 2, b"6")), -1),
        (exif((ORIENTATION, BYTE, 1, b"\6")), -1),
        (exif((ORIENTATION, ASCII, 3, b"up")), 0),
        (exif((ORIENTATION, SHORT, 1, b"\x63")), 0),
        (exif(TURNED)[:12], 0),
        (b"Exif\0\0not a table", 0),
    ],
    ids=range(10),
)
def test_bad_exif_never_stops_a_picture(format, tags, turns):
    expected = np.rot90(read(encoded(PICTURE, format)), turns)
    assert np.array_equal(read(encoded(PICTURE, format, exif=tags)), expected)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_applied_once(format, orientation):
    image = Image.fromarray(PICTURE)
    image.getexif()[ORIENTATION] = orientation
    found = read(encoded(PICTURE, format, exif=image.getexif()))
    assert np.array_equal(found, ImageOps.exif_transpose(image))


LARGE = zlib.compress(bytes(2**21))
BAD_CHUNKS = {
    "large profile": chunk(b"iCCP", b"icc\0\0" + LARGE),
    "large text": chunk(b"zTXt", b"workflow\0\0" + LARGE),
    "large XMP": chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + LARGE),
    "unknown compression": chunk(b"iCCP", b"icc\0\7"),
    "wrong checksum": chunk(b"tEXt", b"a\0b")[:-4] + bytes(4),
    "cut resolution": chunk(b"pHYs", b"\1"),
}


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("fault", BAD_CHUNKS)
def test_a_png_keeps_its_turn_and_transparency_despite_a_bad_chunk(fault, place):
    content = encoded(PICTURE, exif=exif(TURNED), transparency=tuple(PICTURE[0, 0].tolist()))
    expected = PICTURE.copy()
    expected[0, 0] = 255
    found = read(content[:place] + BAD_CHUNKS[fault] + content[place:])
    assert np.array_equal(found, np.rot90(expected, -1))


@pytest.mark.parametrize(
    "segment", [b"\xe0JFIF\0", b"\xe2ICC_PROFILE\0", b"\xedPhotoshop 3.0\x008BIM\4\4"]
)
def test_a_jpeg_keeps_its_turn_despite_a_cut_segment(segment):
    content = encoded(PICTURE, "JPEG", exif=exif(TURNED))
    cut = b"\xff" + segment[:1] + struct.pack(">H", len(segment) + 1) + segment[1:]
    assert np.array_equal(read(content[:2] + cut + content[2:]), read(content))


def test_an_avif_keeps_its_turn_despite_damaged_exif():
    content = encoded(PICTURE, "AVIF", exif=exif(TURNED, (UNIT, SHORT, 1, b"\2")))
    damaged = content.replace(b"II*\0", b"????").replace(b"MM\0*", b"????")
    assert (damaged != content, read(content).shape) == (True, (8, 6, 3))
    assert np.array_equal(read(damaged), read(content))


def test_damaged_pixels_are_still_refused():
    with pytest.raises(InputError, match="picture: the picture cannot be read"):
        read(encoded(PICTURE)[:-60])


def test_heic_gets_advice_under_any_name():
    with pytest.raises(InputError, match="such as HEIC, convert it to JPEG or PNG"):
        read(b"\0\0\0\x1cftypheic\0\0\0\0mif1heicmiaf" + bytes(64))


@pytest.mark.parametrize("size", [(1, 30_000), (1001, 2), (11_000, 11_000)])
def test_a_shape_past_the_limits_is_refused_from_its_header(size):
    header = chunk(b"IHDR", struct.pack(">IIBB3x", *size, 8, 0))
    with pytest.raises(InputError, match=f"{size[0]:,} x {size[1]:,} pixels, and the limits are"):
        read(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    assert read(encoded(np.zeros((2, 1000), np.uint8))).shape == (2, 1000, 3)


INK = np.eye(8, dtype=bool)


def drawing(colour, mode="RGBA", format="PNG"):
    pixels = np.where(INK[..., None], (*colour, 255), 0).astype(np.uint8)
    return encoded(Image.fromarray(pixels).convert(mode), format, lossless=True)


@pytest.mark.parametrize("form", [("P", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "WEBP")])
@pytest.mark.parametrize(("ink", "paper"), [(255, 0), (240, 0), (200, 255), (0, 255)])
def test_a_drawing_on_transparency_stays_visible(form, ink, paper):
    assert (np.where(INK, ink, paper) == read(drawing([ink] * 3, *form)).T).all()


def test_only_a_cache_that_may_hide_a_drawing_is_made_again(tmp_path, monkeypatch):
    for ink in (0, 255):
        put(tmp_path / str(ink) / "a" / "1.png", drawing([ink] * 3))
        with monkeypatch.context() as earlier:
            earlier.setattr(pictures, "_PALE", 256)
            pixels_of(tmp_path / str(ink), cache=tmp_path / "cache")
    for path in (tmp_path / "cache").glob("*.json"):
        path.write_text(path.read_text().replace('"pale": "on black",', ""))
    assert (pixels_of(tmp_path / "255", cache=tmp_path / "cache")[0].T == 255 * INK).all()
    monkeypatch.setattr(cache, "decode", None)
    assert (pixels_of(tmp_path / "0", cache=tmp_path / "cache")[0].T == 255 * ~INK).all()


def test_a_class_is_found_in_any_format_and_under_any_name(tmp_path):
    flat = np.full((8, 8, 3), (200, 90, 30), np.uint8)
    put(tmp_path / "a" / "one.jp2", encoded(flat, "JPEG2000"))
    put(tmp_path / "b" / "one.jpc", encoded(flat, "JPEG2000", no_jp2=True))
    put(tmp_path / "c" / "one.avif", encoded(flat, "AVIF"))
    put(tmp_path / "d" / "one", encoded(flat, icc_profile=bytes(2**21)))
    split = open_dataset("folder", tmp_path, size=8).split("all")
    assert split.classes == ("a", "b", "c", "d")
    assert np.abs(split.stored.pixels.astype(int) - flat).max() <= 3
    assert list_pictures(tmp_path, Choices()).labels.tolist() == list("abcd")


def test_every_class_with_no_readable_picture_is_named(tmp_path):
    for name in "cdefghi":
        put(tmp_path / name / "inner" / "scan.xyz", b"no picture")
    named = "no readable picture are left out: 'c', 'd', 'e', 'f', 'g', 'h', 'i'"
    with pytest.raises(InputError, match=named):
        open_dataset("folder", tmp_path)
    for labelled in (True, False):
        with pytest.raises(InputError, match=named):
            list_pictures(tmp_path, Choices(labelled=labelled))

    put(tmp_path / "a" / "1.png", encoded(PICTURE))
    put(tmp_path / "a" / "2.tga", encoded(PICTURE, "TGA"))
    put(tmp_path / "a" / "notes.txt", b"no picture")
    with pytest.warns(GuessWarning) as caught:
        assert open_dataset("folder", tmp_path).split("all").classes == ("a",)
    folders, others = (str(warning.message) for warning in caught)
    assert named in folders
    assert "other formats are left out: 'a/2.tga';" in others
    for choices in (Choices(), Choices(labelled=False)):
        list_pictures(tmp_path, choices)
        assert choices.guesses == [folders, others]


@pytest.mark.parametrize(
    ("name", "kept", "lost"),
    [
        ("folder", "train/cat", "test/dog"),
        ("cifar-fs", "apple", "fox"),
        ("omniglot", "Greek/character01", "Greek/character02"),
    ],
)
def test_it_is_named_in_each_layout(name, kept, lost, tmp_path):
    put(tmp_path / kept / "1.png", encoded(PICTURE))
    put(tmp_path / lost / "1.xyz", b"no picture")
    with pytest.warns(GuessWarning, match=f"no readable picture are left out: '{lost}';"):
        open_dataset(name, tmp_path)


def opaque(values):
    return np.dstack([values, np.full(values.shape[:2], 2**16 - 1)])


DEEP_WRITERS = {
    "PNG": encoded,
    "TIFF": lambda values: encoded(values, "TIFF"),
    "big-endian TIFF": lambda values: encoded(values.astype(">u2"), "TIFF"),
    "32-bit TIFF": lambda values: encoded(values.astype(np.int32), "TIFF"),
    "PGM": lambda values: encoded(values, "PPM"),
    "JPEG 2000": lambda values: encoded(values, "JPEG2000"),
    "PNG with alpha": lambda values: deep_png(opaque(values)),
    "RGB PNG": lambda values: deep_png(np.dstack([values] * 3)),
    "RGBA PNG": lambda values: deep_png(opaque(np.dstack([values] * 3))),
    "RGB TIFF": lambda values: deep_tiff(np.dstack([values] * 3), compressed=False),
    "packed RGB TIFF": lambda values: deep_tiff(np.dstack([values] * 3), compressed=True),
}


def pixels_of(folder, **options):
    return open_dataset("folder", folder, size=8, **options).split("all").stored.pixels


@pytest.mark.parametrize("form", DEEP_WRITERS)
def test_twelve_bits_get_a_warning_and_an_option(form, tmp_path):
    values = np.rint(RAMP * 4095).astype(np.uint16)
    put(tmp_path / "a" / "ramp", DEEP_WRITERS[form](values))
    put(tmp_path / "a" / "white.png", encoded(np.full((8, 8), 255, np.uint8)))
    with pytest.warns(GuessWarning, match="only part of their range.* white_level=4095 for 12"):
        assert (pixels_of(tmp_path)[0].T == values.T >> 8).all()
    ramp, white = pixels_of(tmp_path, white_level=4095)
    assert (np.rint(values.T / 4095 * 255) == ramp.T).all()
    assert white.min() == 255


def test_a_dark_picture_among_bright_ones_is_no_sign(tmp_path):
    for top in (900, 60_000):
        put(tmp_path / "a" / f"{top}.png", encoded((RAMP * top).astype(np.uint16)))
    assert pixels_of(tmp_path).max((1, 2, 3)).tolist() == [60_000 >> 8, 900 >> 8]
    assert np.array_equal(pixels_of(tmp_path), pixels_of(tmp_path, white_level=65_535))


def test_the_warning_comes_from_a_cache_too_even_one_of_the_first_release(tmp_path, monkeypatch):
    put(tmp_path / "data" / "a" / "1.png", encoded((RAMP * 1000).astype(np.uint16)))

    def expect_warning():
        with pytest.warns(GuessWarning, match="white_level=1023 for 10 bits"):
            pixels_of(tmp_path / "data", cache=tmp_path / "cache")

    expect_warning()
    monkeypatch.setattr(cache, "decode", None)
    with monkeypatch.context() as patch:
        patch.setattr(dataset, "deep_extremes", None)
        expect_warning()
    (path,) = (tmp_path / "cache").glob("*.json")
    index = json.loads(path.read_text())
    del index["extremes"], index["pale"]
    path.write_text(json.dumps(index))
    expect_warning()


@pytest.mark.parametrize(
    ("low", "high", "level"), [(-5, 900, 900), (0, 10**6, None), (0, 900, 255)]
)
def test_clipping_is_never_silent(low, high, level, tmp_path):
    put(tmp_path / "a" / "1.tif", encoded(np.array([[low, high]], np.int32), "TIFF"))
    with pytest.warns(GuessWarning, match=f"run from {low} to {high:,}, .* are clipped"):
        pixels_of(tmp_path, white_level=level)


def test_floating_point_pixels_need_the_option():
    content = encoded(RAMP.astype(np.float32), "TIFF")
    with pytest.raises(InputError, match=r"no known range.* white_level=1"):
        read(content)
    assert np.array_equal(read(content, 1)[..., 0], np.rint(RAMP * 255))


@pytest.mark.parametrize("level", [0, -1, np.nan, np.inf])
def test_a_wrong_level_is_refused(level, tmp_path):
    with pytest.raises(InputError, match="white_level must be above 0"):
        open_dataset("folder", tmp_path, white_level=level)


def test_a_grey_run_embeds_a_folder_as_it_was_trained(wfsl, tmp_path):
    content, run, own = files.omniglot_files(test_characters=5), tmp_path / "run", tmp_path / "own"
    files.omniglot_zips(tmp_path, content)
    quick = "--episodes", 1, "--ways", 2, "--device", "cpu"
    assert wfsl("train", "--dataset", "omniglot", "--data", tmp_path, "--out", run, *quick)[0] == 0
    first = min(name for name in content if "Gurmukhi/character42" in name)
    put(own / "ink" / "1.png", encoded(read(content[first])))
    put(own / "noise" / "1.png", encoded(PICTURE))
    open_dataset("folder", own, size=28).split("all")  # Its colour cache must not be taken.

    assert wfsl("embed", run, "--data", tmp_path, "--out", tmp_path / "test.npz")[0] == 0
    folder = "--data", own, "--dataset", "folder", "--split", "all"
    assert wfsl("embed", run, *folder, "--out", tmp_path / "own.npz")[0] == 0
    with np.load(tmp_path / "own.npz") as found, np.load(tmp_path / "test.npz") as omniglot:
        assert found["labels"].tolist() == ["ink", "noise"]
        np.testing.assert_allclose(found["embeddings"][0], omniglot["embeddings"][0], atol=1e-5)


def test_runs_and_classifiers_remember_the_white_level(wfsl, tmp_path):
    warnings.simplefilter("always", GuessWarning)  # The command prints it.
    data, run, model = tmp_path / "data", tmp_path / "run", tmp_path / "model"
    for i, values in enumerate(np.random.default_rng(0).integers(0, 1024, (18, 8, 8), np.uint16)):
        put(data / f"c{i // 3}" / f"{i}.png", encoded(values))
    quick = "--dataset", "folder", "--data", data, "--size", 16, "--episodes", 1, "--ways", 2
    plain = tmp_path / "plain"
    assert "--white-level 1023 for 10 bits" in wfsl("train", *quick, "--out", plain)[2]
    dark = wfsl("fit", data, "--encoder", plain, "--out", tmp_path / "dark")
    assert "--white-level 1023 for 10 bits" in dark[2]
    for command in [
        ("train", *quick, "--white-level", 1023, "--out", run),
        ("embed", run, "--data", data, "--out", tmp_path / "test.npz"),
        ("fit", data, "--encoder", run, "--out", tmp_path / "of the run"),
        ("fit", data, "--encoder", plain, "--white-level", 1023, "--out", model),
        ("predict", model, data),
    ]:
        status, output, errors = wfsl(*command)
        assert (status, "--white-level" in errors) == (0, False)
    assert wfsl("predict", model, data, "--white-level", 65_535)[1] != output
    assert "does not apply" in wfsl("report", tmp_path / "test.npz", "--white-level", 9)[2]
