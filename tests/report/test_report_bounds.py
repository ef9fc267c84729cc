"""The report's tight bound and its floor for new classes."""

import itertools
import json

import numpy as np
import pytest
from test_report import pool

import wfsl_ext
from truth import listed_probability
from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis.diagnostics import bounds, plan
from wfsl_ext.analysis.diagnostics.folds import draw_folds
from wfsl_ext.analysis.diagnostics.splits import draw_splits
from wfsl_ext.report.build import build_report
from wfsl_ext.report.sections import nearest_mean

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _few_splits(monkeypatch):
    monkeypatch.setattr(plan, "WORK_BUDGET", 1e10)
    monkeypatch.setattr(plan, "MOST_BOUND_TASKS", 10)


@pytest.mark.parametrize(("sizes", "slack"), [([8, 12, 9], 1e-6), ([12, 32, 12], 0.024)])
def test_the_tight_bound_is_the_chance_on_the_reports_own_splits(sizes, slack):
    points, labels = pool(sizes, separation=0.6)
    report = build_report(points, labels, source="pool", shots=3, seed=3)
    whole = as_pool(points, labels)
    chances = []
    for split in draw_splits(whole, plan.make_plan(whole, None, 3), 3):
        queries, classes = (
            points[np.concatenate(split.query_rows)],
            [points[k] for k in split.point_rows],
        )
        found = listed_probability(queries, classes, [3] * 3, split.targets)
        chances.append(np.mean([found[split.targets == own].mean() for own in range(3)]))
    assert report.tight_bound_tasks == len(chances)
    assert report.bound < np.mean(chances) - slack <= report.tight_bound <= np.mean(chances)


def test_a_round_of_folds_asks_each_row_at_most_once_and_never_as_its_own_shot():
    points, labels = pool([24, 27, 41])
    folds = list(itertools.islice(draw_folds(as_pool(points, labels), 0), 8))
    for fold in folds:
        for own, queries in enumerate(fold.query_rows):
            rows = sorted([*queries, *fold.point_rows[own]])
            assert rows == np.flatnonzero(labels == np.unique(labels)[own]).tolist()
    asked = [np.concatenate(fold.query_rows).tolist() for fold in folds]
    assert len(set(itertools.chain(*asked[:4]))) == len(set(itertools.chain(*asked[4:]))) == 88
    assert asked[0] != asked[4]


@pytest.mark.parametrize(("separation", "width", "most_splits"), [(1.0, 4, 8), (0.0, 256, 24)])
def test_folds_stop_early_only_if_the_rows_make_most_of_the_noise(
    separation, width, most_splits, monkeypatch
):
    monkeypatch.setattr(plan, "MOST_BOUND_TASKS", 24)
    monkeypatch.setattr(plan, "LEAST_BOUND_QUERIES", 100)
    whole = as_pool(*pool([48] * 3, separation=separation, width=width))
    task = plan.make_plan(whole, None, 1)
    loose, _ = bounds.closed_form_bound(whole, task, 0)
    found = bounds.tight_bound(whole, task, loose, 0)
    assert (task.bound_tasks, found.tasks, found.queries) == (24, most_splits, 36 * most_splits)
    monkeypatch.setattr(bounds, "_folds_pay", lambda *_: False)
    assert found.mean == pytest.approx(bounds.tight_bound(whole, task, loose, 0).mean, abs=0.02)


def test_a_small_class_is_not_judged_by_one_or_two_of_its_rows(monkeypatch):
    monkeypatch.setattr(plan, "WORK_BUDGET", 1e11)
    monkeypatch.setattr(plan, "MOST_BOUND_TASKS", 100)
    points, labels = pool([40_000, 7], separation=0, width=4)
    points[-7:-3, 0] += 8
    whole = as_pool(points, labels)
    task = plan.make_plan(whole, None, 3)
    accuracy = wfsl_ext.evaluate(points, labels, ways=2, shots=3, queries=4).accuracy
    for seed in (0, 4, 5):
        loose, _ = bounds.closed_form_bound(whole, task, seed)
        found = bounds.tight_bound(whole, task, loose, seed)
        assert accuracy - 0.12 < found.mean < accuracy + 0.03


def test_the_command_shows_the_tight_bound_and_its_json_has_both(wfsl, tmp_path):
    points, labels = pool([60] * 12, separation=0.9)
    np.savez(tmp_path / "pool.npz", embeddings=points, labels=labels)
    fields = json.loads(wfsl("report", tmp_path / "pool.npz", "--json")[1])
    assert fields["bound"] + 0.3 < fields["tight_bound"] < fields["accuracy"]
    assert fields["tight_bound"] > fields["accuracy"] - 0.06
    assert fields["new_class_floor"] is None
    text = wfsl("report", tmp_path / "pool.npz")[1]
    (line,) = (line for line in text.splitlines() if line.startswith("Bound"))
    assert f"{int(fields['tight_bound'] * 1000) / 10}%" in line
    assert "New classes" not in text


def test_the_new_class_floor_is_that_of_evaluate():
    points, labels = pool([20] * 40, separation=1.5)
    report = build_report(points, labels, source="pool", ways=4, seed=2)
    result = wfsl_ext.evaluate(points, labels, ways=4, episodes=report.episodes, seed=2)
    assert 0.5 < report.new_class_floor == result.new_class_floor()
    values = {name: value for name, value, _ in nearest_mean(report).rows}
    assert values["New classes"] == f"{int(report.new_class_floor * 1000) / 10}%"


def test_the_curve_has_a_tight_bound_at_every_shot_count():
    report = build_report(*pool([30] * 5, separation=0.7), source="pool", curves=True)
    for point in report.curves.by_shots:
        assert point.bound <= point.tight_bound == pytest.approx(point.accuracy, abs=0.12)


def test_a_tight_budget_caps_the_draws_and_says_so(monkeypatch):
    monkeypatch.setattr(plan, "WORK_BUDGET", 1e7)
    report = build_report(*pool([60] * 8, separation=0.7), source="pool")
    assert report.bound < report.tight_bound < report.accuracy
    assert any("redraws are capped" in note for note in report.notes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [0, 2**13])
def test_a_class_too_narrow_to_measure_gets_a_note_and_no_warning(spread, dtype):
    points, labels = pool([12] * 3)
    points[:12] = np.sign(points[:12]) * spread * np.finfo(dtype).tiny
    report = build_report(points.astype(dtype), labels, source="pool")
    assert report.bound == report.tight_bound == 0
    assert "no spread (one point, or equal points): 0." in report.notes[-1]


@pytest.mark.parametrize(("separation", "vanishes"), [(0.2, True), (3, False)])
def test_a_closed_form_that_vanishes_is_not_worked_out_in_full(separation, vanishes, monkeypatch):
    monkeypatch.setattr(plan, "WORK_BUDGET", 1e7)
    whole = as_pool(*pool([400] * 100, separation))
    task = plan.make_plan(whole, None, None)
    found = bounds.closed_form_bound(whole, task, 0)[0].mean
    monkeypatch.setattr(bounds, "_vanishes", lambda *_: False)
    full = bounds.closed_form_bound(whole, task, 0)[0].mean
    assert found == (0 if vanishes else full) == pytest.approx(full, abs=1e-9)


def test_more_shots_than_can_be_redrawn_give_the_closed_form(monkeypatch):
    monkeypatch.setattr(bounds, "MOST_REDRAWN_SHOTS", 4)
    report = build_report(*pool([20] * 3), source="pool")
    assert report.tight_bound == report.bound > 0
    assert any("closed-form" in note for note in report.notes)
