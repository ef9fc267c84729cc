"""Near copies are told from honest neighbours, and repeats warn wherever they flatter a number."""

import pickle
import warnings

import numpy as np
import pytest
import torch

from wfsl_ext import EvidenceWarning, PrototypeClassifier, certify, evaluate, forecast, heads
from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis.evaluation import evaluate_pool
from wfsl_ext.guarantees.copies import duplicate_notes, first_copies, first_repeats
from wfsl_ext.report.build import build_report

pytestmark = pytest.mark.slow

POOLS = ["digits", "banking77-minilm", "cifarfs-dinov2", "omniglot-conv4"]
COPIES = {
    "exact": lambda points: points,
    "1e-6": lambda points: points + 1e-6 * np.random.default_rng(1).normal(size=points.shape),
    "float16": lambda points: points.astype(np.float16),
    "bfloat16": lambda points: torch.tensor(points).bfloat16().double().numpy(),
    "4 decimals": lambda points: points.round(4),
    "2% noise": lambda points: points + 0.02 * points.std(0) * noise(*points.shape, seed=7)[0],
}


def noise(size=100, width=32, classes=5, seed=0):
    return np.random.default_rng(seed).normal(size=(size, width)), np.arange(size) % classes


def twice(points, labels, copy="1e-6"):
    return np.r_[points, COPIES[copy](points)], np.r_[labels, labels]


def repeats(points, labels):
    return np.count_nonzero(first_repeats(as_pool(points, labels)) != np.arange(len(labels)))


@pytest.mark.parametrize("name", POOLS)
def test_real_pools_have_only_their_true_repeats_and_copies_are_found(name, pool_named):
    points, labels = pool_named(name)
    pool = as_pool(points, labels)
    assert np.mean(first_repeats(pool) != first_copies(pool)) < 0.001
    points = 0.977 * points.astype(np.float64)  # So that no type holds the values exactly.
    for copy in COPIES:
        found = (repeats(*twice(points, labels, copy)) - repeats(points, labels)) / len(labels)
        print(f"{name}, {copy}: found {found:.4f}")
        assert (1 if copy in ("exact", "1e-6") else 0.98) <= found < 1.002


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 0), (1e-200, 0), (1e200, 0), (1e-12, 1e-9), (1, 1e6)]
)
def test_one_near_copy_is_found_at_any_scale_and_offset(scale, offset):
    points, labels = noise()
    assert repeats(points * scale + offset, labels) == 0
    points[57] = COPIES["1e-6"](points)[2]
    pool = as_pool(points * scale + offset, labels)
    (note,) = duplicate_notes(pool, first_repeats(pool))
    assert note.endswith("row 57 (class 2) nearly equals row 2.")


@pytest.mark.parametrize("width", [2, 3, 8, 384])
@pytest.mark.parametrize(("size", "classes"), [(3, 3), (10, 5), (200, 5)])
def test_every_row_given_twice(size, classes, width):
    assert repeats(*twice(*noise(size, width, classes))) >= 0.99 * size


@pytest.mark.parametrize(
    ("classes", "size", "copy"),
    [(2, 5, "bfloat16"), (3, 4, "bfloat16"), (10, 2, "float16"), (77, 1, "float16"),
     (5, 5, "3 decimals"), (10, 2, "4 decimals")],
)  # fmt: skip
def test_rounded_copies_of_a_few_shots(classes, size, copy):
    for seed in range(5):
        points, labels = noise(classes * size, 384, classes, seed)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        copies = points.round(3) if copy == "3 decimals" else COPIES[copy](points)
        assert repeats(np.r_[points, copies], np.r_[labels, labels]) >= 0.9 * len(labels)


CLUSTERED = {
    "an unscaled column": lambda x, y, pick: np.c_[x, 3000 * y + 1000 * (pick < 0.5)],
    "a code for missing": lambda x, y, pick: np.c_[x, np.where(pick < 0.2, -9999, pick)],
}


@pytest.mark.parametrize(
    ("kind", "size"), [*((kind, 800) for kind in CLUSTERED), ("an unscaled column", 40)]
)
def test_independent_rows_in_clusters_are_not_copies(kind, size):
    points, labels = noise(size, 16, classes=4, seed=1)
    points = CLUSTERED[kind](points, labels, np.random.default_rng(2).random(size))
    assert repeats(points, labels) == 0
    assert repeats(np.r_[points, points + 1e-9], np.r_[labels, labels]) >= 0.95 * size


@pytest.mark.parametrize("width", [4, 16, 384])
@pytest.mark.parametrize(
    ("classes", "times"), [(3, [10] * 60), (20, [10] * 60), (5, [500] + [1] * 59)]
)
def test_noisy_copies_are_found_however_many_there_are(classes, times, width):
    points, labels = noise(60, width, classes)
    rows = np.arange(60).repeat(times)
    copies = points[rows] + 0.02 * noise(len(rows), width, seed=1)[0]
    assert len(rows) - repeats(copies, labels[rows]) in range(57, 61)


def test_noisy_copies_are_found_in_a_wide_class_among_tight_ones_and_the_reverse():
    points, labels = noise(3000, 24, classes=10)
    points *= np.where(labels == 0, 1, 0.02)[:, None]
    copies = points * (1 + 0.02 * noise(3000, 24, seed=1)[0])
    centers = noise(10, 24, seed=2)[0][labels]
    assert repeats(points + centers, labels) == 0
    assert 2990 < repeats(np.r_[points + centers, copies + centers], np.r_[labels, labels]) <= 3000


@pytest.mark.parametrize("axes", [1, 2])
def test_evenly_spaced_rows_are_not_copies(axes):
    for side in (8, 20, 33, 50, 64, 100, 150):
        points = np.indices([side] * axes).reshape(axes, -1).T.astype(float)
        labels = points[:, 0] < side / 2
        assert repeats(points, labels) == repeats(points @ noise(axes, seed=9)[0], labels) == 0


def test_rows_a_fifth_of_the_spread_apart_are_not_copies():
    points, labels = noise(200, 64)
    assert (
        repeats(np.r_[points, points + 0.3 * noise(200, 64, seed=1)[0]], np.r_[labels, labels]) == 0
    )


def test_a_crowd_of_near_copies_leads_back_to_its_first_row():
    points, labels = noise(3000)
    blank = np.arange(3000) % 13 < 4
    points[blank] *= 1e-6
    assert (first_repeats(as_pool(points, labels)) == np.where(blank, 0, np.arange(3000))).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_outliers_and_constant_columns_hide_nothing_and_invent_nothing(dtype):
    points, labels = noise(300)
    points[:, :20], points[7] = 3, 6e4
    rows = torch.tensor(points).to(dtype).T.contiguous().T
    assert repeats(rows, labels) == 0
    assert repeats(rows[[*range(300), 7, 8]], np.r_[labels, 2, 3]) == 2


@pytest.mark.parametrize("distance", [100, 1e8])
def test_one_far_class_does_not_make_the_others_copies(distance):
    points, labels = noise(200, 64, classes=4)
    assert repeats(points + distance * (labels == 3)[:, None], labels) == 0


@pytest.mark.parametrize("outlier", [1e9, 1e140, 1e308])
def test_one_far_row_does_not_make_the_others_copies(outlier):
    points, labels = noise(50)
    points[-1] = outlier
    assert repeats(points, labels) == 0


SHAPES = {
    "normal": lambda points, labels: points + labels[:, None],
    "skewed": lambda points, labels: np.exp(2 * points),
    "in a wide space": lambda points, labels: points @ noise(points.shape[1], seed=9)[0],
    "tight classes": lambda points, labels: (points * 10.0 ** -labels[:, None]) + labels[:, None],
}


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_neighbours_in_dense_data_of_few_dimensions_are_not_copies(shape, width):
    for seed, size in enumerate([20, 20, 200, 200, 2000, 20_000]):
        points, labels = noise(size, width, classes=4, seed=seed)
        # Twenty rows cannot show how dense they are, so a pair within reach counts as copies.
        assert repeats(SHAPES[shape](points, labels), labels) <= (size == 20)


@pytest.mark.filterwarnings("error::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("copy", COPIES)
def test_each_call_names_the_repeats_that_it_meets(copy):
    (points, labels), (new, _) = noise(), noise(seed=2)
    model, protos = PrototypeClassifier().fit(points, labels), noise(5, seed=3)[0]
    task = {"queries": 5, "episodes": 20}

    def calls(given):
        held, held_labels = given(new, labels)
        return {
            "count once in the forecast": lambda: forecast(held, held_labels),
            "flatter the accuracy": lambda: evaluate(held, held_labels, **task),
            "100 of the 200 rows of embeds": lambda: certify(held, protos, held_labels),
            "100 of the 200 rows of X": lambda: model.certify(held, held_labels),
        }

    for call in calls(lambda *clean: clean).values():
        call()
    for message, call in calls(lambda *clean: twice(*clean, copy)).items():
        with pytest.warns(EvidenceWarning, match=message) as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]

    model.bound(points)
    for call in (model.bound, model.certify):
        with pytest.warns(EvidenceWarning, match="100 of the 100 rows of X, .* given to fit"):
            call(COPIES[copy](points), labels)


def test_a_shot_that_is_its_own_prototype_is_not_held_out():
    points, labels = noise()
    with pytest.warns(EvidenceWarning, match="5 of the 100 rows .* copies of prototypes"):
        assert certify(points, points[:5], labels) == certify(points[5:], points[:5], labels[5:])


@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
def test_copies_change_neither_the_forecast_nor_the_bound():
    points, labels = noise(25)
    once, copied = (
        PrototypeClassifier().fit(*each) for each in (noise(25), twice(points, labels, "exact"))
    )
    assert copied.forecast().interval == forecast(points, labels).interval
    np.testing.assert_allclose(copied.bound(2 * points), once.bound(2 * points))


@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("options", [{}, {"head": heads.cosine, "imbalance": 2}])
@pytest.mark.parametrize("copy", ["exact", "2% noise"])
def test_copied_rows_buy_no_floor_for_new_classes(copy, options):
    """On pure noise, the truth is one half."""
    points, labels = noise(600, 128, classes=200)
    task = {"ways": 2, "shots": 3, "queries": 1, "episodes": 2000}
    result = evaluate(*twice(points, labels, copy), **task, **options)
    assert result.new_class_floor() < 0.5 < 0.7 < result.accuracy
    assert pickle.loads(pickle.dumps(result)).new_class_floor() == result.new_class_floor()


def test_copied_classes_buy_no_floor_either():
    points, labels = noise(400, classes=20)
    points += 9 * np.eye(32)[labels]
    task = {"ways": 2, "queries": 5, "episodes": 2000}
    copied = evaluate(np.r_[points, points], np.r_[labels, labels + 20], **task)
    assert 0.6 < copied.new_class_floor() <= evaluate(points, labels, **task).new_class_floor()
    same = evaluate(np.r_[points[::20], points[::20]], np.arange(40) // 20, **task)
    assert same.new_class_floor() == 0


def test_the_report_has_notes_in_place_of_warnings():
    points, labels = twice(*noise(40, classes=2))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        evaluate_pool(as_pool(points, labels), 2, 5, 5, 20, 0).new_class_floor()
        notes = build_report(points, labels, source="pool").notes
    assert any("(40, in 0, 1)" in note and "nearly equals" in note for note in notes)
