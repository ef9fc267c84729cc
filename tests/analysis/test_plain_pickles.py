"""A result's pickle names only the result's own class, so the code behind it is free to move."""

import io
import pickle

import numpy as np
import pytest

import wfsl_ext

LABELS = np.arange(6).repeat(12)
POINTS = np.eye(20)[LABELS] + np.random.default_rng(0).normal(size=(72, 20))
TASK = {"ways": 3, "shots": 2, "queries": 2, "episodes": 30}


def reopened(result):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            if module.partition(".")[0] not in ("numpy", "builtins"):
                named.add(super().find_class(module, name))
            return super().find_class(module, name)

    opened = Recorder(io.BytesIO(pickle.dumps(result))).load()
    assert named == {getattr(wfsl_ext, type(result).__name__)}
    return opened


@pytest.mark.parametrize("imbalance", [None, 2])
def test_an_evaluation_with_repeated_rows(imbalance):
    with pytest.warns(wfsl_ext.EvidenceWarning):
        result = wfsl_ext.evaluate(
            POINTS.repeat(2, 0), LABELS.repeat(2), **TASK, imbalance=imbalance
        )
    opened = reopened(result)
    assert opened.new_class_floor() == result.new_class_floor()
    assert (opened.confusion == result.confusion).all()


def test_a_comparison():
    result = wfsl_ext.compare(POINTS, POINTS[:, :3], LABELS, **TASK)
    assert reopened(result) == result


def test_episodes():
    result = wfsl_ext.sample_episodes(LABELS, **TASK)
    np.testing.assert_equal(reopened(result), result)


@pytest.mark.parametrize("suggested", [None, np.arange(72) % 4 == 0])
def test_a_forecast_that_has_been_used(suggested):
    result = wfsl_ext.forecast(POINTS, LABELS, suggested=suggested)
    expected = [result.at(shots) for shots in (None, 1, 500)]
    assert [reopened(result).at(shots) for shots in (None, 1, 500)] == expected


def test_a_forecast_of_nothing():
    with pytest.warns(wfsl_ext.EvidenceWarning):
        result = wfsl_ext.forecast(np.eye(2), [0, 1])
    assert reopened(result).at(5).interval == (0, 1)
