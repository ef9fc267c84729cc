"""Inputs that have been embedded, with what finds copies among their texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.texts import Digests, joined_digests, text_digests


@dataclass(frozen=True)
class Rows:
    """Any method of a classifier takes these as `X`, so that a command embeds a file once."""

    vectors: Any  # [M, D]
    digests: Digests | None = None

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
        return cls(np.concatenate([part.vectors for part in parts]), digests)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(self.vectors[rows], None if self.digests is None else self.digests[rows])

    @property
    def blank(self) -> Mask:
        """The empty texts. No labelled text is empty, so no promise covers one."""
        if self.digests is None:
            return np.zeros(len(self), dtype=bool)
        return self.digests[:, 0] == text_digests([""])[0, 0]
