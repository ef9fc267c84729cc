"""Each class's interval holds its accuracy on a known population. `-s` prints the coverage."""

from typing import NamedTuple

import numpy as np
import pytest

from wfsl_ext._core.pool import as_pool
from wfsl_ext.analysis.diagnostics.class_intervals import accuracy_intervals, effective_rows
from wfsl_ext.analysis.evaluation import evaluate_pool
from wfsl_ext.guarantees.copies import first_copies

FILES = 100
SKEWED = (6, 10, 30, 300)


class Population(NamedTuple):
    sizes: tuple[int, ...]
    separation: float = 2.5
    width: int = 8
    degrees: float | None = None  # Of Student's t, in place of Gaussian noise.
    ways: int | None = None
    copies: int = 1
    episodes: int = 300

    def draw(self, sizes, rng, copies=1):
        labels = np.repeat(np.arange(len(sizes)), sizes)
        noise = rng.standard_normal((len(labels), self.width), dtype=np.float32)
        if self.degrees:
            noise /= np.sqrt(rng.chisquare(self.degrees, (len(labels), 1)) / self.degrees)
        noise[np.arange(len(labels)), labels] += self.separation
        return as_pool(noise.repeat(copies, 0), labels.repeat(copies))

    def evaluate(self, pool, queries, episodes, seed):
        return evaluate_pool(pool, self.ways or len(self.sizes), 5, queries, episodes, seed)


POPULATIONS = {
    "small classes": Population((6,) * 4),
    "large classes": Population((300,) * 4, episodes=1000),
    "skewed sizes": Population(SKEWED),
    "one tiny rival": Population((6, 1000), separation=2),
    "heavy tails": Population((20,) * 4, separation=3, degrees=2.5),
    "heavy tails, skewed": Population(SKEWED, separation=3, degrees=2.5),
    "heavy tails, wide": Population((20,) * 4, separation=5, width=64, degrees=2.5),
    "pure noise": Population(SKEWED, separation=0, width=64),
    "nearly perfect": Population(SKEWED, separation=5),
    "perfect": Population(SKEWED, separation=30),
    "few episodes": Population((100,) * 8, ways=2, episodes=20),
    "copied rows": Population((10,) * 4, copies=10),
}


@pytest.mark.parametrize("name", POPULATIONS)
def test_the_coverage(name):
    population, rng = POPULATIONS[name], np.random.default_rng(0)
    vast = population.draw([10_000] * len(population.sizes), rng)
    truth = list(population.evaluate(vast, 10, 10_000, 0).class_accuracy.values())
    queries, intervals = min(15, min(population.sizes) - 5), []
    for seed in range(FILES):
        pool = population.draw(population.sizes, rng, population.copies)
        result = population.evaluate(pool, queries, population.episodes, seed)
        intervals.append(
            accuracy_intervals(result, queries, effective_rows(pool, first_copies(pool)))
        )
    low, high = np.moveaxis(intervals, -1, 0)
    covered = (low <= truth) & (truth <= high)
    print(f"{name}: {covered.mean():.3f} {covered.mean(0).min():.2f} {np.mean(high - low):.2f}")
    assert covered.mean() >= 0.95
    assert covered.mean(0).min() >= 0.9
    if name == "large classes":
        assert np.mean(high - low) < 0.16


def test_uneven_copies_count_for_less_than_their_distinct_rows():
    points = np.random.default_rng(0).normal(size=(8, 5))
    times = [3, 3, 3, 3, 9, 1, 1, 1]
    pool = as_pool(points.repeat(times, 0), np.repeat(np.arange(8) // 4, times))
    assert effective_rows(pool, first_copies(pool)) == pytest.approx([4, 144 / 84])
