"""Embeds texts or pictures a batch at a time."""

import contextlib
import os
import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.listing import name_some
from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext._core.storage import PathLike
from wfsl_ext.data.embeddings import GuessWarning
from wfsl_ext.data.images.levels import as_white_level, range_warning
from wfsl_ext.data.images.pictures import deep_extremes
from wfsl_ext.encoders.cache import Cache
from wfsl_ext.encoders.contents import as_items, likely_kind, picture_content, text_content
from wfsl_ext.encoders.finding import find_model
from wfsl_ext.encoders.found_model import Embedded, FoundModel, Takes
from wfsl_ext.encoders.libraries import in_float32
from wfsl_ext.encoders.unknown_characters import warn_of_unknown_characters
from wfsl_ext.errors import InputError, warn_caller
from wfsl_ext.progress import Progress

_BATCH = {"texts": 192, "pictures": 16}
# A tokenizer cannot serve two threads, and loading a model changes settings of the process.
_LIBRARIES = threading.RLock()


@dataclass(eq=False)
class Encoder:
    """A model that embeds texts or pictures. It is found and loaded once, when it is first needed.

    A classifier's `encoder=` takes one of these, or just the name. Threads may share it.

    Args:
        name: a sentence-transformers model or a Hugging Face image model, on the hub or in a
            folder, or the folder of a training run.
        device: where the model runs. By default that is a GPU, if there is one.
        prompt: put before each text, in place of the model's own. E5 asks for `"query: "`.
        white_level: the value of white, in pictures with more than 8 bits a channel.
        cache: keeps each embedding on disk, as the `wfsl` command does.
        progress: shows downloads and long work.

    Example:
        >>> import wfsl_ext
        >>> encoder = wfsl_ext.Encoder("all-MiniLM-L6-v2", device="cpu")
        >>> len(encoder.embed(["My card was declined.", "Where is my parcel?"]))
        2
    """

    __module__ = "wfsl_ext"

    name: PathLike
    _: KW_ONLY
    device: str | None = None
    prompt: str | None = None
    white_level: float | None = None
    cache: bool = False
    progress: Progress | None = field(default=None, repr=False)
    _expected: dict[str, str] = field(default_factory=dict, repr=False)
    _found: FoundModel | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, (str, os.PathLike)):
            raise TypeError(f"an encoder is a model's name or folder, got {self.name!r:.60}")
        if not isinstance(self.prompt, str | None):
            raise TypeError(f"a prompt is a text, got {self.prompt!r:.60}")
        self.name, self.white_level = os.fspath(self.name), as_white_level(self.white_level)

    def __getstate__(self) -> dict[str, Any]:
        """A copy finds its model again, and checks that it is the same."""
        known = self.matching(self.record(), same_place=True) if self._found else self
        return vars(known) | {"progress": None, "_found": None}

    def __deepcopy__(self, _memo: Any) -> "Encoder":
        """scikit-learn copies a classifier's arguments for each fold, which can share a model."""
        return self

    def matching(self, record: dict[str, str], same_place: bool = False) -> "Encoder":
        """This encoder, which will refuse to be any other model than that of the `record`."""
        level = self.white_level or float(record.get("white_level", 0)) or None
        name = record["name"] if same_place else self.name
        prompt = record.get("prompt") if self.prompt is None else self.prompt
        if "fingerprint" in record and prompt != record.get("prompt"):
            fitted = f"the prompt {record['prompt']!r}" if "prompt" in record else "no prompt"
            raise InputError(
                f"the classifier was fitted with {fitted}, so leave out {argument('prompt')}, or "
                "fit again"
            )
        return replace(self, name=name, prompt=prompt, white_level=level, _expected=record)

    def model(self, likely: Takes | None = None) -> FoundModel:
        """The model's identity, which does not need it to be loaded."""
        expected, name = self._expected, str(self.name)
        is_recorded = name == expected.get("name")
        with _LIBRARIES:
            if self._found is None:
                if is_recorded and os.path.isabs(name) and not os.path.exists(name):
                    raise InputError(
                        f"the classifier's encoder was at {name}, which is gone; say where it is "
                        f"now with {keyword('encoder')}"
                    )
                revision = expected.get("revision") if is_recorded else None
                likely = expected.get("takes", likely)  # type: ignore[assignment]
                self._found = find_model(name, likely, self.progress or Progress(), revision)
        found = self._found
        if found.takes == "pictures" and self.prompt is not None:
            raise InputError(f"{argument('prompt')} does not apply: {found.name} embeds pictures")
        if not (same := found.known_as(expected.get("fingerprint", found.fingerprint))):
            is_there = found.name == expected["name"]
            fault = "has changed since" if is_there else f"is not {expected['name']} as"
            raise InputError(
                f"{found.name}: {fault} the classifier was fitted with it, so its embeddings would "
                "not match the prototypes; use the same model, or fit again"
            )
        return replace(same, prompt=self.prompt)

    @property
    def _on_white(self) -> bool:
        """Before release 0.3 a white drawing was laid on white, and its classifiers expect that."""
        return "fingerprint" in self._expected and "pale" not in self._expected

    def record(self) -> dict[str, str]:
        """What a classifier keeps, to find this model again and to know that it is the same."""
        found = self.model()
        level = self.white_level or found.white_level
        facts = {"name": found.name, "takes": found.takes, "fingerprint": found.fingerprint}
        facts |= {"white_level": repr(level)} if level else {}
        facts |= {} if self.prompt is None else {"prompt": self.prompt}
        facts |= {} if found.takes == "texts" or self._on_white else {"pale": "on black"}
        return facts | ({"revision": found.revision} if found.revision else {})

    def embed(self, inputs: Sequence[Any], *, source: str = "inputs") -> NDArray[np.float32]:
        """`[len(inputs), D]`, for texts, paths of pictures or Pillow images.

        Equal inputs get equal rows. Messages call the inputs `source`.
        """
        if isinstance(inputs, str) or not len(inputs := list(inputs)):
            raise InputError(f"{source} must be a list of texts or pictures, with at least one")
        found = self.model(likely_kind(inputs[0]))
        items, level = as_items(inputs, found.takes, source), self.white_level or found.white_level
        extremes = deep_extremes(item for item in items if isinstance(item, Path))
        content_of: Any = partial(picture_content, white_level=level, on_white=self._on_white)
        order = list(range(len(items)))
        if found.takes == "texts":
            content_of = partial(text_content, prompt=self.prompt)
            order.sort(key=lambda row: len(str(items[row])))  # A batch is padded to its longest.
        embeddings, cuts = np.empty((0, 0), np.float32), np.zeros(len(items), np.int32)
        known: dict[bytes, Embedded] = {}
        blank: list[str] = []
        step, progress = _BATCH[found.takes], self.progress or Progress()
        with (
            contextlib.closing(Cache(found.fingerprint, found.aliases(), self.cache)) as cache,
            progress.task(f"wfsl: embedding {found.takes}", len(items)) as task,
        ):
            for start in range(0, len(items), step):
                rows = sorted(order[start : start + step])
                batch = [content_of(items[row]) for row in rows]
                blank += [one.name for _, one in batch if getattr(one, "stays_blank", False)]
                known |= cache.read([digest for digest, _ in batch if digest not in known])
                if new := {digest: content for digest, content in batch if digest not in known}:
                    with _LIBRARIES, in_float32():  # A full cache never loads the model.
                        vectors = found.loaded(self.device)(list(new.values()))
                    if not all(np.isfinite(vector).all() for vector, _ in vectors):
                        raise InputError(
                            f"{found.name}: gives a NaN or an infinity for {source}, so it lacks "
                            "some of its weights, or they are damaged"
                        )
                    cache.write(fresh := dict(zip(new, vectors, strict=True)))
                    known |= fresh
                for row, (digest, _) in zip(rows, batch, strict=True):
                    if not len(embeddings):
                        width = len(known[digest].vector)
                        embeddings = np.empty((len(items), width), np.float32)
                    embeddings[row], cuts[row] = known[digest]
                    known[digest] = Embedded(embeddings[row], cuts[row])  # A view frees its batch.
                task.advance(len(batch))
        if sentence := range_warning(source, extremes, level):
            warn_caller(sentence, GuessWarning)
        if blank:
            warn_caller(
                f"{source}: white drawings on transparency are blank to this classifier, which an "
                f"earlier release fitted; fit it again to see {name_some(blank)}",
                UserWarning,
            )
        if found.takes == "texts":
            warn_of_unknown_characters(found, items, source)
        _warn_of_cuts(cuts, source)
        return embeddings


def _warn_of_cuts(cuts: NDArray[np.int32], source: str) -> None:
    if len(rows := np.flatnonzero(cuts)):
        warn_caller(
            f"{source}: the encoder reads only the first {cuts.max():,} tokens of a text, which "
            f"cuts {len(rows):,} of {len(cuts):,} texts, first at row {rows[0]} (counting from 0)",
            UserWarning,
        )
