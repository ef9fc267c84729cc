"""sentence-transformers models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wfsl_ext.encoders.found_model import Embedded
from wfsl_ext.encoders.libraries import library_call, loading, require_library
from wfsl_ext.encoders.missing_weights import missing_weights_as_nan
from wfsl_ext.encoders.model_files import ModelFiles
from wfsl_ext.errors import InputError
from wfsl_ext.protonet.ranks import choose_device

_MOST_CHARACTERS = 1_000_000  # A tokenizer takes some hundred bytes for each.
_TRIED_LENGTHS = 16_000, 128_000, _MOST_CHARACTERS
_SPARE_TOKENS = 1000  # Where a text is cut, its last word may fall into other tokens.
_SPECIAL_TOKENS = 8  # More than any tokenizer adds.


@dataclass(frozen=True)
class TextModel:
    name: str
    network: Any  # The `SentenceTransformer`.
    prompt: str  # Put before each text.
    tokenizer: Any
    longest: int | None  # The most tokens that it reads, if it does not read all.

    def __call__(self, texts: Sequence[str]) -> list[Embedded]:
        with library_call(f"{self.name}: cannot embed these texts"):
            texts = list(map(self._shortened, texts))
            vectors = self.network.encode(
                texts, prompt=self.prompt, show_progress_bar=False, convert_to_tensor=True
            )
            return list(map(Embedded, vectors.cpu().numpy(), map(self._cut_at, texts)))

    def _has_more(self, text: str, tokens: int) -> bool:
        if text.isascii() and len(text) + _SPECIAL_TOKENS <= tokens:
            return False
        found = self.tokenizer(text, truncation=True, max_length=tokens + 1)
        return len(found["input_ids"]) > tokens

    def _cut_at(self, text: str) -> int:
        longest = self.longest
        return longest if longest and self._has_more(self.prompt + text, longest) else 0

    def _shortened(self, text: str) -> str:
        """A part that holds all the tokens that are read, so it has the same embedding."""
        for length in _TRIED_LENGTHS:
            if len(text) <= length:
                return text
            if self.longest:
                part = text[-length:] if self.tokenizer.truncation_side == "left" else text[:length]
                if self._has_more(part, self.longest + _SPARE_TOKENS):
                    return part
        raise InputError(
            f"{self.name}: would read over {_MOST_CHARACTERS:,} characters, which is the limit, of "
            f"the text that starts {text[:40]!r}; shorten it"
        )


def _only_texts(network: Any) -> None:
    """The library would open a text that is the path or the address of a picture or a sound."""
    for module in network.modules():
        if hasattr(module, "modality_config"):
            kinds = module.modality_config
            module.modality_config = {k: kinds[k] for k in kinds if k in ("text", "message")}
            module.input_formatter.supported_modalities = list(module.modality_config)


def load_text_model(name: str, files: ModelFiles, device: str | None) -> TextModel:
    require_library("texts")
    chosen = str(choose_device(device))
    with loading(name), files.alone() as folder, missing_weights_as_nan():
        from sentence_transformers import SentenceTransformer

        network = SentenceTransformer(
            folder, device=chosen, trust_remote_code=False, local_files_only=True
        ).float()
        _only_texts(network)
        reader = network[0]
        while hasattr(reader, "sub_modules"):  # A router, whose routes may differ in length.
            reader = reader.sub_modules[reader._resolve_route(modality="text")][0]
    tokenizer, longest = getattr(reader, "tokenizer", None), None
    # Without its vocabulary, transformers makes a tokenizer to which every word is unknown.
    wanted = getattr(tokenizer, "vocab_files_names", None)
    if wanted and {"tokenizer.json", *wanted.values()}.isdisjoint(p.name for p in files.paths):
        raise InputError(f"{name}: lacks its vocabulary, such as tokenizer.json")
    if hasattr(reader, "auto_model"):  # A table of word vectors reads any length.
        settings = getattr(reader, "processing_kwargs", {}).get("text", {})
        longest = settings.get("max_length", reader.max_seq_length)
        longest = longest if longest <= _MOST_CHARACTERS else None  # No limit is written as 1e30.
    prompt = network.prompts.get(network.default_prompt_name) or ""
    return TextModel(name, network, prompt, tokenizer, longest)
