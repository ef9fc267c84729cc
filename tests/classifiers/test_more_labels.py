"""`suggest`, which chooses the rows to label, and `partial_fit`, which adds them."""

import numpy as np
import pytest

from few_shot import Tasks, at_most, gaussian_pool
from wfsl_ext import EvidenceWarning, InputError, PrototypeClassifier, forecast

pytestmark = pytest.mark.slow

POINTS = np.random.default_rng(0).normal(size=(24, 3))


@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "cifarfs-dinov2"])
def test_suggested_labels_beat_random_ones(name, pool_named, draws):
    tasks, scores = Tasks(name, pool_named), []
    for _ in range(draws // 2):
        shots, rest = tasks.draw(10, 2)
        unlabelled, unseen = np.array_split(tasks.random.permutation(rest), 2)
        by_chance = PrototypeClassifier().fit(*tasks[np.r_[shots, unlabelled[:30]]])
        model = PrototypeClassifier().fit(*tasks[shots])
        for _ in range(6):
            chosen = model.suggest(tasks.points[unlabelled], 5)
            model.partial_fit(*tasks[unlabelled[chosen]])
            unlabelled = np.delete(unlabelled, chosen)
        scores.append([each.score(*tasks[unseen]) for each in (model, by_chance)])
    suggested, by_chance = np.mean(scores, axis=0)
    print(f"{suggested:.3f} with suggested labels, and {by_chance:.3f} with random ones")
    assert suggested >= by_chance + 0.02


@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize(("shots", "count"), [(2, 30), (5, 50)])
@pytest.mark.parametrize("name", ["digits", "banking77-minilm", "cifarfs-dinov2"])
def test_the_forecast_after_suggested_labels(name, shots, count, pool_named, draws):
    tasks, covered, errors = Tasks(name, pool_named), [], []
    for _ in range(draws // 4):
        fitted, rest = tasks.draw(10, shots)
        unlabelled, unseen = np.array_split(tasks.random.permutation(rest), 2)
        model = PrototypeClassifier().fit(*tasks[fitted])
        model.partial_fit(*tasks[unlabelled[model.suggest(tasks.points[unlabelled], count)]])
        truth, found = model.score(*tasks[unseen]), model.forecast()
        covered.append(found.interval[0] <= truth <= found.interval[1])
        errors.append(found.accuracy - truth)
    print(f"covers {np.mean(covered):.3f}, with a mean error of {np.mean(errors):+.3f}")
    assert at_most(np.logical_not(covered), 0.05)
    assert abs(np.mean(errors)) < 0.06


def test_partial_fit_knows_the_rows_that_were_suggested_though_they_are_embedded_again():
    points, labels = gaussian_pool([40] * 3, width=32, separation=0.4)
    model = PrototypeClassifier().fit(points[:20], labels[:20])
    rows = np.r_[:20, 40 + model.suggest(points[40:], 9), 20:25]
    again = (points[rows] + 1e-6).astype(np.float32)
    model.partial_fit(again[20:], labels[rows[20:]])
    given, marks = (np.r_[points[:20], again[20:]], labels[rows]), rows >= 40
    told = PrototypeClassifier().fit(*given, suggested=marks)
    assert model.forecast() == told.forecast() == forecast(*given, suggested=marks)
    assert model.forecast() != forecast(*given)
    fair = PrototypeClassifier().fit(given[0][~marks], given[1][~marks])
    assert (model.p_values(points) == fair.p_values(points)).all()
    assert (model.predict(points) == PrototypeClassifier().fit(*given).predict(points)).all()


@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
def test_a_common_input_that_was_suggested_once_still_counts_when_it_recurs():
    points, labels = gaussian_pool([20] * 3, width=32)
    model = PrototypeClassifier(reject=0.05).fit(points, labels)
    hello = model.prototypes_[[1]] + 2
    assert model.rejects(hello).all()
    model.suggest(hello, 1)
    model.partial_fit(hello, [0]).partial_fit(hello.repeat(30, 0), [0] * 30)
    assert model.predict_set(hello)[0, 0]
    assert not model.rejects(hello).any()


def test_a_saved_file_does_not_hold_the_suggested_rows(tmp_path):
    points, labels = gaussian_pool([200] * 3, width=384)
    model = PrototypeClassifier().fit(points[:30], labels[:30])
    model.suggest(points[30:], 500)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.5 * points[:30].nbytes


def test_a_class_that_only_suggested_rows_show_is_in_every_set():
    labels = np.minimum(np.arange(24) // 10, 2)
    model = PrototypeClassifier().fit(POINTS, labels, suggested=labels == 2)
    with pytest.warns(EvidenceWarning, match="class 2"):
        assert model.predict_set(3 * POINTS, 0.5)[:, 2].all()


def test_classes_take_turns_and_copies_come_last():
    model = PrototypeClassifier().fit([[0], [10], [20]], ["a", "b", "c"])
    rows = [[4.9], [4.9], [4.8], [10], [17], [7], [-50]]
    assert model.suggest(rows, 7).tolist() == [0, 4, 5, 2, 6, 3, 1]
    assert model.suggest(rows, 2).tolist() == [0, 4]
    for count, message in [(8, "there are 7 rows"), (-1, "at least 0")]:
        with pytest.raises(InputError, match=message):
            model.suggest(rows, count)


@pytest.mark.parametrize("labels", [[5, 1, -9], ["b", "c", "a longer one"], [2**62 + 1, 1, -2]])
def test_partial_fit_is_fit_on_all_the_points(labels):
    labels = labels[:2] * 6 + labels[1:] * 6
    options = {"reject": 0.2}
    whole, model = PrototypeClassifier(**options), PrototypeClassifier(**options)
    # NumPy would join unsigned and signed integers as floats, and round the large one.
    model.partial_fit(POINTS[:12], np.array(labels[:12], np.uint64 if 1 in labels else None))
    model.partial_fit(POINTS[12:], labels[12:])
    whole.fit(POINTS, labels)
    assert model.classes_.tolist() == sorted(set(labels))
    for method in ("predict", "predict_proba", "p_values"):
        assert (getattr(model, method)(2 * POINTS) == getattr(whole, method)(2 * POINTS)).all()


def test_a_refused_call_loses_nothing():
    model = PrototypeClassifier(reject=0.2).fit(POINTS, [0, 1] * 12)
    before = model.predict(2 * POINTS)
    for call, message in [
        (lambda: model.partial_fit(POINTS[:1], ["0"]), "classes are numbers, but y"),
        (lambda: model.partial_fit(POINTS[:1], [-1]), "-1 is a class"),
        (lambda: model.partial_fit(POINTS[:1], [2], classes=[0, 1]), "not in classes: 2"),
        (lambda: model.partial_fit(POINTS[:1, :2], [0]), "2 features"),
        (lambda: model.fit(POINTS[:, :2], [0]), "y has 1 labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert (model.predict(2 * POINTS) == before).all()
