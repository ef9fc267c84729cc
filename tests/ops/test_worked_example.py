"""The worked example of docs/theory.md, to six digits."""

import numpy as np
import pytest
import torch

import wfsl_ext
from truth import exact_probability

CLASSES = [[(0, 0), (2, 0), (1, 3)], [(8, 1), (10, 1), (9, -2)], [(0, 9), (-2, 12), (2, 12)]]
QUERIES = [(1, 1), (4, 2), (7, 0)]


def six_digits(*values):
    return pytest.approx(values, abs=5e-7)


@pytest.mark.parametrize("labelled", [False, True])
def test_worked_example(device, labelled):
    support = torch.tensor(CLASSES, dtype=torch.float64, device=device)
    points = (support.transpose(0, 1).flatten(0, 1), list("abcabcabc")) if labelled else (support,)
    protos, radii = wfsl_ext.prototypes(*points), wfsl_ext.radii(*points)

    assert protos.tolist() == radii.centers.tolist() == [[1, 1], [9, 0], [0, 11]]
    assert radii.counts.tolist() == [3, 3, 3]
    assert radii.w1.tolist() == six_digits(2, 2, 2.666667)
    assert radii.w2.tolist() == six_digits(1.632993, 1.632993, 2.160247)
    assert radii.winf.tolist() == six_digits(2, 2, 2.236068)

    by_points = wfsl_ext.bound(QUERIES, protos, radii)
    by_radius = wfsl_ext.bound(QUERIES, protos, radii.w2, shots=3)
    printed = wfsl_ext.paper.bound(QUERIES, protos, radii)
    assert by_points.tolist() == six_digits(0.976433, 0.855930, 0.961357)
    assert by_radius.tolist() == six_digits(0.938456, 0.671543, 0.875716)
    assert printed.tolist() == six_digits(-7.619320, -5.383096, -0.008431)


def test_the_enumeration_itself():
    pairs = zip(QUERIES, [0, 0, 1], strict=True)
    found = [float(exact_probability(x, np.array(CLASSES), [3, 3, 3], j)) for x, j in pairs]
    assert found == six_digits(1, 0.998628, 1)
