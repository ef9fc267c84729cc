"""Finds repeated rows, which must earn no credit in a promise or an estimate."""

from wfsl_ext.guarantees.copies.search import (
    LEAK,
    duplicate_notes,
    first_copies,
    first_in_class,
    first_repeats,
    first_repeats_if_likely,
    repeats_within,
)

__all__ = [
    "LEAK",
    "duplicate_notes",
    "first_copies",
    "first_in_class",
    "first_repeats",
    "first_repeats_if_likely",
    "repeats_within",
]
