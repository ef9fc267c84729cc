"""Inputs that have been embedded, with what finds copies among their texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.texts import Digests, joined_digests, text_digests


@dataclass(frozen=True)
class Rows:
    """Any method of a classifier takes these as `X`, so that a command embeds a file once."""

    vectors: Any  # [M, D]
    digests: Digests | None = None
    origins: NDArray[np.str_] | None = None  # [M] Where the user can find each, or nothing.

    @classmethod
    def embedded(cls, inputs: Sequence[Any], encoder: Encoder, source: str) -> "Rows":
        vectors = encoder.embed(inputs, source=source)
        are_texts = encoder.model().takes == "texts"
        return cls(vectors, text_digests([text.strip() for text in inputs]) if are_texts else None)

    @classmethod
    def joined(cls, parts: "Sequence[Rows]") -> "Rows":
        if len(parts) == 1:
            return parts[0]
        digests = joined_digests(*((part.digests, len(part)) for part in parts))
        origins = np.concatenate([[""] * len(p) if p.origins is None else p.origins for p in parts])
        vectors = [part.vectors for part in parts]
        joined = torch.cat(vectors) if torch.is_tensor(vectors[0]) else np.concatenate(vectors)
        return cls(joined, digests, origins if any(origins) else None)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(*(None if values is None else values[rows] for values in vars(self).values()))

    @property
    def blank(self) -> Mask:
        """The empty texts. No labelled text is empty, so no promise covers one."""
        if self.digests is None:
            return np.zeros(len(self), dtype=bool)
        return self.digests[:, 0] == text_digests([""])[0, 0]
