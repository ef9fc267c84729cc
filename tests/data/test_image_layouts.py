"""Every layout gives the same pictures, and a bad file is refused by name."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import image_files as files
from image_files import encoded, put
from wfsl_ext import GuessWarning, InputError
from wfsl_ext.data.images import open_dataset
from wfsl_ext.data.images.class_splits import CIFAR_FS
from wfsl_ext.data.images.pictures import Encoded, decode
from wfsl_ext.data.limits import Limits
from wfsl_ext.progress import Progress

pytestmark = pytest.mark.slow

SPLITS = ("train", "val", "test")
RED = np.full((32, 32, 3), (255, 0, 0), np.uint8)


@pytest.mark.parametrize(("name", "write"), files.COLOUR_LAYOUTS)
def test_each_layout_gives_back_its_pictures(name, write, tmp_path):
    data = files.pictures_of(count=4, size=32)
    data["test"]["baby"][0] = RED
    write(tmp_path / "data", data)
    found = open_dataset(name, tmp_path / "data", size=32)
    for split in SPLITS:
        pictures, labels = files.flat(data[split])
        loaded = found.split(split)
        rows = np.concatenate(loaded.members)
        assert loaded.targets[rows].tolist() == labels
        error = loaded.batch(rows).permute(0, 2, 3, 1).numpy() * 255 - pictures
        assert np.abs(error).max() < (5 if write in (files.ravi, files.easyfsl) else 1e-3)

    resized = open_dataset(name, tmp_path / "data", size=20).split("test")
    red = resized.batch(resized.members[0][:1])
    assert red.shape == (1, 3, 20, 20)
    assert red.mean((0, 2, 3)).tolist() == pytest.approx([1, 0, 0], abs=0.01)


@pytest.mark.parametrize(
    ("image", "format", "expected"),
    [
        (Image.new("L", (9, 5), 77), "PNG", (77, 77, 77)),
        (Image.new("RGBA", (9, 5), (255, 0, 0, 255)), "PNG", (255, 0, 0)),
        (Image.new("RGBA", (9, 5), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (9, 5), (0, 0)), "PNG", (255, 255, 255)),
        (Image.new("CMYK", (9, 5), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.fromarray(RED).convert("P"), "GIF", (255, 0, 0)),
        (Image.fromarray(np.full((5, 9), 0x4000, np.uint16)), "PNG", (64, 64, 64)),
    ],
)
def test_any_colour_mode(image, format, expected):
    pixels = decode(Encoded("picture", encoded(image, format)), 4, grey=False)
    assert pixels.shape == (4, 4, 3)
    assert np.abs(pixels.astype(int) - expected).max() <= 2


def test_a_photograph_is_turned_upright():
    picture, exif = np.zeros((16, 16, 3), np.uint8), Image.Exif()
    picture[:8], exif[0x0112] = 255, 3
    pixels = decode(Encoded("photo", encoded(picture, "JPEG", exif=exif)), 16, grey=False)
    assert (pixels[0].max() < 10, pixels[-1].min() > 245) == (True, True)


def test_one_bit_pictures_are_filtered():
    stripes = np.tile(np.arange(105) % 2 == 0, (105, 1))
    pixels = decode(Encoded("stripes", encoded(stripes)), 28, grey=True)
    assert np.abs(pixels[:, 2:-2].astype(int) - 128).max() < 10


def test_omniglot_is_the_same_zipped_unpacked_or_merged(tmp_path):
    content = files.omniglot_files()
    files.omniglot_zips(tmp_path / "zipped", content)
    for name, picture in content.items():
        put(tmp_path / "unpacked" / name, picture)
        put(tmp_path / "nested" / name.partition("/")[0] / name, picture)
        put(tmp_path / "merged" / "Omniglot" / name.partition("/")[2], picture)
    found = [open_dataset("omniglot", root) for root in sorted(tmp_path.iterdir())]
    assert len({tuple(data.split(s).stored.digest for s in SPLITS) for data in found}) == 1
    assert [found[0].split(split).stored.classes for split in SPLITS] == [
        ("Greek/character01", "Greek/character02", "Gurmukhi/character41"),
        ("Hebrew/character01", "Hebrew/character02"),
        ("Gurmukhi/character42", "Gurmukhi/character43"),
    ]

    test = found[0].split("test")
    upright = test.batch(np.flatnonzero(test.labels == "Gurmukhi/character43/rot000"))
    turned = test.batch(np.flatnonzero(test.labels == "Gurmukhi/character43/rot090"))
    assert torch.equal(turned, upright.rot90(1, (2, 3)))
    assert upright.mean() == pytest.approx(0.2, abs=0.02)  # Ink is 1.


def test_the_real_omniglot_has_the_vinyals_splits(public_data):
    data = open_dataset("omniglot", public_data())
    for name, characters in zip(SPLITS, (1028, 172, 423), strict=True):
        split = data.split(name)
        listed = (public_data() / "splits" / "omniglot" / f"{name}.txt").read_text().split()
        assert sorted(split.classes) == sorted(listed)
        assert (len(split.classes), len(split)) == (4 * characters, 80 * characters)
        assert split.is_standard


def test_the_cifar_splits_are_the_published_ones(public_data):
    for name in SPLITS:
        listed = (public_data() / "splits" / "cifar-fs" / f"{name}.txt").read_text().split()
        assert {label for label, split in CIFAR_FS.items() if split == name} == set(listed)


def test_a_plain_folder_is_divided_by_class(tmp_path):
    files.class_folders(tmp_path, files.pictures_of(1, 4, {"": [f"c{i}" for i in range(25)]}))
    put(tmp_path / "c0" / "notes.txt", b"not a picture")
    put(tmp_path / "c0" / "._00.png", b"a resource fork")
    put(tmp_path / "c0" / "no suffix", encoded(RED))
    data = open_dataset("folder", tmp_path, size=4)
    classes = [set(data.split(split).classes) for split in SPLITS]
    assert list(map(len, classes)) == [16, 4, 5]
    assert set.union(*classes) == set(data.split("all").classes)
    assert len(data.split("all")) == 26


@pytest.mark.parametrize("write", [files.split_folders, files.ravi, files.mini_ren])
def test_a_class_in_two_splits_is_refused(write, tmp_path):
    data = files.pictures_of(2)
    data["test"]["bear"] = data["train"]["bear"]
    write(tmp_path, data)
    with pytest.raises(InputError, match="class 'bear' is in both train and test"):
        list(map(open_dataset("miniimagenet", tmp_path).split, SPLITS))


def test_an_unusual_size_is_pointed_out(tmp_path, capsys):
    files.mini_ren(tmp_path, files.pictures_of(2))
    split = open_dataset("mini-imagenet", tmp_path, progress=Progress(shown=True)).split("val")
    assert not split.is_standard
    assert "4 pictures in 2 classes here, and 9,600 in 16" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("omniglot", "github.com/brendenlake/omniglot.*download=True"),
        ("miniimagenet", "zenodo.org.*download=True"),
        ("tieredimagenet", "zenodo.org.*download=True"),
        ("cifar-fs", "cifar-100-python.tar.gz.*download=True"),
        ("folder", "<class>/<image>"),
        ("imagenet", "choose from omniglot"),
    ],
)
def test_a_missing_data_set_says_where_to_get_it(name, hint, tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match=hint):
            open_dataset(name, folder)


@pytest.mark.parametrize("damage", [lambda b: b"<!DOCTYPE html><p>Quota", lambda b: b[:-900]])
@pytest.mark.parametrize(
    ("name", "write", "file"),
    [
        ("miniimagenet", files.mini_ren, "mini-imagenet-cache-test.pkl"),
        ("miniimagenet", files.gidaris, "miniImageNet_category_split_test.pickle"),
        ("tieredimagenet", files.tiered_ren, "test_images_png.pkl"),
        ("tieredimagenet", files.tiered_npz, "test_images.npz"),
        ("cifar-fs", files.cifar_tar, "cifar-100-python.tar.gz"),
        ("omniglot", lambda r, _: files.omniglot_zips(r, files.omniglot_files()), "*ground.zip"),
    ],
)
def test_a_failed_download_is_recognised(name, write, file, damage, tmp_path):
    write(tmp_path / "data", files.pictures_of(3, 32))
    (path,) = (tmp_path / "data").glob(file)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"{path.name}: .*download (probably )?failed"):
        open_dataset(name, tmp_path / "data").split("test")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "expected the key 'image_data'"),
        ({"image_data": RED, "class_dict": {}}, r"found uint8 of shape \[32, 32, 3\]"),
        ({"image_data": RED[None] / 255, "class_dict": {}}, "found float64"),
        ({"image_data": RED[None], "class_dict": {"n1": [1]}}, "'n1' must list rows from 0 to 0"),
        ({"image_data": RED[None], "class_dict": {}}, "holds no picture"),
        (print, "could run code"),
    ],
)
def test_a_pickle_of_something_else(content, message, tmp_path):
    put(tmp_path / "mini-imagenet-cache-test.pkl", pickle.dumps(content))
    with pytest.raises(InputError, match=f"cache-test.pkl: .*{message}"):
        open_dataset("miniimagenet", tmp_path).split("test")


@pytest.mark.parametrize("content", [b"", b"text", encoded(RED, "JPEG")[:-40]])
def test_a_bad_picture_is_named(content, tmp_path):
    put(tmp_path / "cat" / "bad.jpg", content)
    with pytest.raises(InputError, match=r"bad\.jpg: "):
        open_dataset("folder", tmp_path).split("all")


def test_files_name_nothing_outside_their_folder(tmp_path):
    content = files.omniglot_files()
    content["images_background/../../../Greek/character01/9.png"] = encoded(RED)
    files.omniglot_zips(tmp_path / "a" / "b", content)
    open_dataset("omniglot", tmp_path / "a" / "b").split("train")
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".zip"}

    put(tmp_path / "mini" / "test.csv", b"filename,label\n../../secret.jpg,n1")
    with pytest.raises(InputError, match="row 2 names a file outside"):
        open_dataset("miniimagenet", tmp_path / "mini")


@pytest.mark.parametrize(("name", "write"), files.COLOUR_LAYOUTS)
@pytest.mark.parametrize("limit", ["file", "unpacked"])
def test_limits_hold_in_each_layout(name, write, limit, tmp_path):
    write(tmp_path / "data", files.pictures_of(3, 32))
    limits = Limits(**{f"{limit}_gb": 1e-6})
    with pytest.raises(InputError, match=rf"Limits\({limit}_gb="):
        open_dataset(name, tmp_path / "data", limits=limits).split("test")


@pytest.mark.parametrize("inner", ["omniglot-py", "omniglot/python", "omniglot/data", "python"])
def test_a_data_set_is_found_where_other_tools_put_it(inner, tmp_path):
    notes = {"images_background/Hebrew/character01/notes.txt": b"no picture"}
    files.omniglot_zips(tmp_path / inner, {**files.omniglot_files(), **notes})
    assert len(open_dataset("omniglot", tmp_path).split("val")) == 24


def test_tables_do_not_hide_the_folders_beside_them(tmp_path):
    data = files.pictures_of(2)
    files.split_folders(tmp_path, {"base": data["train"], "novel": data["test"]})
    put(tmp_path / "test.csv", b"filename,label\na.jpg,n1")
    assert open_dataset("miniimagenet", tmp_path).split("test").classes == ("baby", "fox")
    with pytest.raises(InputError, match="found no miniImageNet"):
        open_dataset("miniimagenet", tmp_path, shared=True)


def test_a_class_keeps_the_pictures_of_its_subfolders(tmp_path):
    for name in ("bus/a.png", "train/a.png", "train/more/a.png"):
        put(tmp_path / name, encoded(RED))
    (tmp_path / "bus" / "up").symlink_to(tmp_path)
    with pytest.warns(GuessWarning, match="top folders are the classes, and include 'train/more'"):
        labels = open_dataset("folder", tmp_path).split("all").labels
    assert labels.tolist() == ["bus", "train", "train"]
