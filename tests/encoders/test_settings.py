"""What an encoder remembers, and what earlier classifiers and caches get from it."""

import contextlib
import hashlib
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import wfsl_ext
from stand_in_encoder import count_words, earlier_record, model_folder
from wfsl_ext import Encoder, InputError
from wfsl_ext.data.images.pictures import in_colour
from wfsl_ext.encoders import finding
from wfsl_ext.encoders.cache import Cache
from wfsl_ext.encoders.found_model import Embedded

STALE = Embedded(np.full(64, 9, np.float32))


@pytest.fixture
def folder(word_counts, tmp_path):
    return model_folder(tmp_path / "model")


@pytest.fixture
def eye(folder, monkeypatch):
    """A model whose embedding is the red of a picture of 8 x 8."""

    def embed(pictures):
        return [Embedded(np.float32(in_colour(one))[..., 0].ravel()) for one in pictures]

    (folder / "preprocessor_config.json").write_text("{}")
    monkeypatch.setitem(finding._LOADERS, "pictures", lambda *_: embed)
    return folder


def cache_as_before(record, *contents):
    with contextlib.closing(Cache(record["fingerprint"])) as cache:
        cache.write({hashlib.sha256(content).digest(): STALE for content in contents})


def test_the_cache_tells_prompts_apart(folder):
    for prompt in (None, "query: ", "passage: ", None):
        encoder = Encoder(folder, prompt=prompt, cache=True)
        assert np.array_equal(encoder.embed(["a"])[0], count_words(f"{prompt or ''}a").vector)
        assert encoder.model().loaded(None).prompt == (prompt or "")


def test_a_classifier_remembers_its_prompt(folder, tmp_path):
    texts, labels = ["a b", "a c", "x y", "x z"], [0, 0, 1, 1]
    fitted = wfsl_ext.PrototypeClassifier(encoder=Encoder(folder, prompt="query: "))
    fitted.fit(texts, labels).save(path := tmp_path / "classifier")
    expected = fitted.predict_proba([count_words("query: a x b").vector])
    moved = wfsl_ext.load(path, encoder=folder)
    for copy in (wfsl_ext.load(path), moved, pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(copy.predict_proba(["a x b"]), expected)
    with pytest.raises(InputError, match="fitted with the prompt 'query: ', so leave out prompt"):
        wfsl_ext.load(path, encoder=Encoder(folder, prompt="passage: "))
    with pytest.raises(InputError, match="fitted with no prompt"):
        Encoder(folder, prompt="query: ").matching(earlier_record(folder))


def test_pictures_take_no_prompt(eye):
    with pytest.raises(InputError, match="prompt does not apply"):
        Encoder(eye, prompt="query: ").model()


@pytest.mark.parametrize("before", [[], ["data"], ["generation"], ["data", "generation"]])
def test_unused_settings_leave_an_earlier_classifier_and_its_cache_valid(before, folder):
    for name in before:
        (folder / f"{name}_config.json").write_text("{}")
    cache_as_before(record := earlier_record(folder), b"kept")
    for name in ("data", "generation", "train"):
        (folder / f"{name}_config.json").write_text("{}")
    earlier = Encoder(folder, cache=True).matching(record)
    assert earlier.record() == record
    for encoder in (earlier, Encoder(folder, cache=True)):
        assert np.array_equal(encoder.embed(["kept"])[0], STALE.vector)
    (folder / "tokenizer_config.json").write_text("{}")
    with pytest.raises(InputError, match="has changed since"):
        Encoder(folder).matching(record).model()


@pytest.mark.parametrize("text", ["my cat.JPG", "https://youtu.be/a", "data:image/png;base64,AA"])
def test_an_earlier_embedding_of_what_a_text_names_is_not_served(text, folder):
    cache_as_before(earlier_record(folder), text.encode())
    assert np.array_equal(Encoder(folder, cache=True).embed([text])[0], count_words(text).vector)


def test_a_white_drawing_is_blank_only_to_an_earlier_classifier(eye, tmp_path):
    ink, paths = 255 * np.eye(8, dtype=np.uint8), [tmp_path / "white.png", tmp_path / "black.png"]
    for path, colour in zip(paths, (ink, 0 * ink), strict=True):
        Image.fromarray(np.dstack([colour, ink])).save(path)
    cache_as_before(record := earlier_record(eye, "pictures"), *(p.read_bytes() for p in paths))
    for encoder in (new := Encoder(eye, cache=True), new.matching(new.record())):
        assert np.array_equal(encoder.embed(paths), [ink.ravel(), STALE.vector])
    with pytest.warns(UserWarning, match=r"fit it again to see '[^,]*white\.png'$"):
        assert (Encoder(eye).matching(record).embed(paths) == [[255] * 64, 255 - ink.ravel()]).all()


def test_a_shape_is_refused_before_the_model_is_loaded(eye, tmp_path, monkeypatch):
    monkeypatch.setitem(finding._LOADERS, "pictures", lambda *_: pytest.fail("it was loaded"))
    Image.new("L", (8, 8)).save(good := tmp_path / "good.png")
    (thread := Image.new("L", (1, 30_000))).save(tmp_path / "thread.png")
    for inputs in ([good] * 100 + [tmp_path / "thread.png"], [thread]):
        with pytest.raises(InputError, match="1 x 30,000 pixels, and the limits"):
            Encoder(eye).embed(inputs)


def test_a_model_runs_in_float32_whatever_the_caller_has_set(folder, monkeypatch):
    backends, seen = torch.backends, []

    def allows_tf32():
        if hasattr(backends.cudnn, "conv"):
            return [p.fp32_precision == "tf32" for p in (backends.cudnn.conv, backends.cuda.matmul)]
        return [part.allow_tf32 for part in (backends.cudnn, backends.cuda.matmul)]

    def embed(texts):
        seen.extend([allows_tf32(), (torch.eye(2) @ torch.eye(2)).dtype])
        return [STALE]

    monkeypatch.setitem(finding._LOADERS, "texts", lambda *_: embed)
    backends.cuda.matmul.allow_tf32 = True
    try:
        with torch.autocast("cpu"):
            Encoder(folder).embed(["a"])
        assert seen == [[False, False], torch.float32]
        assert (backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32) == (True, True)
    finally:
        backends.cuda.matmul.allow_tf32 = False
