"""Nothing is embedded twice, and nothing stale or damaged is ever used."""

import contextlib
import dataclasses
import hashlib
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stand_in_encoder import count_words, model_folder
from wfsl_ext import Encoder
from wfsl_ext.encoders import cache

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits and modes")

TEXTS = [f"text number {i}" + " again" * (i % 7) for i in range(500)]
EXPECTED = np.stack([count_words(text).vector for text in TEXTS])


@pytest.fixture
def embed(word_counts, tmp_path):
    def run(texts=TEXTS, weights="1", **changes):
        encoder = Encoder(model_folder(tmp_path / "model", weights), cache=True)
        word_counts.clear()
        changed = dataclasses.replace(
            encoder, _found=dataclasses.replace(encoder.model(), **changes)
        )
        return changed.embed(texts, source="texts.csv")

    return run


def test_a_second_call_does_not_even_load_the_model(embed):
    assert np.array_equal(embed(), EXPECTED)
    assert np.array_equal(embed(TEXTS[::-1], load=None), EXPECTED[::-1])


def test_only_new_texts_are_embedded_and_each_once(embed, word_counts):
    embed()
    embed(["new", *TEXTS, "new", "newer", "newer"])
    assert word_counts == ["new", "newer"]


def test_a_changed_model_embeds_again(embed, word_counts):
    embed()
    embed(weights="2")
    assert sorted(word_counts) == sorted(TEXTS)


def test_texts_of_like_length_share_a_batch(embed, word_counts):
    embed()
    assert max(map(len, word_counts[:100])) <= min(map(len, word_counts[-100:]))


def test_an_interrupted_call_resumes(embed, word_counts):
    def interrupted(texts):
        if sorted(TEXTS, key=len)[-1] in texts:
            raise KeyboardInterrupt
        return list(map(count_words, texts))

    with pytest.raises(KeyboardInterrupt):
        embed(load=lambda device: interrupted)
    assert np.array_equal(embed(), EXPECTED)
    assert 0 < len(word_counts) < len(TEXTS) / 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"not a database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content[:8192] + bytes(8192) + content[16384:],
        lambda content: content.replace(np.float32(1).tobytes(), np.float32(9).tobytes()),
        lambda content: content.replace(b"vector BLOB", b"victor BLOB"),
    ],
    ids=["replaced", "cut", "zeroed pages", "changed values", "changed table"],
)
def test_a_damaged_cache_is_mended(damage, embed, word_counts, tmp_path):
    embed()
    (file,) = (tmp_path / "cache" / "embeddings").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert np.array_equal(embed(), EXPECTED)
    assert word_counts
    embed()
    assert np.array_equal(embed(load=None), EXPECTED)


def test_a_cache_that_cannot_be_written_costs_only_a_warning(embed, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.warns(RuntimeWarning, match="set WFSL_CACHE"):
        assert np.array_equal(embed(), EXPECTED)


@contextlib.contextmanager
def files_limited_to(size):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def connecting(change):
    connect = sqlite3.connect
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite3, "connect", lambda *a, **k: change(connect(*a, **k)))
        yield


def with_pragma(pragma):
    return connecting(lambda database: database.execute(f"PRAGMA {pragma}").connection)


@contextlib.contextmanager
def locked(file):
    with contextlib.closing(sqlite3.connect(file)) as other, with_pragma("busy_timeout = 0"):
        other.execute("BEGIN IMMEDIATE")
        yield


@posix
@pytest.mark.parametrize(
    "fault",
    [
        lambda file: files_limited_to(file.stat().st_size),
        lambda file: files_limited_to(file.stat().st_size // 2),
        lambda file: with_pragma("max_page_count = 1"),
        lambda file: with_pragma("query_only = ON"),
        locked,
    ],
    ids=["at the size limit", "past the size limit", "full", "read-only", "locked"],
)
def test_a_failed_write_loses_nothing_and_the_rest_is_read(fault, embed, word_counts, tmp_path):
    embed()
    (file,) = (tmp_path / "cache" / "embeddings").iterdir()
    before, new = file.read_bytes(), [f"new {i}" for i in range(400)]
    with pytest.warns(RuntimeWarning, match="cannot be kept") as caught, fault(file):
        found = embed(new + TEXTS)
    assert np.array_equal(found[len(new) :], EXPECTED)
    assert (word_counts, len(caught)) == (new, 1)
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], before)


@posix
def test_a_stop_during_a_write_leaves_no_journal(embed, tmp_path):
    embed()
    (file,) = (tmp_path / "cache" / "embeddings").iterdir()
    script = """
import signal, sys, numpy
from wfsl_ext.encoders import cache
opened = cache.Cache(sys.argv[1])
opened._connection().set_trace_callback(lambda sql: sql == "COMMIT" and signal.raise_signal(15))
opened.write({b"new": cache.Embedded(numpy.ones(3), 0)})
"""
    command = [sys.executable, "-c", script, file.name.removesuffix("-v1.sqlite")]
    assert subprocess.run(command, check=False).returncode == -signal.SIGTERM
    assert list(file.parent.iterdir()) == [file]
    assert np.array_equal(embed(load=None), EXPECTED)


@posix
def test_a_new_cache_is_private(embed, tmp_path):
    embed()
    paths = [tmp_path / "cache", *(tmp_path / "cache").rglob("*")]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o700, 0o600]


@posix
@pytest.mark.usefixtures("word_counts")
def test_a_released_cache_opens_and_becomes_private(tmp_path):
    file = tmp_path / "cache" / "embeddings" / "sample-v1.sqlite"
    file.parent.mkdir(0o755, parents=True)
    shutil.copyfile(Path(__file__).parents[1] / "stored" / "embeddings-v1.sqlite", file)
    file.chmod(0o644)
    texts = {hashlib.sha256(t.encode()).digest(): t for t in ("where is my parcel", "long " * 31)}
    with contextlib.closing(cache.Cache("sample")) as opened:
        found = opened.read(texts)
    for digest, text in texts.items():
        np.testing.assert_equal(tuple(found[digest]), tuple(count_words(text)))
    assert [path.stat().st_mode & 0o777 for path in (file.parent, file)] == [0o700, 0o600]


def test_cut_texts_are_named_from_the_cache_too(embed):
    for _ in range(2):
        with pytest.warns(UserWarning, match="first 30 tokens .* 1 of 2 texts, first at row 1"):
            embed(["short", "long " * 31])
