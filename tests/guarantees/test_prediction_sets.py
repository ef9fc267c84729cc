"""Prediction sets and overall rejection, against their definitions and by simulation."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from few_shot import AWKWARD, REAL, Tasks, at_most
from wfsl_ext import EvidenceWarning, InputError, PrototypeClassifier
from wfsl_ext.guarantees.shots import Shots
from wfsl_ext.guarantees.swap import rejection
from wfsl_ext.guarantees.swap import sets as prediction_sets
from wfsl_ext.guarantees.swap.class_points import ClassPoints
from wfsl_ext.guarantees.swap.promises import ShotPromises

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")]

SIZES = [[5, 5, 5, 5], [2, 3, 9, 30], [1, 4, 6, 7], [12], [3, 8], [2, 2, 2, 2, 2, 2], [3] * 70]
SKEWED = [2, 2, 3, 3, 4, 5, 6, 8, 10, 10]


def some_points(sizes, kind, count=30):
    random = np.random.default_rng(len(sizes))
    labels = np.arange(len(sizes)).repeat(sizes)
    width = 40 if len(sizes) > 60 else 3  # Many wide classes take the kernel's other path.
    centers = random.normal(size=(len(sizes), width))
    every = centers[np.r_[labels, random.integers(len(sizes), size=count)]]
    every += random.standard_t(3, every.shape) * 0.7
    every = np.round(every / 2) * 0.1 + 0.3 if kind == "ties" else every
    return every[:-count], labels, every[-count:]


def scores_by_definition(points, labels, score):
    size = np.bincount(labels)[labels]
    means = [points[labels == c].mean(0) for c in range(labels.max() + 1)]
    squares, rows = cdist(points, means, "sqeuclidean"), np.arange(len(points))
    own = np.where(size > 1, squares[rows, labels] * (size + 1) / np.maximum(size - 1, 1), np.inf)
    squares[rows, labels] = np.inf
    return score(own, squares.min(1)) if len(means) > 1 else own


def p_by_swapping(points, labels, queries, score):
    """Really puts each query in a shot's place, and recomputes everything."""
    places = ClassPoints(points, labels).starts.numpy().copy()
    places[np.bincount(labels) > 1] = ClassPoints(points, labels).swapped
    values = np.empty((len(queries), len(places)))
    for q, c in np.ndindex(values.shape):
        swapped = points.copy()
        swapped[places[c]] = queries[q]
        scores = scores_by_definition(swapped, labels, score)
        values[q, c] = np.mean(scores >= scores[places[c]] - 1e-12)
    return values


def p_of_both_readings(points, labels, queries, score):
    once = np.sort(np.unique(np.c_[points, labels], axis=0, return_index=True)[1])
    readings = [slice(None)] if len(once) == len(labels) else [slice(None), once]
    values = [p_by_swapping(points[rows], labels[rows], queries, score) for rows in readings]
    return np.max(values, axis=0), np.bincount(labels[once]) == 1


@pytest.mark.parametrize("kind", ["distinct", "ties"])
@pytest.mark.parametrize("sizes", SIZES, ids=lambda sizes: str(sizes[:4]))
def test_p_values_and_sets_are_those_of_a_real_swap(sizes, kind):
    points, labels, queries = some_points(sizes, kind, 3 if len(sizes) > 60 else 30)
    expected, single = p_of_both_readings(points, labels, queries, np.subtract)
    expected[:, single] = 1
    for scale, offset in [(1, 0), (1e-200, 0), (1e200, 0), (1, 1e3)]:
        model = PrototypeClassifier().fit(points * scale + offset, labels)
        assert (model.p_values(queries * scale + offset) == expected).all()
    for error in (0.05, 0.1, 1 / 6, 0.5):
        assert (model.predict_set(queries + offset, error) == (expected > error)).all()


@pytest.mark.parametrize("kind", ["distinct", "ties"])
@pytest.mark.parametrize("sizes", [*SIZES[:-1], [1] * 9, [60, 200]], ids=str)
def test_overall_rejection_is_that_of_a_real_swap_or_a_little_milder(sizes, kind):
    points, labels, queries = some_points(sizes, kind, 100)
    values, _ = p_of_both_readings(points, labels, queries, np.minimum)
    for share in (0.05, 0.2, 0.5):
        model = PrototypeClassifier(reject=share).fit(points, labels)
        expected, rejected = (values <= share).all(1), model.rejects(queries)
        assert (rejected <= expected).all()
        assert (rejected < expected).sum() <= (0 if len(sizes) <= 2 else 5)
        assert [model.rejects(query[None])[0] for query in queries[:9]] == list(rejected[:9])


@pytest.mark.parametrize("kind", ["distinct", "ties"])
@pytest.mark.parametrize("sizes", [*SIZES[:-1], [60, 200]], ids=str)
def test_rejection_by_the_own_distance_is_that_of_a_real_swap(sizes, kind):
    points, labels, queries = some_points(sizes, kind, 100)
    values, single = p_by_swapping(points, labels, queries, lambda own, _: own), np.equal(sizes, 1)
    for share in (0.05, 0.2, 0.5):
        stored = ShotPromises(Shots(points, labels), share, by_own_distance=True)
        expected, rejected = (values <= share).all(1), stored.rejects(torch.tensor(queries)).numpy()
        if single.any():  # What lies near the only point of a class is accepted too.
            assert (rejected <= expected).all()
            assert not stored.rejects(torch.tensor(points[single[labels]])).any()
        else:
            assert (rejected == expected).all()


def split_conformal_sets(points, labels, queries, error, calibrating):
    positions = np.unique(labels, return_inverse=True)[1].reshape(-1, 5)
    by_class = points.astype(float).reshape(len(positions), 5, -1)[np.argsort(positions[:, 0])]
    means = by_class[:, calibrating:].mean(1)

    def scores(rows):
        squares = cdist(rows, means, "sqeuclidean")
        first, second = np.sort(squares)[:, :2].T[..., None]
        return squares - np.where(squares == first, second, first)

    aside = scores(by_class[:, :calibrating].reshape(-1, points.shape[1]))
    aside = aside[np.arange(len(aside)), np.arange(len(means)).repeat(calibrating)]
    return (1 + (aside >= scores(queries)[..., None]).sum(-1)) / (len(aside) + 1) > error


def missed(model, points, labels, error):
    return 1 - model.predict_set(points, error)[labels[:, None] == model.classes_].mean()


@pytest.mark.parametrize("shots", [5, SKEWED], ids=["equal", "skewed"])
@pytest.mark.parametrize("name", REAL + AWKWARD)
def test_sets_keep_their_promise(name, shots, pool_named, draws):
    tasks, misses = Tasks(name, pool_named), []
    for _ in range(draws):
        fitted, queries = tasks.draw(20 if shots == 5 else 10, shots, shots)
        misses.append(missed(PrototypeClassifier().fit(*tasks[fitted]), *tasks[queries], 0.1))
    print(f"covers {1 - np.mean(misses):.3f} over {draws} draws")
    assert at_most(misses, 0.1)


@pytest.mark.parametrize("name", REAL)
def test_sets_are_smaller_than_split_conformal_ones(name, pool_named, draws):
    tasks, sizes = Tasks(name, pool_named), []
    for _ in range(draws // 2):
        fitted, rows = tasks.draw(20, 5, 3)
        queries = tasks.points[rows]
        ours = PrototypeClassifier().fit(*tasks[fitted]).predict_set(queries, 0.05)
        split = [split_conformal_sets(*tasks[fitted], queries, 0.05, aside) for aside in (2, 3)]
        sizes.append([sets.sum(1).mean() for sets in (ours, *split)])
    ours, *split = np.mean(sizes, axis=0)
    print(f"mean size {ours:.3f}, and {min(split):.3f} for the better split")
    assert ours < min(split)


@pytest.mark.parametrize("name", ["digits", *AWKWARD])
def test_with_many_labels_sets_keep_their_promise(name, pool_named, monkeypatch, draws):
    monkeypatch.setattr(prediction_sets, "MOST_SWAPPED", 0)
    tasks, shots, misses = Tasks(name, pool_named), [1, 2, 3, 5, 9, 20, 50, 60], []
    for _ in range(draws):
        fitted, queries = tasks.draw(8, shots, shots)
        misses.append(missed(PrototypeClassifier().fit(*tasks[fitted]), *tasks[queries], 0.2))
    assert at_most(misses, 0.2)
    assert name == "repeated rows" or np.mean(misses) > 0.15


def test_many_labels_sorted_within_their_classes():
    random, labels = np.random.default_rng(0), np.arange(3).repeat([30_000, 8000, 2000])
    noise, new_noise = random.standard_t(3, (2, len(labels), 2))
    noise = noise[np.lexsort((np.abs(noise).sum(1), labels))]
    model = PrototypeClassifier(reject=0.01)
    model.fit(noise + labels[:, None], labels)
    queries = new_noise + labels[:, None]
    assert missed(model, queries, labels, 0.1) == pytest.approx(0.1, abs=0.01)
    assert (model.predict_set(queries) == (model.p_values(queries) > 0.1)).all()
    assert 0.003 < model.rejects(queries).mean() < 0.0115


@pytest.mark.parametrize("most_swapped", [2048, 0], ids=["swap", "split"])
@pytest.mark.parametrize("shots", [5, [1, *SKEWED[1:-1], 10]], ids=["equal", "skewed"])
@pytest.mark.parametrize("name", REAL[1:] + AWKWARD)
def test_rejection_keeps_its_promise(name, shots, most_swapped, pool_named, monkeypatch, draws):
    monkeypatch.setattr(rejection, "MOST_SWAPPED", most_swapped)
    tasks, lost, caught = Tasks(name, pool_named), [], []
    share = 0.25 if not most_swapped else 0.05 if shots == 5 else 0.1
    for _ in range(draws if most_swapped else draws // 2):
        fitted, queries = tasks.draw(10, shots, shots)
        model = PrototypeClassifier(reject=share).fit(*tasks[fitted])
        strangers = tasks.random.choice(tasks.strangers(fitted), 50)
        rejected = model.rejects(tasks.points[np.r_[strangers, queries]])
        caught.append(rejected[:50].mean())
        lost.append(rejected[50:].mean())
    print(f"loses {np.mean(lost):.3f} of members, and catches {np.mean(caught):.3f} of strangers")
    assert at_most(lost, share)
    assert np.mean(caught) > {"banking77-minilm": 0.35, "omniglot-conv4": 0.75}.get(name, -1)


def unfair_shots(kind, tasks):
    """A classifier whose shots are no plain random sample, and queries in their proportions."""
    sizes = [1, 1, *[5] * 8] if kind == "classes of one" else 5
    shots, queries = tasks.draw(10, sizes, np.multiply(sizes, 2))
    points, labels = tasks[shots]
    model, asked = PrototypeClassifier(reject=0.1), tasks[queries]
    if kind == "true repeats":  # In each class, one input is a third of the traffic.
        common = asked[0][::10].copy()
        for rows, own in (points, np.arange(50) // 5), (asked[0], np.arange(100) // 10):
            recurs = tasks.random.random(len(rows)) < 1 / 3
            rows[recurs] = common[own[recurs]]
    elif kind.endswith("copies"):
        rows = np.arange(50).repeat(3) if kind != "uneven copies" else np.r_[:50, [0, 5, 10] * 20]
        points, labels = tasks.noisy(points[rows], 0.02 * (kind != "copies")), labels[rows]
    model.fit(points, labels)
    if kind == "suggested":
        rest = np.setdiff1d(np.flatnonzero(np.isin(tasks.labels, labels)), np.r_[shots, queries])
        model.partial_fit(*tasks[rest[model.suggest(tasks.points[rest], 40)]])
    return model, *asked


@pytest.mark.parametrize(
    "kind",
    ["copies", "noisy copies", "uneven copies", "true repeats", "suggested", "classes of one"],
)
@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "heavy tails"])
def test_sets_and_rejection_keep_their_promise_on_unfair_shots(name, kind, pool_named, draws):
    tasks, misses, lost = Tasks(name, pool_named), [], []
    for _ in range(draws // 2):
        model, points, labels = unfair_shots(kind, tasks)
        misses.append(missed(model, points, labels, 0.1))
        lost.append(model.rejects(points).mean())
    print(f"sets miss {np.mean(misses):.3f}, and rejection loses {np.mean(lost):.3f}")
    assert at_most(misses, 0.1)
    assert at_most(lost, 0.1)
    assert min(np.mean(misses), np.mean(lost)) > 0.01


def test_each_class_keeps_its_promise_with_copies(pool_named, draws):
    tasks, lost = Tasks("digits", pool_named), []
    for _ in range(draws // 2):
        shots, queries = tasks.draw(2, 9, 20)
        model = PrototypeClassifier(reject=0.1, reject_scope="class").fit(*tasks[shots.repeat(5)])
        lost.append(model.rejects(tasks.points[queries]).mean())
    assert at_most(lost, 0.1)
    assert np.mean(lost) > 0.02


@pytest.mark.filterwarnings("error::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("small", [1, 2, 3])
def test_a_small_class_does_not_switch_overall_rejection_off(small):
    points, labels, _ = some_points([small, 20 - small], "distinct")
    model, far = PrototypeClassifier(reject=0.05), [[1e3] * 3, [1e300] * 3]
    assert model.fit(points, labels).predict(far).tolist() == [-1, -1]
    with pytest.warns(EvidenceWarning, match="takes 20 points in all"):
        assert not model.fit(points[:-1], labels[:-1]).rejects(far).any()


@pytest.mark.parametrize("most_swapped", [0, 2048])
def test_what_few_points_cannot_do_is_said(most_swapped, monkeypatch):
    monkeypatch.setattr(prediction_sets, "MOST_SWAPPED", most_swapped)
    points, labels, queries = some_points([1, 8, 8], "distinct")
    model = PrototypeClassifier().fit(points, labels)
    with pytest.warns(EvidenceWarning, match="Label more points of class 0"):
        assert model.predict_set(queries, 0.4)[:, 0].all()
    with pytest.warns(EvidenceWarning, match="some classes are in every set"):
        assert model.predict_set([*queries, [1e300] * 3], 0.05).all()
    with pytest.raises(InputError, match="needs a class with two points"):
        model.fit(np.eye(3), [0, 1, 2]).predict_set(queries)
    with pytest.warns(EvidenceWarning, match="two distinct, unsuggested points"):
        assert model.fit(np.eye(3).repeat(4, 0), np.arange(12) // 4).predict_set(queries).all()


def test_many_classes_of_one_reject_nothing_and_say_so():
    points = np.random.default_rng(0).normal(size=(2100, 8))
    with pytest.warns(EvidenceWarning, match="nothing will be rejected"):
        model = PrototypeClassifier(reject=0.05).fit(points, np.arange(2100))
    assert model.predict(points[:3]).tolist() == [0, 1, 2]
