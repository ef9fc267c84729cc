"""Pictures are decoded once, and the cache never outlives or misstates its source."""

import errno
import os

import numpy as np
import pytest

import image_files as files
from wfsl_ext import InputError
from wfsl_ext.data.images import cache, open_dataset


@pytest.fixture
def load(tmp_path):
    files.split_folders(tmp_path / "data", files.pictures_of(3))
    return lambda size=16: open_dataset(
        "folder", tmp_path / "data", size=size, cache=tmp_path / "cache"
    ).split("test")


def test_the_second_opening_decodes_nothing(load, monkeypatch):
    first = load()
    monkeypatch.setattr(cache, "decode", None)
    again = load().stored
    assert (type(again.pixels), again.pixels.dtype) == (np.memmap, np.uint8)
    assert np.array_equal(again.pixels, first.stored.pixels)


def test_changed_files_and_sizes_are_decoded_again(load, tmp_path):
    first, folder = load(), tmp_path / "data" / "test"
    assert load(8).stored.pixels.shape == (6, 8, 8, 3)
    files.put(folder / "baby" / "00.png", files.encoded(np.zeros((4, 4, 3), np.uint8)))
    assert load().stored.pixels[0].max() == 0
    assert load().stored.digest != first.stored.digest
    (folder / "fox").rename(folder / "vixen")
    assert load().classes == ("baby", "vixen")


@pytest.mark.parametrize("suffix", ["npy", "json"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_cache_is_made_again(load, tmp_path, suffix, kept):
    expected = np.array(load().stored.pixels)
    (path,) = (tmp_path / "cache").glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert np.array_equal(load().stored.pixels, expected)


def test_a_failed_decoding_leaves_no_cache(load, tmp_path):
    files.put(tmp_path / "data" / "test" / "fox" / "02.png", b"cut")
    with pytest.raises(InputError, match=r"02\.png"):
        load()
    assert {path.suffix for path in (tmp_path / "cache").iterdir()} <= {".lock"}


def refusing(code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return refuse


def test_a_full_disk_leaves_the_earlier_cache_whole(load, tmp_path, monkeypatch):
    load()
    before = {path: path.read_bytes() for path in (tmp_path / "cache").iterdir()}
    (tmp_path / "data" / "test" / "fox" / "02.png").unlink()
    monkeypatch.setattr(os, "fsync", refusing(errno.ENOSPC))
    with pytest.raises(InputError, match="No space"):
        load()
    assert {path: path.read_bytes() for path in (tmp_path / "cache").iterdir()} == before


def test_a_cache_that_cannot_be_written_is_read(load, monkeypatch):
    first = load()
    monkeypatch.setattr(cache, "FileLock", refusing(errno.EROFS))
    assert load().stored.digest == first.stored.digest


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_the_cache_is_private_even_if_it_was_open(load, tmp_path):
    load()
    paths = list((tmp_path / "cache").iterdir())
    assert not any(path.stat().st_mode & 0o077 for path in [tmp_path / "cache", *paths])
    (other := tmp_path / "cache" / "notes.json").touch()
    for path in [other, *paths]:
        path.chmod(0o644)
    load(8)
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o600}
    assert other.stat().st_mode & 0o777 == 0o644


def test_a_changed_table_is_read_again(tmp_path):
    files.ravi(tmp_path, files.pictures_of(2))
    open_dataset("miniimagenet", tmp_path).split("test")
    table = tmp_path / "test.csv"
    table.write_text(table.read_text().replace("1.jpg,baby", "1.jpg,fox"))
    assert open_dataset("miniimagenet", tmp_path).split("test").targets.tolist() == [0, 1, 1, 1]


def test_a_killed_decoding_is_cleared_away(load, tmp_path):
    load()
    (path,) = (tmp_path / "cache").glob("*.npy")
    draft = path.rename(path.with_name(f".{path.name}.0a0a0a0a.part"))
    load()
    assert not draft.exists()
