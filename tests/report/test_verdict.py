"""The verdict follows from the numbers, and no line of a report contradicts another."""

import dataclasses
import functools
import io
import json
import math
import re

import numpy as np
import pytest
from rich.console import Console

from wfsl_ext.analysis.diagnostics import plan
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.report.build import build_report
from wfsl_ext.report.figures import LabelsNeeded
from wfsl_ext.report.formatting import percent
from wfsl_ext.report.html import render
from wfsl_ext.report.opening_lines import verdict_of
from wfsl_ext.report.sections import nearest_mean
from wfsl_ext.report.targets import Status, judge_targets
from wfsl_ext.report.terminal import show

pytestmark = pytest.mark.slow


def drawn(sizes, separation, width=8, seed=0, degrees=None):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    noise = rng.normal(size=(len(labels), width))
    if degrees:
        noise /= np.sqrt(rng.chisquare(degrees, (len(labels), 1)) / degrees)
    return separation * np.eye(width)[labels] + noise, labels


def copied(rows):
    return tuple(part.repeat(3, 0) for part in rows)


def with_twin_classes():
    points, labels = drawn([80] * 4, 8)
    return points, np.where((labels == 0) & (np.arange(320) < 40), 9, labels)


def rings():
    """The classes have one mean, so only the nearest mean is lost."""
    points, labels = drawn([150] * 3, 0, width=3)
    lengths = 1 + labels + np.random.default_rng(1).normal(0, 0.2, 450)
    return points * (lengths / np.linalg.norm(points, axis=1))[:, None], labels


GOOD, NEW = drawn([20] * 3, 5), drawn([200] * 3, 5, seed=1)
# The file, the report's options, and what its next step must say.
CASES = {
    "overlapping": (drawn([200] * 3, 2), {}, "try a better embedding"),
    "few shots": (drawn([8] * 4, 4.5, 200), {}, r"Label (about )?\d+ more points"),
    "rings": (rings(), {}, "^For 9.%, label more points"),
    "unlabelled would help": (drawn([8] * 4, 2.5), {}, "40 or more points .* as unlabelled"),
    "skewed": (drawn([3, 10, 300], 3), {}, "[Ll]abel"),
    "noise": (drawn([60] * 4, 0), {}, "labels line up"),
    "two points each": (drawn([2] * 3, 1), {}, "guessing"),
    "perfect": (drawn([60] * 3, 40), {}, "held-out points should certify"),
    "heavy tails": (drawn([60] * 3, 3, 64, degrees=2.5), {}, "outliers"),
    "twin classes": (with_twin_classes(), {}, "Merge '[09]' and '[09]'"),
    "copies": (copied(GOOD), {}, "Remove the 120 duplicate rows"),
    "no spread": ((np.eye(2).repeat(2, 0), [0, 0, 1, 1]), {}, "two different points"),
    "fewer ways": (drawn([20] * 3, 2), {"ways": 2}, "^For 9.%, label more points"),
    "certified": (GOOD, {"held_out": NEW, "target": 0.9}, "Nothing more is needed for 90%"),
    "few held out": (GOOD, {"held_out": drawn([3] * 3, 5, seed=1)}, "new held-out points"),
    "harder": (GOOD, {"held_out": drawn([99] * 3, 1, seed=1)}, "same source as the held-out"),
    "easier": (drawn([40] * 3, 2), {"held_out": NEW}, "certif|guarantee"),
    "held out, fewer ways": (GOOD, {"held_out": NEW, "ways": 2}, "it is certified"),
    "the file again": (GOOD, {"held_out": GOOD}, "not in the file"),
    "held-out copies": (GOOD, {"held_out": copied(NEW)}, "1,200 repeated held-out rows"),
    "a new label": (GOOD, {"held_out": drawn([30] * 4, 5, seed=1)}, "25.0% of the held-out"),
    "other spelling": (GOOD, {"held_out": (NEW[0], NEW[1].astype(str))}, "Spell the labels"),
    "a class left out": (GOOD, {"held_out": drawn([50] * 2, 5, seed=1)}, "leaves out 1 class"),
}


@functools.cache
def report_on(case):
    rows, options, _ = CASES[case]
    if held := options.get("held_out"):
        options = options | {"held_out": (Rows(held[0]), held[1])}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "WORK_BUDGET", 5e6)
        patch.setattr(plan, "MOST_BOUND_TASKS", 1)
        return build_report(*rows, source="pool", **options)


@pytest.mark.parametrize("case", CASES)
def test_the_next_step_fits_the_data(case):
    assert re.search(CASES[case][2], report_on(case).verdict.next_step)


def check_targets(report):
    held, forecast, rule = report.tested, report.forecast, report.classifier
    accuracy = held.observed if held else rule.accuracy
    for need, status, takes, held_out in judge_targets(report):
        assert not re.search(r"\b0 ", takes)
        assert (status is Status.CERTIFIED) == bool(held and held.lower >= need.accuracy)
        if status is Status.LIKELY_MET:
            assert min(rule.interval[0], accuracy) >= need.accuracy
        if status in (Status.IN_REACH, Status.PERHAPS_IN_REACH):
            assert accuracy < need.accuracy <= forecast.ceiling_interval[1]
        if status is Status.OUT_OF_REACH:
            assert max(accuracy, rule.accuracy) <= forecast.ceiling
            assert max(accuracy, forecast.ceiling_interval[1]) < need.accuracy
        if held_out:
            assert accuracy > need.accuracy
            assert held_out > (held.samples if held else 0)


def test_a_rule_that_beats_the_nearest_mean_is_not_judged_by_it():
    report = report_on("rings")
    assert report.forecast.ceiling_interval[1] < 0.6 < 0.9 < report.classifier.accuracy
    assert judge_targets(report)[0].status is Status.LIKELY_MET
    assert percent(report.classifier.accuracy) in report.verdict.accuracy
    opening = " ".join(dataclasses.astuple(report.verdict))
    assert not re.search("Merge|guessing|better embedding|unlabelled", opening)
    for figure in (report.accuracy, report.forecast.accuracy, report.forecast.ceiling):
        assert percent(figure) not in opening


@pytest.mark.parametrize("case", CASES)
def test_no_line_contradicts_another(case):
    report = report_on(case)
    check_targets(report)
    assert all(row.interval[0] <= row.accuracy <= row.interval[1] for row in report.per_class)
    held, weakest = report.certificate, report.verdict.weakest_classes
    assert ("held-out" in weakest) == (bool(report.tested) and len(held.per_class) > 1)
    mistakes = held and [c for c in held.per_class if c.accuracy < 1]
    rule = report.classifier
    assert ("too few" in weakest) == (case in ("two points each", "no spread"))
    assert ("no point" in weakest or "too few" in weakest) == (
        "too few" in weakest or not (mistakes if "held-out" in weakest else rule.most_confused)
    )
    meanings = {name: meaning for name, _, meaning in nearest_mean(report).rows}
    assert ("above the accuracy" in meanings["Bound"]) == (report.tight_bound > report.accuracy)

    # Targets that rise through every figure: the outlook never improves, and the advice agrees.
    order = ["certified", "likely met", "out of reach"]
    for target in (0.3, rule.accuracy, report.forecast.accuracy, held.lower if held else 0, 1):
        if math.isnan(report.forecast.accuracy):
            break
        # Whatever the forecast's search gave, even a count that the file already has.
        for shots, more in [(None, None), (1, 0)]:
            need = LabelsNeeded(target, shots, more, None)
            other = dataclasses.replace(report, labels_needed=[need], target=target)
            check_targets(other)
            step, status = verdict_of(other).next_step, judge_targets(other)[0].status
            assert "Nothing more" not in step or status is Status.CERTIFIED
            assert "better embedding" not in step or status.value not in order[:2]
            assert "should certify" not in step or status is Status.LIKELY_MET
    firm = [row.status.value for row in judge_targets(report) if row.status.value in order]
    assert firm == sorted(firm, key=order.index)


@pytest.mark.parametrize("case", CASES)
def test_only_a_certificate_of_the_real_classifier_is_called_a_guarantee(case):
    report = report_on(case)
    held, sentence = report.certificate, report.verdict.guarantee
    promised = re.findall(r"at least ([\d.]+)%", sentence)
    assert bool(promised) == bool(report.tested) == (not sentence.startswith("Nothing"))
    assert all(0 <= 100 * held.lower - float(floor) < 0.1 for floor in promised)
    assert ("held_out" in sentence) == (held is None)
    assert bool(held and 0 < held.samples <= held.rows_given / 2) == (case == "held-out copies")
    assert ("says nothing" in sentence) == (case in ("a class left out", "other spelling"))


def test_the_verdict_comes_first_and_the_papers_formula_last():
    report, screen = report_on("overlapping"), io.StringIO()
    show(report, Console(file=screen, width=500))
    verdict = json.loads(report.to_json())["verdict"]
    assert list(verdict) == ["accuracy", "guarantee", "weakest_classes", "next_step"]
    lines = screen.getvalue().splitlines()
    assert all(text in line for text, line in zip(verdict.values(), lines[2:6], strict=True))
    assert "Eq. 26" in lines[-1]
    page = render(report).partition("<body>")[2]
    assert page.index(verdict["next_step"]) < page.index("<h2")
    assert page.index("Eq. 26") > page.rindex("<h2")


def test_rounding_never_hides_a_mistake_or_a_success():
    assert list(map(percent, (0, 1e-5, 0.99999, 1))) == ["0.0%", "0.1%", "99.9%", "100.0%"]
