"""Each kind of text model reads a text as its library would, and only as far as it must."""

import string
import warnings

import numpy as np
import pytest
from PIL import Image

from wfsl_ext import Encoder, InputError

pytestmark = pytest.mark.slow
library = pytest.importorskip("sentence_transformers", reason="needs the extra 'sentences'")

import transformers  # noqa: E402
from sentence_transformers.sentence_transformer import modules  # noqa: E402

TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "##a", "e"]
TEXTS = ["a b a", "b"]


def tokenizer(**options):
    return transformers.BertTokenizer({word: i for i, word in enumerate(WORDS)}, **options)


def bert(folder, kind=transformers.BertModel, **options):
    tokenizer(**options).save_pretrained(folder)
    kind(transformers.BertConfig(vocab_size=len(WORDS), **TINY)).save_pretrained(folder)
    return str(folder)


def saved(folder, *parts, **options):
    model = library.SentenceTransformer(modules=list(parts), device="cpu", **options)
    model.save(str(folder), create_model_card=False)
    return model


def assert_as_the_library(folder, texts, prompt=None):
    model = library.SentenceTransformer(str(folder), device="cpu", local_files_only=True)
    found = Encoder(folder, prompt=prompt).embed(texts)
    assert np.allclose(found, model.encode(texts, prompt=prompt), atol=1e-5)


def test_a_masked_language_model(tmp_path):
    assert_as_the_library(bert(tmp_path, transformers.BertForMaskedLM), TEXTS)


def test_a_model_with_no_limit_on_length(tmp_path):
    tokenizer().save_pretrained(tmp_path)
    config = transformers.XLNetConfig(
        vocab_size=len(WORDS), d_model=8, n_layer=1, n_head=2, d_inner=8
    )
    transformers.XLNetModel(config).save_pretrained(tmp_path)
    assert_as_the_library(tmp_path, [*TEXTS, "é " * 600])


def test_a_router_takes_its_default_route_and_that_length(tmp_path):
    routes = [
        [modules.Transformer(bert(tmp_path / str(n)), max_seq_length=n), modules.Pooling(8)]
        for n in (9, 6)
    ]
    saved(tmp_path / "model", modules.Router.for_query_document(*routes))
    with pytest.warns(UserWarning, match="first 6 tokens .* 1 of 3 texts"):
        assert_as_the_library(tmp_path / "model", [*TEXTS, "a b a b a"])


@pytest.mark.parametrize("prompt", [None, "", "b b "])
def test_a_prompt_replaces_that_of_the_model(prompt, tmp_path):
    parts = modules.Transformer(bert(tmp_path / "bert")), modules.Pooling(8, include_prompt=False)
    saved(tmp_path / "model", *parts, prompts={"own": "a "}, default_prompt_name="own")
    assert_as_the_library(tmp_path / "model", TEXTS, prompt)
    loaded = Encoder(tmp_path / "model", prompt=prompt).model().loaded("cpu")
    assert isinstance(loaded.network, library.SentenceTransformer)
    assert loaded.prompt == ("a " if prompt is None else prompt)


def test_the_path_of_a_picture_stays_a_text(tmp_path, monkeypatch):
    letters = [letter + end for letter in string.ascii_lowercase + "." for end in ("", "</w>")]
    words = {word: i for i, word in enumerate(["<|startoftext|>", *letters, "<|endoftext|>"])}
    text = TINY | {"vocab_size": len(words), "bos_token_id": 0, "eos_token_id": len(words) - 1}
    eyes = TINY | {"image_size": 224, "patch_size": 112}
    clip = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=eyes))
    reader = transformers.CLIPTokenizer(words, [], model_max_length=77)
    for part in (clip, reader, transformers.CLIPImageProcessorPil()):
        part.save_pretrained(tmp_path / "clip")
    saved(tmp_path / "model", modules.CLIPModel(str(tmp_path / "clip")))
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 8)).save("cat.png")
    for texts in (["cat.png"], ["a cat", "cat.png", "data:image/png;base64,AA"]):
        expected = clip.get_text_features(**reader(texts, padding=True, return_tensors="pt"))
        found = Encoder("model").embed(texts)
        assert np.allclose(found, expected.pooler_output.detach(), atol=1e-5)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_long_text_is_cut_before_it_is_tokenized(side, tmp_path, monkeypatch):
    folder = bert(tmp_path, model_max_length=40, truncation_side=side)
    words = " ".join(np.random.default_rng(0).choice(["a", "b", "baa"], 20_000))
    # In the last, a cut leaves of an unknown word a known one, which gives tokens enough.
    texts = [words, f"a{' ' * 20_000}{words}{' ' * 20_000}b", f"b{' ' * 15_900}{'a' * 200} {words}"]
    with pytest.warns(UserWarning, match="first 40 tokens .* 3 of 3 texts"):
        assert_as_the_library(folder, texts)

    lengths, kind = [], transformers.BertTokenizer

    def measured(self, text, tokenize=kind.__call__, **options):
        lengths.extend(map(len, [text] if isinstance(text, str) else text))
        return tokenize(self, text, **options)

    monkeypatch.setattr(kind, "__call__", measured)
    with pytest.warns(UserWarning, match="first 40 tokens .* 2 of 2 texts"):
        long, short = Encoder(folder).embed([f"{words} " * 100, words])
    assert np.allclose(long, short, atol=1e-6)
    assert max(lengths) < 20_000
    with pytest.raises(InputError, match="over 1,000,000 characters, which is the limit"):
        Encoder(folder).embed(["a" * 2_000_000])


def test_a_table_of_word_vectors_reads_all(tmp_path):
    saved(tmp_path, modules.StaticEmbedding(tokenizer(), embedding_dim=4))
    assert_as_the_library(tmp_path, [*TEXTS, "a " * 10_000 + "b " * 10_000])


def test_unknown_characters_are_named_from_the_cache_too(tmp_path):
    encoder, known = Encoder(bert(tmp_path / "model"), cache=True), ["a b", "é b é", "a b a ☃"]
    for _ in range(2):
        with pytest.warns(UserWarning, match="not know the characters of 2 of 5 texts, .* row 3"):
            encoder.embed([*known, "ขอสำเนาใบแจ้งหนี้", "a ขอคืนเงิน"])
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        encoder.embed(known)
