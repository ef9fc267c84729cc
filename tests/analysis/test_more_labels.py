"""`suggest`, which chooses the rows to label, and `partial_fit`, which adds them."""

import numpy as np
import pytest

from few_shot import Tasks
from wfsl_ext import InputError, PrototypeClassifier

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
    options = {"reject": 0.2, "reject_scope": "overall", "calibrate": True}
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
