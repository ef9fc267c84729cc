"""Faults that users of other tools have met, and that no other test covers whole."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import wfsl_ext
from wfsl_ext import _native


def test_a_small_class_is_named_with_what_it_has_and_needs(wfsl, tmp_path):
    """easyfsl 44 and 68."""
    import embedding_files as files  # Not above: the check on a GPU runs this file without h5py.

    path = files.put(tmp_path, files.npz(X=files.X[:23], y=["common"] * 20 + ["rare"] * 3))
    status, _, err = wfsl("report", path, "--shots", 5)
    assert status == 2
    assert "needs 6 points (--shots 5 and a query), but class 'rare' has 3" in err


@pytest.mark.parametrize("classes", [[7, 42, -1], ["b", "é", "007"], [1, 2]])
def test_labels_come_back_from_a_file_as_given(classes, wfsl, tmp_path):
    """easyfsl 75 and 126."""
    import embedding_files as files

    labels = np.repeat(classes, 24 // len(classes))
    report = json.loads(wfsl("report", files.put(tmp_path, files.table(labels)), "--json")[1])
    assert [row["label"] for row in report["per_class"]] == sorted(classes)
    assert all(row["w2"] > 0 for row in report["per_class"])


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "manhattan"])
def test_the_gradient_for_one_query_and_one_class(metric, device):
    """pytorch 26076 and 37154: right, as well as finite."""
    apart = {"sqeuclidean": [6, -8], "euclidean": [0.6, -0.8], "manhattan": [1, -1]}[metric]
    for query, expected in [([4.0, -2.0], apart), ([1.0, 2.0], [0, 0])]:
        pair = [torch.tensor([x], device=device, requires_grad=True) for x in (query, [1.0, 2.0])]
        of_query, of_proto = torch.autograd.grad(wfsl_ext.distances(*pair, metric).sum(), pair)
        assert of_query[0].tolist() == (-of_proto[0]).tolist() == pytest.approx(expected)


def test_the_extension_is_tied_to_no_build_of_torch():
    """flash-attention 1644: it names none of torch's libraries or symbols, and loads without."""
    binary = Path(_native.__file__).read_bytes()
    assert not re.search(rb"libtorch|libc10|_ZNK?(2at|3c10|5torch)", binary)
    script = """
import sys
from wfsl_ext import _native
print(_native.active_isa(), "torch" in sys.modules)
"""
    isa, has_torch = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert isa in _native.available_isas()
    assert has_torch == "False"
