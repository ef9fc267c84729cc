"""`wfsl compare` judges by the rule that `fit` saves. `-s` prints its interval's coverage."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import wfsl_ext
from wfsl_ext.analysis.cross_validation import make_folds
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.report.saved_rule import SavedRule, compare_rules

DESK = Path(__file__).parents[2] / "examples" / "help_desk"


class Population(NamedTuple):
    sizes: tuple[int, ...]
    separations: tuple[float, float]
    widths: tuple[int, int] = 8, 8
    shared: float = 0  # The share of the noise's variance that both embeddings have.
    copies: int = 1

    def draw(self, rng, times=1):
        labels = np.repeat(np.arange(len(self.sizes)), times * np.array(self.sizes))
        common = np.sqrt(self.shared) * rng.normal(size=(len(labels), max(self.widths)))
        both = []
        for separation, width in zip(self.separations, self.widths, strict=True):
            own = np.sqrt(1 - self.shared) * rng.normal(size=(len(labels), width))
            both.append(separation * np.eye(width)[labels] + own + common[:, :width])
        return both, labels


POPULATIONS = {
    "two classes of noise": Population((30, 30), (0, 0), (64, 64)),
    "two equal classes": Population((30, 30), (1.5, 1.5)),
    "five shots": Population((5,) * 4, (2.5, 2.5)),
    "similar encoders": Population((20,) * 4, (2, 2), shared=0.9),
    "skewed": Population((5, 15, 80), (2, 2)),
    "copied rows": Population((12, 12), (1, 1), (16, 16), copies=5),
    "one is better": Population((50, 50), (3, 0.7)),
    "one is wider": Population((25,) * 4, (2.5, 3.5), (8, 200)),
}


def rule_of(points, labels, copies=1):
    labels = labels.repeat(copies)
    return SavedRule(Rows(points.repeat(copies, 0)), labels, np.zeros(len(labels), dtype=bool))


@pytest.mark.slow
@pytest.mark.parametrize("name", POPULATIONS)
def test_the_coverage_and_the_false_alarms(name, draws):
    population, rng = POPULATIONS[name], np.random.default_rng(0)
    new, truth = population.draw(rng, 4000 // sum(population.sizes))
    found = []
    for _ in range(draws // 2):
        both, labels = population.draw(rng)
        rules = [rule_of(points, labels, population.copies) for points in both]
        a, b = (rule.whole.score(points, truth) for rule, points in zip(rules, new, strict=True))
        found.append((a - b, *compare_rules(*rules).interval))
    difference, low, high = np.transpose(found)
    covered, told = np.mean((low <= difference) & (difference <= high)), np.mean(low * high > 0)
    print(f"{name}: covered {covered:.3f}, told {told:.3f}, width {np.mean(high - low):.2f}")
    assert covered >= 0.95
    if len(set(population.separations)) == 1:
        assert told <= 0.05
    if name == "one is better":
        assert np.mean(low > 0) >= 0.8


def test_no_row_is_tested_beside_its_copy_or_after_it_was_suggested():
    positions, first = np.array([0] * 12 + [1] * 6 + [2]), np.arange(19)
    first[[5, 11, 13]] = 0, 0, 12
    folds = list(make_folds(positions, first, np.arange(19) == 3, enough=99))
    tested = np.concatenate([fold.tested for fold in folds])
    assert sorted(tested) == sorted({*range(18)} - {3, 5, 11, 13})
    for fitted, tested in folds:
        assert not {*first[fitted]} & {*first[tested]}
        assert {*positions[fitted]} == {0, 1, 2}


def test_copies_in_one_embedding_are_copies_in_both():
    (a, b), labels = Population((20, 20), (0, 0), (32, 32)).draw(np.random.default_rng(0))
    copied = rule_of(a, labels, 3)
    loosely = b.repeat(3, 0) + np.random.default_rng(1).normal(0, 0.3, (120, 32))
    paired = compare_rules(copied, rule_of(loosely, copied.labels))
    assert paired.tested_rows == 40
    assert max(paired.accuracies) < 0.75


@pytest.fixture
def compare(wfsl, tmp_path, monkeypatch):
    def compare(a, b, labels, *options):
        np.savez("a.npz", X=a, y=labels)
        np.savez("b.npz", X=b, y=labels)
        status, out, err = wfsl("compare", "a.npz", "b.npz", "--episodes", 200, *options)
        assert status == 0, err
        return json.loads(out) if "--json" in options else out

    monkeypatch.chdir(tmp_path)
    return compare


@pytest.mark.slow
def test_two_classes_are_judged_by_the_saved_rule_where_the_nearest_mean_disagrees(compare):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    turns = rng.uniform(0, 2 * np.pi, 200)
    rings = (1 + 2 * labels)[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    rings += rng.normal(0, 0.2, (200, 2))
    blobs = 1.8 * np.c_[labels, 0 * labels] + rng.normal(size=(200, 2))
    found = compare(blobs, rings, labels, "--json")
    expected = wfsl_ext.compare(blobs, rings, labels, ways=2, episodes=200)
    assert (found["better"], found["classifier"]["rule"]) == ("b.npz", "few-shot")
    assert (found["rule"], found["class_interval"]) == ("prototype", None)
    assert found["difference"] == expected.difference > 0 > found["classifier"]["interval"][1]
    assert compare(blobs, rings, labels).startswith("b.npz is better")
    assert compare(rings, rings, labels).startswith("The data cannot tell")


def test_rows_that_are_all_copies_tell_nothing(compare):
    labels = np.arange(8) % 2
    assert "no class has two distinct rows" in compare(np.eye(2)[labels], np.eye(8), labels)
    assert compare(np.eye(2)[labels], np.eye(8), labels, "--json")["better"] is None


@pytest.mark.slow
def test_a_large_difference_shows_on_the_help_desk(wfsl, pretrained, tmp_path):
    table = list(csv.DictReader((DESK / "held_out.csv").read_text("utf-8").splitlines()))
    points = np.asarray(wfsl_ext.Encoder("all-MiniLM-L6-v2").embed([row["text"] for row in table]))
    labels = [row["label"] for row in table]
    np.savez(tmp_path / "whole.npz", X=points, y=labels)
    np.savez(tmp_path / "cut.npz", X=points[:, :8], y=labels)
    out = wfsl("compare", tmp_path / "cut.npz", tmp_path / "whole.npz", "--episodes", 50)[1]
    print(out)
    assert out.startswith(f"{tmp_path / 'whole.npz'} is better")
