"""Each kind of model gives the embedding that its own library would."""

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import image_files
from stand_in_encoder import earlier_record
from wfsl_ext import Encoder, InputError, protonet

pytestmark = pytest.mark.slow

TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
TINY_EYES = TINY | {"image_size": 16, "patch_size": 8}


def embedded(name, items):
    return Encoder(name).embed(items)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers", reason="needs the extra 'pictures'")


@pytest.fixture
def pictures(tmp_path):
    random, paths = np.random.default_rng(0), []
    for mode, size in [("RGB", (40, 24)), ("L", (3, 20)), ("P", (1, 1))]:
        paths.append(tmp_path / f"{mode}.png")
        pixels = random.integers(256, size=(*size, 3), dtype=np.uint8)
        Image.fromarray(pixels).convert(mode).save(paths[-1])
    return paths


def saved(transformers, model, folder, pictures):
    """Saves the model with a processor, and gives the pictures as it takes them."""
    processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})
    model.eval().requires_grad_(False).save_pretrained(folder)
    processor.save_pretrained(folder)
    return processor([Image.open(p).convert("RGB") for p in pictures], return_tensors="pt")


def vit_classifier(t):
    model = t.ViTForImageClassification(t.ViTConfig(**TINY_EYES))  # It has no pooler's weights.
    return model, lambda inputs: model.vit(**inputs).last_hidden_state[:, 0]


def vit_with_a_random_pooler(t):
    model = t.ViTModel(t.ViTConfig(**TINY_EYES))  # As `AutoModel` makes of a classifier.
    return model, lambda inputs: model(**inputs).last_hidden_state[:, 0]


def deit_with_a_random_pooler(t):
    model = t.DeiTModel(t.DeiTConfig(**TINY_EYES))
    return model, lambda inputs: model(**inputs).last_hidden_state[:, 0]


def vit_with_a_trained_pooler(t):
    model = t.ViTModel(t.ViTConfig(**TINY_EYES))
    torch.nn.init.normal_(model.pooler.dense.bias)
    return model, lambda inputs: model(**inputs).pooler_output


def resnet(t):
    model = t.ResNetModel(t.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1]))
    return model, lambda inputs: model(**inputs).last_hidden_state.mean((2, 3))


def clip(t):
    text = TINY | {"vocab_size": 4, "bos_token_id": 0, "eos_token_id": 2}
    model = t.CLIPModel(t.CLIPConfig(text_config=text, vision_config=TINY_EYES, projection_dim=5))
    return model, lambda inputs: model.visual_projection(model.vision_model(**inputs).pooler_output)


POOLERS = vit_with_a_random_pooler, deit_with_a_random_pooler, vit_with_a_trained_pooler


@pytest.mark.parametrize("build", [vit_classifier, *POOLERS, resnet, clip])
def test_the_pooled_output_of_an_image_model(build, transformers, pictures, tmp_path):
    model, expected = build(transformers)
    inputs = saved(transformers, model, tmp_path / "model", pictures)
    assert np.allclose(embedded(tmp_path / "model", pictures), expected(inputs), atol=1e-5)


def test_an_earlier_classifier_keeps_its_random_pooler_to_itself(transformers, pictures, tmp_path):
    model, _ = vit_with_a_random_pooler(transformers)
    output = model(**saved(transformers, model, folder := tmp_path / "model", pictures))
    encoder = Encoder(folder, cache=True)
    earlier = encoder.matching(record := earlier_record(folder, "pictures"))
    for _ in range(2):
        assert np.allclose(earlier.embed(pictures), output.pooler_output, atol=1e-5)
        assert np.allclose(encoder.embed(pictures), output.last_hidden_state[:, 0], atol=1e-5)
    assert earlier.record() == record


def test_missing_weights_are_never_made_up(transformers, pictures, tmp_path):
    saved(transformers, vit_classifier(transformers)[0], tmp_path, pictures)
    weights = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    kept = {key: value for key, value in weights.items() if "patch_embeddings" not in key}
    safetensors.torch.save_file(kept, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="lacks some of its weights"):
        embedded(tmp_path, pictures)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="the model cannot be loaded"):
        embedded(tmp_path, pictures)


def test_a_sentence_model_in_a_folder(transformers, tmp_path):
    library = pytest.importorskip("sentence_transformers", reason="needs the extra 'sentences'")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(tmp_path)
    transformers.BertModel(transformers.BertConfig(vocab_size=7, **TINY)).save_pretrained(tmp_path)
    model = library.SentenceTransformer(str(tmp_path), device="cpu", local_files_only=True)
    model.max_seq_length = 6
    model.save(str(tmp_path / "model"), create_model_card=False)
    texts = ["a b a b", "", "b a b a b"]  # With two special tokens, the first just fits.
    with pytest.warns(UserWarning, match="first 6 tokens .* 1 of 3 texts, first at row 2"):
        assert np.allclose(embedded(tmp_path / "model", texts), model.encode(texts), atol=1e-5)

    path = tmp_path / "model" / "model.safetensors"
    weights, texts = safetensors.torch.load(path.read_bytes()), texts[:2]
    safetensors.torch.save_file({k: v for k, v in weights.items() if "pooler" not in k}, path)
    assert np.allclose(embedded(path.parent, texts), model.encode(texts), atol=1e-5)
    safetensors.torch.save_file({k: v for k, v in weights.items() if "query" not in k}, path)
    with pytest.raises(InputError, match="lacks some of its weights"):
        embedded(path.parent, texts)
    for name in ("tokenizer.json", "vocab.txt"):
        (path.parent / name).unlink(missing_ok=True)
    with pytest.raises(InputError, match="lacks its vocabulary"):
        embedded(path.parent, texts)


def test_a_grey_run_embeds_as_it_was_trained_and_takes_colour(pictures, tmp_path):
    image_files.omniglot_zips(tmp_path, image_files.omniglot_files(test_characters=5))
    data = protonet.open_dataset("omniglot", tmp_path)
    recipe = protonet.recipe_for(data, episodes=1, ways=2)
    run, split = protonet.train(data, "conv4", tmp_path / "run", recipe), data.split("test")
    Image.fromarray(split.stored.pixels[0, ..., 0]).convert("RGB").save(pictures[0])
    found = embedded(tmp_path / "run", pictures)
    with torch.no_grad():
        assert np.allclose(found[0], run.model(split.batch(np.array([0])))[0], atol=1e-5)

    pictures[0].write_bytes(pictures[1].read_bytes())
    assert np.array_equal(embedded(tmp_path / "run", pictures), found[[1, 1, 2]])
    pictures[2].write_text("damaged")
    with pytest.raises(InputError, match=r"P\.png: is in none of the formats"):
        embedded(tmp_path / "run", pictures)


@pytest.mark.usefixtures("pretrained")
def test_dinov2_tells_a_temple_from_a_flower(wfsl, tmp_path):
    from sklearn.datasets import load_sample_image

    for name in ("china", "flower"):
        for part, shift in [("fit", 0), ("fit", 40), ("new", 90)]:
            (tmp_path / part / name).mkdir(parents=True, exist_ok=True)
            pixels = load_sample_image(f"{name}.jpg")[shift:, shift:]
            Image.fromarray(pixels).save(tmp_path / part / name / f"{shift}.jpg")
    model = tmp_path / "model"
    encoder = "--encoder", "facebook/dinov2-small"
    status, _, errors = wfsl("fit", tmp_path / "fit", *encoder, "--out", model)
    assert status == 0, errors
    rows = [
        line.split(",")[:2] for line in wfsl("predict", model, tmp_path / "new")[1].splitlines()
    ]
    assert rows == [["file", "label"], ["china/90.jpg", "china"], ["flower/90.jpg", "flower"]]
