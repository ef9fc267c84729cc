"""The tables "What to expect on real data" of docs/theory.md."""

import numpy as np
import pytest
import torch

import wfsl_ext
from wfsl_ext.analysis.baselines import TaskMoments

pytestmark = pytest.mark.slow

# data, ways: true accuracy, bound with a Radii, pairwise, bound with a tensor
EXPECTED = {
    ("digits", 5): (0.90, 0.60, 0.28, 0.06),
    ("banking77-minilm", 5): (0.96, 0.77, 0.58, 0.09),
    ("cifarfs-dinov2", 5): (0.93, 0.59, 0.27, 0.00),
    ("omniglot-conv4", 5): (0.99, 0.95, 0.82, 0.50),
    ("omniglot-conv4", 20): (0.98, 0.80, 0.23, 0.07),
}
SHOTS, TASKS = 5, 400


@pytest.mark.parametrize(("name", "ways"), EXPECTED)
def test_what_to_expect(name, ways, pool_named):
    points, labels = pool_named(name)
    rng = np.random.default_rng(0)
    members = [points[labels == label].astype(np.float32) for label in np.unique(labels)]
    size = min(50, *map(len, members))
    targets = np.arange(ways).repeat(size)
    figures, printed = [], []
    for _ in range(TASKS):
        classes = rng.choice(len(members), ways, replace=False)
        task = np.stack([rng.permutation(members[c])[:size] for c in classes])
        embeds, radii = task.reshape(ways * size, -1), wfsl_ext.radii(task)
        redrawn = task[np.arange(ways)[:, None], rng.integers(size, size=(10, ways, SHOTS))]
        predictions = wfsl_ext.distances(embeds, wfsl_ext.prototypes(redrawn)).argmin(-1).numpy()
        by_points, by_radius = (
            wfsl_ext.bound(embeds, radii.centers, sizes, shots=SHOTS, targets=targets).mean()
            for sizes in (radii, radii.w2)
        )
        pairwise = TaskMoments.of(torch.from_numpy(task), torch.from_numpy(task)).pairwise(SHOTS)
        figures.append([(predictions == targets).mean(), by_points, pairwise, by_radius])
        printed.append(wfsl_ext.paper.bound(embeds, radii.centers, radii, shots=SHOTS).numpy())
    means = np.mean(figures, 0)
    print(name, ways, means.round(3))
    assert means == pytest.approx(EXPECTED[name, ways], abs=0.015)
    assert np.mean((np.array(printed) >= 0) & (np.array(printed) <= 1)) < 1e-3


def simulated_chance(embeds, classes, shots, targets, rng, draws=1000):
    """The share of the queries that averaged redraws get right, in float64."""
    points, sizes = np.concatenate(classes).astype(float), np.array(list(map(len, classes)))
    products, wins = points @ embeds.T, 0
    for _ in range(draws):
        rows = rng.integers(sizes[:, None], size=(len(sizes), shots))
        rows += (sizes.cumsum() - sizes)[:, None]
        scores = 2 * products[rows].mean(1) - (points[rows].mean(1) ** 2).sum(1, keepdims=True)
        wins += np.mean(scores.argmax(0) == targets)
    return wins / draws


@pytest.mark.parametrize("shots", [1, 5])
@pytest.mark.parametrize("name", dict.fromkeys(name for name, _ in EXPECTED))
def test_the_tight_bound_is_near_the_chance_on_held_out_queries(name, shots, pool_named):
    points, labels = pool_named(name)
    rng = np.random.default_rng(0)
    members = [rng.permutation(points[labels == label]) for label in np.unique(labels)[:77]]
    asked = [own[: len(own) // 4].astype(np.float32) for own in members]
    kept = [own[len(own) // 4 :].astype(np.float32) for own in members]
    targets, classes = (np.arange(len(members)).repeat(list(map(len, p))) for p in (asked, kept))
    embeds, radii = np.concatenate(asked), wfsl_ext.radii(np.concatenate(kept), classes)
    found = wfsl_ext.stability(embeds, radii.centers, radii, shots=shots, targets=targets)
    loose = wfsl_ext.bound(embeds, radii.centers, radii, shots=shots, targets=targets)
    truth = simulated_chance(embeds.astype(float), kept, shots, targets, rng)
    print(name, shots, f"chance {truth:.3f} tight {found.lower.mean():.3f} {loose.mean():.3f}")
    assert found.exact == (shots == 1)
    assert (found.lower >= loose).all()
    assert found.estimate.mean().item() == pytest.approx(truth, abs=0.005)
    assert found.lower.mean().item() == pytest.approx(truth, abs=0.02)
