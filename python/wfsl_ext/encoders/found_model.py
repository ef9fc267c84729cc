"""A model that has been found and identified, but perhaps not yet loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
    _loaded: dict[str | None, Model] = field(default_factory=dict)

    def loaded(self, device: str | None) -> Model:
        if device not in self._loaded:
            self._loaded[device] = self.load(device)
        return self._loaded[device]
