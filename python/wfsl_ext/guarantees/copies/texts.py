"""Finds texts that repeat each other, from digests that can be kept in place of the texts."""

import functools
import hashlib
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.guarantees.copies.spreads import Rows

# [M, 15]: each text's own digest, and then those of its shortened forms, or 0 for too few words.
Digests = NDArray[np.uint64]

_LEAST_WORDS, _MOST_ADDED = 4, 4
_MOST_CHARACTERS = 1_000_000  # No encoder reads more.
_CUTS = [(start, cut - start) for cut in range(_MOST_ADDED + 1) for start in range(cut + 1)]
DIGESTS_OF_A_TEXT = len(_CUTS)
# Two edits of a text that is not there itself share a form: a long one, with up to two words cut.
_LONG, _SLIGHTLY_CUT = 9, 6
_APOSTROPHES = "'`\u2019\u02bc"
_UNSPACED_SCRIPTS = "CJK", "HIRAGANA", "KATAKANA"


@functools.cache
def _spaced(character: str) -> str:
    """Punctuation becomes a space, and a sign of a script with no spaces becomes a word."""
    if character in _APOSTROPHES:
        return ""
    if unicodedata.category(character)[0] in "PZC":
        return " "
    stands_alone = unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
    return f" {character} " if stands_alone else character


def _digest(words: list[bytes]) -> bytes:
    """Its lowest bit says whether the words are many."""
    digest = hashlib.blake2b(b" ".join(words), digest_size=8).digest()
    return bytes([digest[0] & 254 | (len(words) >= _LONG)]) + digest[1:]


def _digests(text: str) -> bytes:
    folded = unicodedata.normalize("NFKC", text[:_MOST_CHARACTERS]).casefold()
    words = "".join(map(_spaced, folded)).encode().split() or [ascii(text).encode()]
    spare = max(0, len(words) - _LEAST_WORDS)
    forms = (words[start : len(words) - end] for start, end in _CUTS if start + end <= spare)
    return b"".join(map(_digest, forms)).ljust(8 * DIGESTS_OF_A_TEXT, b"\0")


def text_digests(texts: Sequence[str]) -> Digests:
    joined = bytearray().join(map(_digests, texts))
    return np.frombuffer(joined, "<u8").reshape(-1, DIGESTS_OF_A_TEXT)


def from_own_digests(own: NDArray[np.uint64] | None) -> Digests | None:
    """For texts of which only the first digest was kept. Their longer copies are still found."""
    return None if own is None else np.pad(own[:, None], ((0, 0), (0, DIGESTS_OF_A_TEXT - 1)))


def joined_digests(*parts: tuple[Digests | None, int]) -> Digests | None:
    """Each part is some rows' digests, if they have any, and the number of those rows."""
    if all(digests is None for digests, _ in parts):
        return None
    return np.concatenate(
        [np.zeros((rows, DIGESTS_OF_A_TEXT), np.uint64) if d is None else d for d, rows in parts]
    )


def repeated_texts(digests: Digests) -> tuple[Rows, Rows]:
    """Pairs of rows that have the same words, apart from a few at their ends."""
    is_original = (digests % 2 == 1) & (np.arange(DIGESTS_OF_A_TEXT) < _SLIGHTLY_CUT)
    is_original[:, 0] = True
    originals, places = np.unique(digests[is_original], return_index=True)
    owners, (rows, forms) = is_original.nonzero()[0][places], digests.nonzero()
    places = np.searchsorted(originals, digests[rows, forms]).clip(max=len(originals) - 1)
    is_found = originals[places] == digests[rows, forms]
    return rows[is_found], owners[places[is_found]]
