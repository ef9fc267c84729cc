"""An encoder that has been found and identified, but not yet loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
class Encoder:
    name: str  # On the hub, or else an absolute path.
    takes: Takes
    fingerprint: str  # Of the weights and settings, so a copy of the model has the same one.
    files: Sequence[Path]
    load: Callable[[str | None], Model]  # Given a device. Only this imports the model's library.
    revision: str | None = None  # The hub's commit.
    white_level: float | None = None  # For pictures with more than 8 bits a channel.

    def with_white_level(self, level: float | None) -> "Encoder":
        return self if level is None else replace(self, white_level=level)

    def record(self) -> dict[str, str]:
        """What a classifier keeps, to find this model again and to know that it is the same."""
        facts = {"name": self.name, "takes": self.takes, "fingerprint": self.fingerprint}
        facts |= {"white_level": repr(self.white_level)} if self.white_level else {}
        return facts | ({"revision": self.revision} if self.revision else {})
