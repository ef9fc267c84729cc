"""With held-out rows, the report certifies the classifier that is made from the whole file."""

import numpy as np
import pytest
from scipy.stats import beta, binomtest

import wfsl_ext
from wfsl_ext import InputError
from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis.diagnostics import plan
from wfsl_ext.report.build import build_report
from wfsl_ext.report.held_out import certify_whole_file

NAMES = np.array(["cat", "dog", "fox"])


def drawn(sizes, seed, dtype=np.float32):
    rng = np.random.default_rng(seed)
    positions = rng.permutation(np.repeat(np.arange(3), sizes))
    points = 2 * np.eye(6)[positions] + rng.normal(size=(len(positions), 6))
    return points.astype(dtype), NAMES[positions]


FILE, HELD_OUT = drawn([6, 9, 30], seed=0), drawn([70, 50, 80], seed=1, dtype=np.float64)
MODEL = wfsl_ext.PrototypeClassifier().fit(*FILE)


def certified(points, labels):
    return certify_whole_file(as_pool(*FILE), as_pool(points, labels))[1:]


def test_the_figure_is_the_classifiers_own(monkeypatch):
    monkeypatch.setattr(plan, "WORK_BUDGET", 1e6)
    report = build_report(*FILE, source="a", ways=2, held_out=HELD_OUT, held_out_source="b")
    found, expected = report.certificate, MODEL.certify(*HELD_OUT)
    assert (found.lower, found.observed, found.samples) == (expected.lower, expected.observed, 200)
    assert (found.whole_file, found.held_out_source, found.classes) == (True, "b", 3)
    assert found.support_rows == list(range(45))

    right = MODEL.predict(HELD_OUT[0]) == HELD_OUT[1]
    for row, name in zip(found.per_class, NAMES, strict=True):
        own = right[HELD_OUT[1] == name]
        assert (row.label, row.samples, row.accuracy) == (name, len(own), own.mean())
        assert row.interval == pytest.approx(binomtest(own.sum(), len(own)).proportion_ci())
    worst = min(found.per_class, key=lambda row: row.accuracy)
    assert f"'{worst.label}' at {worst.accuracy:.1%}" in report.verdict.weakest_classes


def test_rows_of_the_file_earn_no_credit():
    mixed = [np.concatenate(parts) for parts in zip(HELD_OUT, FILE, strict=True)]
    with pytest.warns(wfsl_ext.EvidenceWarning, match="given to fit"):
        expected = MODEL.certify(*mixed)
    result, notes = certified(*mixed)
    assert result.lower == expected.lower <= MODEL.certify(*HELD_OUT).lower
    assert "no credit (45 of 245, starting with row 200)" in notes[0]
    assert certified(*FILE)[0].lower == 0


def test_a_label_that_the_file_lacks_is_wrong():
    points, labels = HELD_OUT
    labels = np.where(np.arange(200) < 30, "emu", labels)
    right = np.count_nonzero(MODEL.predict(points) == labels)
    result, notes = certified(points, labels)
    assert result.lower == pytest.approx(beta.ppf(0.05, right, 201 - right))
    assert (result.unknown_rows, result.samples) == (30, 200)
    (note,) = notes
    assert note.endswith("count as wrong (30 of 200, starting with row 0): 'emu'.")
    assert certified(points, np.arange(200) % 3)[0].observed == 0


def test_repeats_among_the_held_out_rows_earn_no_credit():
    result, notes = certified(*(part.repeat(2, 0) for part in HELD_OUT))
    assert result.repeated_rows == 200
    assert result.lower < certified(*HELD_OUT)[0].lower
    assert "an earlier one earn no credit (200 of 400" in notes[0]


@pytest.mark.parametrize(
    ("held_out", "message"),
    [
        ((np.eye(4), NAMES[[0, 1, 2, 0]]), "rows of b have width 4, but .* have width 6"),
        ((np.eye(6), NAMES), "in the held-out rows of b, labels has 3 entries"),
        ((np.full((3, 6), np.nan), NAMES), "in the held-out rows of b, embeddings"),
        (np.eye(6), "must be given as a pair"),
    ],
)
def test_bad_rows_are_refused_before_any_work(held_out, message):
    with pytest.raises(InputError, match=message):
        build_report(
            *FILE, source="a", held_out=held_out, held_out_source="b", progress=pytest.fail
        )
