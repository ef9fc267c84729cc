"""A model that has been found and identified, but perhaps not yet loaded."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Takes = Literal["texts", "pictures"]


class Embedded(NamedTuple):
    vector: NDArray[np.float32]
    cut_at: int = 0  # The number of tokens that were read, if the text has more.


# A loaded model. It takes a batch of strings, or of `Encoded` pictures.
Model = Callable[[Sequence[Any]], list[Embedded]]


@dataclass(frozen=True)
class FoundModel:
    name: str  # On the hub, or else an absolute path.
    takes: Takes
    fingerprint: str  # Of the weights and settings, so a copy of the model has the same one.
    files: Sequence[Path]
    load: Callable[[str | None], Model]  # Given a device. Only this imports the model's library.
    revision: str | None = None  # The hub's commit.
    white_level: float | None = None  # For pictures with more than 8 bits a channel.
    prompt: str | None = None  # In place of a text model's own.
    aliases: Callable[[], Iterable[str]] = tuple  # What earlier releases took as its fingerprint.
    earlier: "FoundModel | None" = None  # The same files, if those releases embedded otherwise.
    _loaded: dict[str | None, Any] = field(default_factory=dict)

    def loaded(self, device: str | None) -> Any:
        if device not in self._loaded:
            self._loaded[device] = self.load(device)
        model = self._loaded[device]
        return model if self.prompt is None else replace(model, prompt=self.prompt)

    def known_as(self, fingerprint: str) -> "FoundModel | None":
        if fingerprint == self.fingerprint or fingerprint in self.aliases():
            return replace(self, fingerprint=fingerprint)
        return self.earlier and self.earlier.known_as(fingerprint)
