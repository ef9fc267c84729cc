"""The report's forecast, certificate and page."""

import base64
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import wfsl_ext
from wfsl_ext import InputError
from wfsl_ext.analysis.diagnostics import classes, plan
from wfsl_ext.analysis.forecasting import forecasts
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.report.build import build_report
from wfsl_ext.report.html import render

pytestmark = pytest.mark.slow

HOSTILE = ["<script>alert(1)</script>", r"$\frac{$", "$5 to $9", "a\x00\x1b&amp;", "猫", "_x"]


@pytest.fixture(autouse=True)
def _small_budget(monkeypatch):
    monkeypatch.setattr(plan, "WORK_BUDGET", 1e8)
    monkeypatch.setattr(plan, "MOST_BOUND_TASKS", 20)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def plots(self):
        """The texts of each."""
        images = (base64.b64decode(address.partition(",")[2]) for address in self.addresses)
        roots = map(ElementTree.fromstring, images)
        return [[node.text for node in root.findall(".//{*}text")] for root in roots]


def pool(sizes, separation=1.0, width=8):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    means = separation * rng.normal(size=(len(sizes), width))
    return means[labels] + rng.normal(size=(len(labels), width)), labels


def test_without_held_out_rows_it_says_how_to_get_a_certificate():
    report = build_report(*pool([50, 50, 50]), source="pool")
    fields = json.loads(report.to_json())
    assert fields["certificate"] is None
    assert [need["held_out"] for need in fields["labels_needed"]] == [None] * 4
    assert "give new labelled points as held_out" in report.verdict.guarantee


def test_the_labels_to_collect():
    points, labels = pool([4, 6, 30], separation=0.35, width=200)
    forecast = wfsl_ext.forecast(points, labels)
    target = forecast.at(20).accuracy
    report = build_report(points, labels, source="pool", target=target)
    assert report.forecast.accuracy == forecast.accuracy
    (need,) = (need for need in report.labels_needed if need.accuracy == target)
    assert (need.shots, need.more_labels) == (20, 16 + 14)
    with pytest.raises(InputError, match=r"^target must be a fraction"):
        build_report(points, labels, source="pool", target=90)


def test_margins_distances_and_curves():
    points, labels = pool([12] * 6, separation=0.7)
    report = build_report(points, labels, source="pool", ways=3, curves=True)
    means = points.reshape(6, 12, -1).mean(1)
    between = cdist(means, means) + np.diag([np.inf] * 6)
    assert [row.nearest for row in report.per_class] == between.argmin(1).tolist()
    assert [row.margin for row in report.per_class] == pytest.approx(between.min(1) / 2)
    pair, grid = report.most_confused[0], report.curves.confusions
    table = wfsl_ext.class_distances(points, labels, p=2, ground_cost="euclidean")
    assert pair.distance == pytest.approx(table[pair.label, pair.mistaken_for].item())
    assert (grid.labels[:2], grid.shares[0][1]) == ([pair.label, pair.mistaken_for], pair.share)
    assert np.sum(grid.shares, axis=1) == pytest.approx(1)

    assert [point.shots for point in report.curves.by_shots] == [1, 2, 3, 5, 10]
    for point in report.curves.by_shots:
        truth = wfsl_ext.evaluate(points, labels, ways=3, shots=point.shots, queries=2).accuracy
        assert point.bound < point.accuracy == pytest.approx(truth, abs=0.03)


def test_small_tasks_among_very_many_classes_skip_the_quadratic_work(monkeypatch):
    monkeypatch.setattr(forecasts, "_ENOUGH_CLASSES", 30)
    monkeypatch.setattr(classes, "WORK_BUDGET", 1e4)
    report = build_report(*pool([20] * 60), source="pool", ways=5)
    (at_five,) = (point for point in report.forecast.by_shots if point.shots == 5)
    assert at_five.interval[0] < report.accuracy < at_five.interval[1]
    page = Page(render(report))
    assert len(page.plots()) == 1
    assert any("Margins are left out" in text for text in page.texts)


def test_the_page_is_whole_and_its_labels_stay_text(wfsl, tmp_path):
    points, labels = pool([12] * 6, separation=0.3)
    path, out = tmp_path / "<b>.npz", tmp_path / "page.html"
    np.savez(path, embeddings=points, labels=np.array(HOSTILE)[labels])
    with matplotlib.rc_context({"text.usetex": True}):
        status, text, err = wfsl("report", path, "--html", out)
        assert matplotlib.rcParams["text.usetex"]
    assert (status, err) == (0, "")
    page = Page(out.read_text("utf-8"))
    assert not page.tags & {"script", "link", "b"}
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)
    shots, radii, confusions = page.plots()
    assert {"measured accuracy", "bound", "forecast, with its 95% interval"} <= set(shots)
    shown = {label.replace("\x00\x1b", r"\x00\x1b") for label in HOSTILE}
    assert shown <= set(page.texts) & set(confusions)
    assert len(shown & set(radii)) == 3
    assert all(label in text for label in shown)


def test_400_classes_name_only_the_weakest_in_the_plots():
    points, labels = pool([7] * 400)
    names = np.char.add("a class with a name that is far too long, number ", labels.astype(str))
    page = Page(render(build_report(points, names, source="pool", curves=True)))
    assert set(names) <= set(page.texts)
    _, radii, confusions = ([text for text in plot if "…" in text] for plot in page.plots())
    assert (len(set(radii)), len(set(confusions))) == (8, 16)


@pytest.mark.parametrize(
    ("points", "plots"),
    [(np.eye(2).repeat(2, 0), 2), (np.zeros((4, 2)), 3), (1e200 * pool([2, 2], 99)[0], 2)],
    ids=["no spread", "all equal", "huge"],
)
def test_the_least_data_gives_a_page_that_says_what_is_unknown(points, plots):
    held_out = Rows(points[1:3] / 2), np.array([0, 1])
    report = build_report(points, [0, 0, 1, 1], source="pool", curves=True, held_out=held_out)
    page = Page(render(report))
    assert len(page.plots()) == plots
    assert any("Too few held-out points" in text for text in page.texts)
    fields = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert fields["certificate"]["lower"] < 0.25
    assert fields["forecast"]["interval"][0] < 0.3


def test_a_report_without_curves_has_a_page_and_the_same_one_each_time():
    report = build_report(*pool([9, 9]), source="pool")
    assert render(report) == render(report)
    assert len(Page(render(report)).plots()) == 2
