"""Equal rows are found exactly, and named with their classes."""

import json

import numpy as np
import pytest
import torch

import embedding_files as files
from wfsl_ext._core.pool import as_pool
from wfsl_ext.guarantees.copies import first_copies, first_repeats
from wfsl_ext.guarantees.copies import search as duplicates


def duplicate_notes(pool):
    return duplicates.duplicate_notes(pool, first_repeats(pool))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("colliding", [False, True])
def test_it_agrees_with_comparing_every_pair(dtype, colliding, monkeypatch):
    monkeypatch.setattr(duplicates, "_VALUES_AT_ONCE", 50)
    if colliding:
        monkeypatch.setattr(duplicates, "_hashes", lambda pool, rows, seed: np.zeros(len(rows)))
    points = (torch.randint(2, (4, 90)) * torch.randn(4, 90).sign()).to(dtype).T  # With -0 and 0.
    expected = (points[:, None] == points).all(-1).int().argmax(1)
    assert 5 < (expected != torch.arange(90)).sum() < 80
    assert first_copies(as_pool(points, np.zeros(90))).tolist() == expected.tolist()


def test_rows_one_bit_apart_are_different():
    points = np.ones((3, 5))
    points[1, 4], points[2, 0] = np.nextafter(1, 2), np.nextafter(1, 0)
    assert duplicate_notes(as_pool(points, [0, 0, 1])) == []


def test_the_report_names_the_rows_and_their_classes(wfsl, tmp_path):
    points = files.X.copy()
    points[[5, 20, 21]] = points[2]
    path = files.put(tmp_path, files.npz(X=points, y=files.NAMES))
    notes = json.loads(wfsl("report", path, "--json")[1])["notes"]
    within, across = (note for note in notes if note.startswith("Duplicate"))
    assert "(2, in '007', 'NA') leak" in within
    assert "row 5 (class 'NA') equals row 2; row 21 (class '007') equals row 20." in within
    assert "row 20 (class '007') equals row 2 (class 'NA'); row 21 " in across


def test_many_duplicates_make_a_short_note():
    (note,) = duplicate_notes(as_pool(np.eye(1000).repeat(2, 0), np.arange(2000) // 20))
    assert "(1,000, in 0, 1, 2, 3, 4, and 95 more)" in note
    assert note.endswith("row 9 (class 0) equals row 8; and 995 more.")
