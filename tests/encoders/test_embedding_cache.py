"""Nothing is embedded twice, and nothing stale or damaged is ever used."""

import dataclasses

import numpy as np
import pytest

from stand_in_encoder import count_words, model_folder
from wfsl_ext.encoders import embed_all, open_encoder
from wfsl_ext.progress import Progress

TEXTS = [f"text number {i} " + "again " * (i % 7) for i in range(500)]
EXPECTED = np.stack([count_words(text).vector for text in TEXTS])


@pytest.fixture
def embed(word_counts, tmp_path):
    def run(texts=TEXTS, weights="1", **changes):
        encoder = open_encoder(str(model_folder(tmp_path / "model", weights)), "texts", Progress())
        word_counts.clear()
        return embed_all(dataclasses.replace(encoder, **changes), texts, "texts.csv", Progress())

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
    assert word_counts == TEXTS


def test_an_interrupted_call_resumes(embed, word_counts):
    def interrupted(texts):
        if TEXTS[-1] in texts:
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
    ],
    ids=["replaced", "cut", "zeroed pages", "changed values"],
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


def test_cut_texts_are_named_from_the_cache_too(embed):
    for _ in range(2):
        with pytest.warns(UserWarning, match="first 30 tokens .* 1 of 2 texts, first at row 1"):
            embed(["short", "long " * 31])
