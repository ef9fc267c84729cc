"""The opening figures are those of the classifier that `wfsl fit` would save."""

import json

import numpy as np
import pytest
from scipy.stats import beta, binomtest

import wfsl_ext
from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis import cross_validation
from wfsl_ext.analysis.diagnostics import plan
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.report import saved_rule
from wfsl_ext.report.build import build_report

NAMES = np.array(["cat", "dog", "fox"])


@pytest.fixture(autouse=True)
def _small_budget(monkeypatch):
    monkeypatch.setattr(plan, "WORK_BUDGET", 1e6)
    monkeypatch.setattr(plan, "MOST_BOUND_TASKS", 1)


def drawn(sizes, seed, dtype=np.float32):
    rng = np.random.default_rng(seed)
    positions = rng.permutation(np.repeat(np.arange(3), sizes))
    points = 2 * np.eye(6)[positions] + rng.normal(size=(len(positions), 6))
    return points.astype(dtype), NAMES[positions]


FILE, HELD_OUT = drawn([6, 9, 30], seed=0), drawn([70, 50, 80], seed=1, dtype=np.float64)
MODEL = wfsl_ext.FewShotClassifier().fit(*FILE)


def certified(points, labels, fitted=FILE[1]):
    rule = saved_rule.SavedRule(Rows(FILE[0]), fitted, np.zeros(45, dtype=bool))
    return saved_rule.certify(rule, as_pool(*FILE), Rows(points), labels, "b")[1:]


def test_the_figure_is_the_classifiers_own():
    held_out = Rows(HELD_OUT[0]), HELD_OUT[1]
    report = build_report(*FILE, source="a", ways=2, held_out=held_out, held_out_source="b")
    found, expected = report.certificate, MODEL.certify(*HELD_OUT)
    assert (found.lower, found.observed, found.samples) == (expected.lower, expected.observed, 200)
    assert found.lower != wfsl_ext.PrototypeClassifier().fit(*FILE).certify(*HELD_OUT).lower
    assert (found.whole_file, found.held_out_source, found.classes) == (True, "b", 3)
    assert found.support_rows == list(range(45))

    right = MODEL.predict(HELD_OUT[0]) == HELD_OUT[1]
    for row, name in zip(found.per_class, NAMES, strict=True):
        own = right[HELD_OUT[1] == name]
        assert (row.label, row.samples, row.accuracy) == (name, len(own), own.mean())
        assert row.interval == pytest.approx(binomtest(own.sum(), len(own)).proportion_ci())
    worst = min(found.per_class, key=lambda row: row.accuracy)
    assert f"'{worst.label}' at {worst.accuracy:.1%}" in report.verdict.weakest_classes


@pytest.mark.slow
@pytest.mark.usefixtures("word_counts")
def test_it_agrees_with_fit_and_certify_on_texts_whose_names_count(wfsl, tmp_path):
    def run(*arguments):
        status, out, err = wfsl(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    rng, paths = np.random.default_rng(0), [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, count in zip(paths, (24, 90), strict=True):
        labels = NAMES[np.arange(count) % 3]
        texts = [f"{y} " + " ".join(f"w{n}" for n in rng.integers(999, size=6)) for y in labels]
        path.write_text("text,label\n" + "".join(map("{},{}\n".format, texts, labels)))
    fitted = run("fit", paths[0], "--encoder", "m", "--out", tmp_path / "model")
    expected = run("certify", tmp_path / "model", paths[1])
    report = run("report", paths[0], "--encoder", "m", "--held-out", paths[1])
    rule, certificate = report["classifier"], report["certificate"]
    assert rule["names"] == fitted["names"] == 3
    assert {key: rule[key] for key in ("accuracy", "interval")} == fitted["estimate"]
    assert (certificate["lower"], certificate["samples"]) == (expected["lower"], 90)
    assert (rule["rule"], certificate["rule"]) == (fitted["rule"],) * 2
    assert report["rule"] == "prototype"


@pytest.mark.parametrize("codes", [[7, 2, 5], np.array([2**60 + 1, 2**60, 3], np.uint64)])
def test_classes_that_were_fitted_as_numbers_go_by_their_names(codes):
    numbers = np.array(codes)[np.searchsorted(NAMES, FILE[1])]
    assert certified(*HELD_OUT, fitted=numbers) == certified(*HELD_OUT)
    rule = saved_rule.SavedRule(Rows(FILE[0]), numbers, np.zeros(45, dtype=bool))
    found = build_report(*FILE, source="a", rule=rule).classifier
    assert found.per_class == build_report(*FILE, source="a").classifier.per_class


def test_a_large_file_is_measured_on_a_sample_unless_it_is_certified(monkeypatch):
    for module in (cross_validation, saved_rule):
        monkeypatch.setattr(module, "MOST_FITTED", 30)
    rows, new = drawn([200] * 3, seed=2), drawn([2000] * 3, seed=3)
    report, whole = build_report(*rows, source="a"), wfsl_ext.FewShotClassifier().fit(*rows)
    low, high = report.classifier.interval
    assert low < report.classifier.accuracy < whole.score(*new) < high
    assert "One made from only 30 of them" in report.verdict.accuracy
    assert "embedding:" not in report.verdict.next_step
    report = build_report(*rows, source="a", held_out=(Rows(new[0]), new[1]))
    assert report.certificate.observed == pytest.approx(whole.score(*new), abs=1e-3)
    assert report.classifier.accuracy == whole.estimate_.accuracy


def test_rows_of_the_file_earn_no_credit():
    mixed = [np.concatenate(parts) for parts in zip(HELD_OUT, FILE, strict=True)]
    with pytest.warns(wfsl_ext.EvidenceWarning, match="given to fit"):
        expected = MODEL.certify(*mixed)
    result, notes = certified(*mixed)
    assert result.lower == expected.lower <= MODEL.certify(*HELD_OUT).lower
    assert sum(row.samples for row in result.per_class) == result.samples < 245
    assert notes[0].startswith("45 of the 245 rows of b, starting with row 200")
    assert certified(*FILE)[0].lower == 0


def test_a_label_that_the_file_lacks_is_wrong():
    points, labels = HELD_OUT
    labels = np.where(np.arange(200) < 30, "emu", labels)
    right = np.count_nonzero(MODEL.predict(points) == labels)
    result, notes = certified(points, labels)
    assert result.lower == pytest.approx(beta.ppf(0.05, right, 201 - right))
    assert (result.unknown_rows, result.samples) == (30, 200)
    (note,) = notes
    assert note.endswith("count as wrong (30 of 200): 'emu'.")
    assert certified(points, np.arange(200) % 3)[0].observed == 0


def test_repeats_among_the_held_out_rows_earn_no_credit():
    result, notes = certified(*(part.repeat(2, 0) for part in HELD_OUT))
    assert result.repeated_rows == 200
    assert result.lower < certified(*HELD_OUT)[0].lower
    assert "copies of earlier rows, and earn no credit" in notes[0]


def test_rows_of_another_width_are_refused_before_any_work(wfsl, tmp_path, monkeypatch):
    monkeypatch.setattr("wfsl_ext.report.build.build_report", pytest.fail)
    np.savez(tmp_path / "a.npz", X=FILE[0], y=FILE[1])
    np.savez(tmp_path / "b.npz", X=np.eye(3), y=NAMES)
    status, _, err = wfsl("report", tmp_path / "a.npz", "--held-out", tmp_path / "b.npz")
    assert (status, "have width 3, but those of" in err) == (2, True)
