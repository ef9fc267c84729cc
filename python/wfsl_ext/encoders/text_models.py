"""sentence-transformers models."""

from collections.abc import Sequence
from typing import Any

from wfsl_ext.encoders.found_model import Embedded, Model
from wfsl_ext.encoders.libraries import library_call, loading, require_library
from wfsl_ext.encoders.missing_weights import missing_weights_as_nan, refuse_missing_weights
from wfsl_ext.encoders.model_files import ModelFiles
from wfsl_ext.errors import InputError
from wfsl_ext.protonet.ranks import choose_device


def _cuts(model: Any, texts: Sequence[str]) -> list[int]:
    """For each text, the model's length if the text is longer, and otherwise 0."""
    from transformers import PreTrainedTokenizerBase

    tokenizer, longest = getattr(model, "tokenizer", None), model.max_seq_length
    if not (isinstance(tokenizer, PreTrainedTokenizerBase) and isinstance(longest, int)):
        return [0] * len(texts)  # A table of word vectors reads any length.
    prompt = model.prompts.get(model.default_prompt_name) or ""
    tokens = tokenizer([prompt + text for text in texts], truncation=True, max_length=longest + 1)
    return [longest if len(ids) > longest else 0 for ids in tokens["input_ids"]]


def _require_vocabulary(name: str, model: Any, files: ModelFiles) -> None:
    """Without one, transformers makes a tokenizer to which every word is unknown."""
    wanted = getattr(getattr(model, "tokenizer", None), "vocab_files_names", None)
    if wanted and {"tokenizer.json", *wanted.values()}.isdisjoint(p.name for p in files.paths):
        raise InputError(f"{name}: lacks its vocabulary, such as tokenizer.json")


def load_text_model(name: str, files: ModelFiles, device: str | None) -> Model:
    require_library("texts")
    chosen = str(choose_device(device))
    with loading(name), files.alone() as folder, missing_weights_as_nan():
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(
            folder, device=chosen, trust_remote_code=False, local_files_only=True
        ).float()
        _require_vocabulary(name, model, files)

    def embed(texts: Sequence[str]) -> list[Embedded]:
        with library_call(f"{name}: cannot embed these texts"):
            vectors = model.encode(list(texts), show_progress_bar=False, convert_to_tensor=True)
            refuse_missing_weights(name, vectors)
            return list(map(Embedded, vectors.cpu().numpy(), _cuts(model, texts)))

    return embed
