"""`compare`: the paired difference, and how often its class interval holds the true one."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import wfsl_ext
from few_shot import REAL, Tasks, awkward_pool
from wfsl_ext import EvidenceWarning, InputError

pytestmark = pytest.mark.slow

POINTS, LABELS = load_digits(return_X_y=True)


def test_it_is_the_difference_of_two_evaluations():
    options = {"ways": 3, "shots": 2, "queries": 4, "episodes": 300, "seed": 5}
    a, b = (wfsl_ext.evaluate(each, LABELS, **options) for each in (POINTS, POINTS[:, :40]))
    result = wfsl_ext.compare(POINTS, POINTS[:, :40], LABELS.astype(str), **options)
    assert result.accuracies == (a.accuracy, b.accuracy)
    differences = a.episode_accuracy - b.episode_accuracy
    half_width = 1.96 * differences.std(ddof=1) / 300**0.5
    assert result.episode_interval == pytest.approx(differences.mean() + np.r_[-1, 1] * half_width)
    backwards = wfsl_ext.compare(POINTS[:, :40], POINTS, LABELS, **options)
    assert backwards.difference == -result.difference
    assert backwards.class_interval == pytest.approx([-end for end in result.class_interval[::-1]])


@pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")
@pytest.mark.parametrize("name", [*REAL, "heavy tails", "unequal spreads"])
def test_the_class_interval_holds_the_true_difference(name, pool_named, draws):
    """The truth is the difference on all of a pool's classes, and a trial sees only some."""
    tasks = Tasks(name, pool_named)
    if name not in REAL:
        tasks = Tasks("", lambda _: awkward_pool(name, classes=200, size=20))
    classes, width = len(tasks.members), tasks.points.shape[1]
    a = tasks.points[:, : min(width, 96)].astype(np.float32)
    b = a[:, : a.shape[1] * 2 // 3].copy()
    options = {"ways": min(5, classes // 4), "shots": 5, "queries": 5}
    truth = wfsl_ext.compare(a, b, tasks.labels, episodes=50_000, **options).difference
    held, widths = [], []
    for seed in range(draws // 2):
        _, rows = tasks.draw(min(20, classes * 3 // 5), 0, 20)
        trial = options | {"episodes": 1000, "seed": seed}
        low, high = wfsl_ext.compare(a[rows], b[rows], tasks.labels[rows], **trial).class_interval
        held.append(low <= truth <= high)
        if seed < 20:
            apart = [wfsl_ext.evaluate(x[rows], tasks.labels[rows], **trial) for x in (a, b)]
            widths.append([high - low, sum(np.ptp(each.class_interval) for each in apart)])
    paired, separate = np.mean(widths, axis=0)
    print(f"holds {truth:.3f} in {np.mean(held):.3f}; width {paired:.3f}, apart {separate:.3f}")
    assert np.mean(held) >= 0.9
    assert paired < separate / 2


def test_what_it_cannot_tell():
    assert wfsl_ext.compare(POINTS, POINTS / 2, LABELS, episodes=99).class_interval == (0, 0)
    assert wfsl_ext.compare(POINTS, POINTS, LABELS, ways=10, episodes=9).class_interval is None
    once = wfsl_ext.compare(POINTS, POINTS, LABELS, episodes=1)
    assert once.class_interval == once.episode_interval == (-1, 1)
    perfect = np.c_[POINTS, 1e3 * np.eye(10)[LABELS]]
    low, high = wfsl_ext.compare(perfect, perfect, LABELS, episodes=99).class_interval
    assert low == -high < -0.1


def test_bad_input_names_the_embedding():
    with pytest.raises(InputError, match="but b has 9 rows"):
        wfsl_ext.compare(POINTS, POINTS[:9], LABELS)
    with pytest.raises(InputError, match="a has a NaN"):
        wfsl_ext.compare(POINTS * np.nan, POINTS, LABELS)
    with pytest.warns(EvidenceWarning, match="accuracy of b"):
        wfsl_ext.compare(POINTS, POINTS[:, :3], LABELS, episodes=9)
