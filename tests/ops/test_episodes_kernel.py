"""The kernel of `evaluate`, and what leaves the pool's device."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import wfsl_ext
from few_shot import gaussian_pool
from wfsl_ext._core.labels import group
from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis.evaluation import evaluate_pool
from wfsl_ext.ops.episodes import episodes_op
from wfsl_ext.reference.episodes import episodes as twin

# Every episode has every class, so there is no class interval, which takes SciPy.
WAYS, SHOTS, QUERIES, EPISODES = 6, 2, 9, 40


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
@pytest.mark.parametrize(
    ("ways", "shots", "queries", "width"),
    [(2, 1, 1, 3), (5, 5, 15, 64), (3, 2, 4, 260), (11, 19, 14, 33)],
)
def test_the_kernel_matches_its_twin(ways, shots, queries, width, dtype, device):
    embeddings, labels = gaussian_pool(range(33, 45), width, 0.3)
    pool = torch.from_numpy(embeddings).to(device, dtype)
    arguments = pool, *group(labels, pool)[1:3], ways, shots, queries, -7, 5, 30
    torch.testing.assert_close(episodes_op(*arguments), twin(*arguments))


@pytest.mark.parametrize(("ways", "queries"), [(2, 60), (17, 3), (23, 7)])
def test_the_draws_are_the_twins_for_many_ways_and_for_many_points(ways, queries, device):
    embeddings, labels = gaussian_pool(range(62, 86), 5, 0.3)
    pool = torch.from_numpy(embeddings).to(device, torch.float64)
    arguments = pool, *group(labels, pool)[1:3], ways, 2, queries, 3, 0, 4
    torch.testing.assert_close(episodes_op(*arguments), twin(*arguments))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("offset", [0, 2**22])
@pytest.mark.parametrize("ways", [2, 5, 6, 21])
def test_ties_go_to_the_first_way_however_far_the_origin(ways, offset, dtype, device):
    # Whole numbers and single shots make direct differences exact, where a product would round.
    points = torch.randint(3, (22 * 6, 7), generator=torch.Generator().manual_seed(0))
    pool, labels = points.to(device, dtype), np.arange(22).repeat(6)
    task = *group(labels, pool)[1:3], ways, 1, 5, 0, 0, 8
    torch.testing.assert_close(episodes_op(pool + offset, *task), twin(pool, *task))


def overlapping_pool(device):
    points, labels = gaussian_pool([12] * WAYS, separation=0.5)
    return torch.from_numpy(points).to(device), labels


def test_the_figures_are_those_of_the_twins_predictions(device):
    points, labels = overlapping_pool(device)
    task = {"ways": WAYS, "shots": SHOTS, "queries": QUERIES}
    result = wfsl_ext.evaluate(points, labels, **task, episodes=EPISODES)
    expected = twin(points, *group(labels, points)[1:3], *task.values(), 0, 0, EPISODES)
    drawn, _, predictions = (values.cpu().numpy() for values in expected)
    given = np.take_along_axis(drawn[:, None], predictions, -1)
    is_right = given == drawn[..., None]
    assert 0.3 < result.accuracy < 0.9
    assert result.episode_accuracy.tolist() == is_right.mean((1, 2)).tolist()
    assert result.class_accuracy == {c: is_right[drawn == c].mean() for c in range(WAYS)}
    assert result.class_queries == dict.fromkeys(range(WAYS), EPISODES * QUERIES)
    rows = [np.bincount(given[drawn == c].ravel(), minlength=WAYS) for c in range(WAYS)]
    np.testing.assert_array_equal(result.confusion, rows)


class Fetches(TorchFunctionMode):
    """Counts the values that are asked for on the host."""

    values = 0

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        if function is torch.Tensor.cpu:
            self.values += args[0].numel()
        return function(*args, **kwargs or {})


def test_the_predictions_are_fetched_once_and_only_when_needed(device):
    pool = as_pool(*overlapping_pool(device))
    with Fetches() as at_first:
        result = evaluate_pool(pool, WAYS, SHOTS, QUERIES, EPISODES, 0)
    with Fetches() as later:
        assert result.most_confused(1)[0][2] in result.confusion
    assert at_first.values == EPISODES * (WAYS + 1) + 2 * WAYS
    assert later.values == EPISODES * WAYS * QUERIES


def test_a_pickled_result_holds_no_tensor(device):
    result = evaluate_pool(as_pool(*overlapping_pool(device)), WAYS, SHOTS, QUERIES, EPISODES, 0)
    pickled = pickle.dumps(result)
    assert b"torch" not in pickled
    for restored in (pickle.loads(pickled), copy.copy(result), copy.deepcopy(result)):
        np.testing.assert_array_equal(restored.confusion, result.confusion)
