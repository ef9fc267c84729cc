"""Certificates and thresholds, under default settings, when held-out rows are not all new."""

import csv

import numpy as np
import pytest
from scipy.stats import binom

from few_shot import Tasks
from wfsl_ext import Encoder, PrototypeClassifier, certify
from wfsl_ext._core.tail_bounds import clopper_pearson
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.guarantees.copies.texts import repeated_texts, text_digests

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")]

KINDS = ["rejection", "pasted", "noisy", "edited", "edited shots", "true repeats"]
EDITS = ["{}", "Re: {}", "{} Thanks!", "Hi, {} Sent from phone", "FWD {}"]


def embedded(tasks, rows, edits=None):
    """Each row has a text of its own. An edit moves its vector too far for that to give it away."""
    edits = np.zeros(len(rows), int) if edits is None else edits
    texts = [
        EDITS[e].format(f"what about message {row}?") for row, e in zip(rows, edits, strict=True)
    ]
    points = np.where(edits[:, None] > 0, tasks.noisy(tasks.points[rows], 0.2), tasks.points[rows])
    return Rows(points, text_digests(texts)), tasks.labels[rows]


def held_out(kind, tasks, shots, traffic):
    drawn = tasks.random.choice(traffic, 300 if kind in ("rejection", "true repeats") else 60)
    if kind in ("rejection", "true repeats"):
        return tasks[drawn]
    if kind == "edited shots":
        return embedded(tasks, np.r_[drawn, shots.repeat(4)], np.r_[[0] * 60, [1, 2, 3, 4] * 50])
    if kind == "edited":
        order = tasks.random.permutation(300)
        return embedded(tasks, drawn.repeat(5)[order], order % 5)
    points, labels = tasks[np.tile(drawn, 10)]
    return tasks.noisy(points, 0.02 * (kind == "noisy")), labels


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "heavy tails"])
def test_each_promise_is_false_in_at_most_one_draw_in_twenty(name, kind, pool_named, draws):
    """The traffic is a finite set of rows, so the truth can be counted."""
    tasks, false, gaps, shares = Tasks(name, pool_named), [], [], []
    for _ in range(draws // 2):
        shots, traffic = tasks.draw(10, 5)
        if kind == "true repeats":
            traffic = np.r_[traffic, [tasks.random.choice(traffic)] * (len(traffic) // 2)]
        model = PrototypeClassifier(reject=0.2 if kind == "rejection" else None)
        model.fit(*embedded(tasks, shots))
        points, labels = tasks[traffic]
        wrong, given = model.predict(points) != labels, held_out(kind, tasks, shots, traffic)
        gaps.append(1 - wrong.mean() - model.certify(*given).lower)
        answered = model.fit_threshold(*given, error=0.15).answers(points)
        false.append([gaps[-1] < 0, wrong[answered].sum() > 0.15 * answered.sum()])
        shares.append(answered.mean())
    print(f"false: {np.mean(false, 0)}; gap {np.mean(gaps):.3f}; answers {np.mean(shares):.3f}")
    assert np.sum(false, 0).max() <= binom.ppf(0.99, len(false), 0.05)
    # Every copy of a wrong row counts, so ten copies of each cost much.
    assert np.mean(gaps) < (0.6 if kind in ("pasted", "noisy", "edited") else 0.3)


@pytest.mark.parametrize("shift", [0, 0.01])
@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "omniglot-conv4"])
def test_pasting_never_raises_a_certificate(name, noise, shift, pool_named):
    """With more classes than rows, most classes are nothing but one row's copies."""
    tasks = Tasks(name, pool_named)
    shots, rest = tasks.draw(len(tasks.members), 1)
    model, rows = PrototypeClassifier().fit(*tasks[shots]), tasks.random.permutation(rest)[:60]
    points, labels = tasks[np.tile(rows, 10)]
    points = np.r_[points[:60], tasks.noisy(points[60:], noise)]
    honest = model.certify(*tasks[rows], shift=shift).lower
    assert model.certify(points, labels, shift=shift).lower <= honest + 1e-9
    assert certify(points, model.prototypes_, labels, shift=shift).lower <= honest + 1e-9


@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "omniglot-conv4"])
def test_noisy_copies_of_a_class_of_one_are_still_that_one(name, pool_named):
    tasks = Tasks(name, pool_named)
    shots, rest = tasks.draw(10, 1)
    points, labels = tasks[shots.repeat(10)]
    model, points = PrototypeClassifier().fit(*tasks[shots]), tasks.noisy(points)
    assert model.certify(points, labels).samples == 0
    assert certify(points, model.prototypes_, np.searchsorted(model.classes_, labels)).samples == 0
    assert model.fit(points, labels).predict_set(tasks.points[rest]).all()


@pytest.mark.parametrize("width", [3, 16, 384])
def test_tight_classes_with_some_wrong_labels_keep_their_credit(width):
    random, labels = np.random.default_rng(0), np.arange(600) % 3
    points = 10 * np.eye(width)[labels] + 0.1 * random.normal(size=(600, width))
    model = PrototypeClassifier().fit(points[:15], labels[:15])
    labels[::10] = (labels[::10] + 1) % 3
    assert model.certify(points[15:], labels[15:]).samples > 575


@pytest.mark.parametrize(
    ("first", "second", "repeats"),
    [
        ("Hello!", "hello", True),
        ("I don\u2019t know", "i dont   KNOW...", True),
        ("where is my parcel", "Re: where is my parcel? Sent from home", True),
        ("Hi, where is my parcel", "where is my parcel", True),
        ("我的包裹在哪里", "你好\uff0c我的包裹在哪里", True),
        ("where is my parcel", "Re: where is my parcel? Sent from my phone", False),
        (
            "Ticket 1: I was charged twice for the very same order",
            "Fwd I was charged twice for the very same order",
            True,
        ),
        ("how do I get a card", "how do I get a refund", False),
        ("where is it", "where is it now", False),
        ("where is my parcel", "where is my other parcel", False),
        ("काम", "कम", False),
        ("👍", "👎", False),
        ("?", "\ud800", False),
    ],
)
def test_which_texts_repeat_each_other(first, second, repeats):
    rows, others = repeated_texts(text_digests([first, second]))
    assert (rows != others).any() == repeats


@pytest.mark.parametrize("name", ["banking77", "hwu64"])
def test_honest_texts_keep_their_credit(name, public_data, pretrained):
    encoder, splits = Encoder("all-MiniLM-L6-v2", cache=True), []
    for split in ("train_5", "test"):
        with open(public_data() / "texts" / name / f"{split}.csv", encoding="utf-8") as file:
            texts, labels = zip(
                *((r["text"], r["label"]) for r in csv.DictReader(file)), strict=True
            )
        splits.append((texts, labels))
    model, size = PrototypeClassifier(encoder=encoder).fit(*splits[0]), len(splits[1][1])
    unsearched = clopper_pearson(round(model.score(*splits[1]) * size), size, 0.05)
    lower = model.certify(*splits[1]).lower
    print(f"{unsearched:.4f} with every row, and {lower:.4f} with no credit for repeats")
    assert unsearched - 0.01 <= lower <= unsearched
