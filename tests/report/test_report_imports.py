"""What the report does for itself, where a library's import would take longer than the work."""

import itertools

import numpy as np
from scipy.stats import binom
from sklearn import datasets

from wfsl_ext._core.tail_bounds import binomial_quantile
from wfsl_ext.data.embeddings import load_digits


def test_the_digits_are_scikit_learns():
    pixels, labels = datasets.load_digits(return_X_y=True)
    for found, expected in zip(load_digits(), (pixels.astype(np.float32), labels), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_the_binomial_quantile_is_scipys():
    for case in itertools.product([0.2, 0.9], [1, 2, 83, 20_000], [1e-3, 0.37, 0.904, 1.0]):
        assert binomial_quantile(*case) == binom.ppf(*case)
