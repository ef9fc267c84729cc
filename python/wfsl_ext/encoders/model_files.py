"""The files of a pretrained model that may be loaded: settings, vocabularies and safetensors."""

import contextlib
import functools
import hashlib
import itertools
import json
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from wfsl_ext._core.storage import file_errors, temporary_folder
from wfsl_ext.data.readers.names import quote
from wfsl_ext.errors import InputError

_SETTINGS = (
    *("config.json", "*tokenizer_config.json", "*processor_config.json", "modules.json"),
    *("config_sentence_transformers.json", "sentence_*_config.json", "router_config.json"),
    *("cnn_config.json", "lstm_config.json", "wordembedding_config.json"),
    "model.safetensors.index.json",
)
_WEIGHTS = "model.safetensors", "model-*-of-*.safetensors"
_VOCABULARIES = (
    *("tokenizer.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
    *("vocab.txt", "vocab.json", "merges.txt", "bpe.codes", "*.model", "*.spm"),
)
_USED = *_SETTINGS, *_WEIGHTS, *_VOCABULARIES
PATTERNS = *_USED, "*config*.json"  # Before release 0.3, a fingerprint covered all of these.
_MOST_ALIASES = 16

_PICKLES = "pytorch_model*.bin"
_KEYS_OF_CLASSES = {"type", "types", "activation_function", "tokenizer_class"}
_OWN_CLASSES = "sentence_transformers.", "torch.nn.modules."


def _is_among(path: Path, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)


def _settings(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value of a JSON document, with the keys above it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _settings(item, (*keys, key))
    elif isinstance(value, list):
        for item in value:
            yield from _settings(item, keys)
    else:
        yield keys, value


def _asks_for_code(keys: tuple[str, ...], value: Any) -> bool:
    if "auto_map" in keys or "trust_remote_code" in keys:
        return bool(value)
    if not isinstance(value, str):
        return False
    if any(key.endswith(("_implementation", "_implementation_internal")) for key in keys):
        return "/" in value  # A kernel that would be fetched from the hub.
    return (
        bool(_KEYS_OF_CLASSES & set(keys)) and "." in value and not value.startswith(_OWN_CLASSES)
    )


class ModelFiles:
    """Checks a model's folder. Messages call the model `name`."""

    def __init__(self, root: Path, name: str) -> None:
        self._root, self._name = root, name
        with file_errors(name):
            if (root / "adapter_config.json").exists():
                raise InputError(f"{name}: is an adapter of another model; merge the two first")
            if not (self.has("config.json") or self.has("modules.json")):
                raise InputError(f"{name}: is not a model or a run: it has no config.json")
            found = sorted({path for folder in self._folders() for path in self._in(folder)})
            self.paths = [path for path in found if _is_among(path, _USED)]
            self._unused = [path for path in found if path not in self.paths]
            for path in self.paths:
                if _is_among(path, _SETTINGS):
                    self._refuse_code(path)
        self.weights = [path for path in self.paths if _is_among(path, _WEIGHTS)]
        if not self.weights:
            raise self._no_safe_weights()
        self.fingerprint = functools.cache(self._fingerprint)

    def has(self, file: str) -> bool:
        return (self._root / file).is_file()

    def settings(self, file: str) -> dict[tuple[str, ...], Any]:
        return dict(self._read(self._root / file))

    def aliases(self) -> Iterator[str]:
        """The earlier fingerprints. Any of the unused files may have come since one was taken."""
        counts = range(len(self._unused), -1, -1)
        chosen = (some for n in counts for some in itertools.combinations(self._unused, n))
        return itertools.starmap(self.fingerprint, itertools.islice(chosen, _MOST_ALIASES))

    def _fingerprint(self, *unused: Path) -> str:
        digest = hashlib.sha256()
        for path in sorted([*self.paths, *unused]):
            with file_errors(path), path.open("rb") as file:
                digest.update(
                    ascii((path.relative_to(self._root).parts, path.stat().st_size)).encode()
                )
                while chunk := file.read(2**20):
                    digest.update(chunk)
        return digest.hexdigest()

    @contextlib.contextmanager
    def alone(self) -> Iterator[str]:
        """A folder of links to these files only, so that a library finds no code and no pickle."""
        with temporary_folder() as folder:
            for source in self._folders():  # A module with no settings still needs its folder.
                (folder / source.relative_to(self._root)).mkdir(parents=True, exist_ok=True)
            for path in self.paths:
                (folder / path.relative_to(self._root)).symlink_to(path.resolve())
            yield str(folder)

    def _no_safe_weights(self) -> InputError:
        return InputError(
            f"{self._name}: lacks weights in safetensors, and pickled ones are not loaded, since "
            "they can run code; if you trust the model, load it and save it with save_pretrained"
        )

    def _read(self, path: Path) -> Iterator[tuple[tuple[str, ...], Any]]:
        try:
            yield from _settings(json.loads(path.read_bytes())) if path.is_file() else ()
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self._name}: {path.name} is damaged ({error})") from None

    def _folders(self) -> list[Path]:
        """The root, and those of a sentence-transformers model's modules and routes."""
        folders, lists = [self._root], ("modules.json", "router_config.json")
        for keys, value in (pair for file in lists for pair in self._read(self._root / file)):
            if value and keys[:1] in (("path",), ("structure",)):
                path = PurePosixPath(str(value))
                if path.is_absolute() or ".." in path.parts:
                    raise InputError(f"{self._name}: has a module outside itself, {quote(value)}")
                module = self._root / path
                folders += [module, *filter(Path.is_dir, module.glob("*") if path.parts else ())]
        return folders

    def _in(self, folder: Path) -> list[Path]:
        paths = [path for path in folder.glob("*") if _is_among(path, PATTERNS) and path.is_file()]
        if any(folder.glob(_PICKLES)) and not any(_is_among(path, _WEIGHTS) for path in paths):
            raise self._no_safe_weights()
        return paths

    def _refuse_code(self, path: Path) -> None:
        for keys, value in self._read(path):
            names_weights = keys[:1] in (("weight_map",), ("transformers_weights",))
            if names_weights and value and path.parent / str(value) not in self.paths:
                raise self._no_safe_weights()
            if _asks_for_code(keys, value):
                raise InputError(
                    f"{self._name}: needs code of its own ({quote(value)} in {path.name}), and a "
                    "model's code is never run; choose another model, or save its embeddings "
                    "to a file yourself"
                )
