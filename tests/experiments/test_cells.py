"""A cell's bounds and its floor, against plain loops over the same tasks."""

import numpy as np
import pytest
import torch

import wfsl_ext
from truth import exact_probability, plain_pairwise_bound
from wfsl_ext.analysis.baselines import TaskMoments
from wfsl_ext.data.images import ImageSplit
from wfsl_ext.data.images.cache import Decoded
from wfsl_ext.data.images.catalog import KINDS
from wfsl_ext.experiments import Config
from wfsl_ext.experiments import tasks as task_module
from wfsl_ext.experiments.bounds import TIGHT_DRAWS, measure_bounds
from wfsl_ext.experiments.cells import measure_cell, tasks_for
from wfsl_ext.experiments.tasks import Tasks

CONFIG = Config(episodes=300, bound_tasks=3)


def embedded(dataset, classes, pictures, apart=2.0):
    labels = np.tile(np.arange(classes), pictures)
    stored = Decoded(None, labels, tuple(map(str, range(classes))), "", "")
    split, rng = ImageSplit("test", KINDS[dataset], "", stored), np.random.default_rng(0)
    centers = apart * rng.normal(size=(len(split.classes), 6))
    return torch.tensor(centers[split.targets] + rng.normal(size=(len(split), 6))).float(), split


def one_shot_cell(embeddings, split):
    tasks = tasks_for(embeddings, split, CONFIG)
    return measure_cell(embeddings, split, "protonet", 1, CONFIG, tasks)


def each_task(tasks):
    for batch in tasks.batches:
        for asked, kept in zip(batch.queries, batch.points, strict=True):
            assert not set(asked.flatten().tolist()) & set(kept.flatten().tolist())
            yield tasks.embeddings[asked].double().numpy(), tasks.embeddings[kept].double().numpy()


@pytest.mark.parametrize("shots", [1, 2])
def test_a_counted_tight_bound_is_the_enumerated_chance(shots):
    embeddings, split = embedded("cifar-fs", 6, 4, apart=1.3)
    tasks = Tasks(embeddings, split.members, 3, 5, seed=1)
    chances = [
        exact_probability(x, points, [shots] * 3, own)
        for queries, points in each_task(tasks)
        for own in range(3)
        for x in queries[own]
    ]
    found = measure_bounds(tasks, shots)
    assert found.bound < np.mean(chances) - 1e-5 < found.tight_bound <= np.mean(chances)
    assert (found.tight_draws, found.directional_cdnv) == (None, None)
    pairwise = [plain_pairwise_bound(*task, shots) for task in each_task(tasks)]
    assert found.pairwise == pytest.approx(np.mean(pairwise))


def test_a_sampled_tight_bound_is_a_little_under_the_accuracy():
    embeddings, split = embedded("cifar-fs", 8, 40, apart=2.3)
    tasks = Tasks(embeddings, split.members, 3, 30, seed=0)
    found = measure_bounds(tasks, 10)
    assert found.tight_draws == TIGHT_DRAWS
    assert found.bound < found.tight_bound < found.redrawn_accuracy < found.tight_bound + 0.047
    alone = [TaskMoments.of(*map(torch.tensor, t)).directional_cdnv(10) for t in each_task(tasks)]
    assert found.directional_cdnv == pytest.approx(np.mean(alone))
    assert 0.1 < found.directional_cdnv < found.pairwise


@pytest.mark.parametrize("collapsed", [1, 6])
def test_a_task_with_a_collapsed_class_counts_as_0_with_no_warning(collapsed):
    embeddings, split = embedded("cifar-fs", 6, 4)
    for rows in split.members[:collapsed]:
        embeddings[rows] = embeddings[rows[0]].clone()
    tasks = Tasks(embeddings, split.members, 3, 8, seed=1)
    chances = [
        exact_probability(queries[own][0], points, [1] * 3, own) * points.std(1).any(1).all()
        for queries, points in each_task(tasks)
        for own in range(3)
    ]
    assert (0 in chances, any(chances)) == (True, collapsed == 1)
    assert measure_bounds(tasks, 1).tight_bound == pytest.approx(np.mean(chances), abs=1e-5)


def test_sharing_and_batching_the_tasks_change_nothing(monkeypatch):
    embeddings, split = embedded("cifar-fs", 8, 20)
    shared = tasks_for(embeddings, split, CONFIG)
    monkeypatch.setattr(task_module, "_VALUES_AT_ONCE", 1)
    assert len(shared.batches) < len(tasks_for(embeddings, split, CONFIG).batches)
    for shots in (1, 10):
        together, alone = (
            measure_cell(embeddings, split, "protonet", shots, CONFIG, tasks).bounds
            for tasks in (shared, tasks_for(embeddings, split, CONFIG))
        )
        for name, value in alone:
            is_float = isinstance(value, float)
            assert getattr(together, name) == (pytest.approx(value) if is_float else value)


@pytest.mark.parametrize(("dataset", "ways"), [("cifar-fs", 5), ("omniglot", 20)])
def test_the_floor_counts_each_stored_class_once(dataset, ways):
    embeddings, split = embedded(dataset, 60, 4)
    rows = np.flatnonzero([name.endswith("rot000") or "rot" not in name for name in split.labels])
    expected = wfsl_ext.evaluate(
        embeddings[rows], split.targets[rows], ways=ways, shots=1, queries=3, episodes=300
    )
    cell = one_shot_cell(embeddings, split)
    assert len(expected.classes) == 60
    assert 0 < cell.new_class_floor == expected.new_class_floor() < cell.accuracy
    assert not cell.has_repeats


@pytest.mark.parametrize("dataset", ["cifar-fs", "omniglot"])
def test_repeated_pictures_earn_no_floor(dataset):
    embeddings, split = embedded(dataset, 60, 4)
    honest = one_shot_cell(embeddings, split)
    embeddings[60:120] = embeddings[:60]
    with pytest.warns(wfsl_ext.EvidenceWarning):
        copied = one_shot_cell(embeddings, split)
    assert copied.new_class_floor < honest.new_class_floor


def test_fewer_characters_than_ways_give_no_floor():
    cell = one_shot_cell(*embedded("omniglot", 6, 4))
    assert (cell.ways, cell.new_class_floor) == (20, 0)
