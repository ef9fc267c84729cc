"""Chooses the task, and how much of it fits a work budget."""

import math
from dataclasses import dataclass

from wfsl_ext.analysis.pool import Pool
from wfsl_ext.errors import InputError
from wfsl_ext.ops.arguments import as_count

USUAL_SHOTS = 5
USUAL_QUERIES = 15
MOST_EPISODES, LEAST_EPISODES = 10_000, 20
MOST_BOUND_QUERIES, LEAST_BOUND_QUERIES = 20_000, 2_000
MOST_BOUND_TASKS = 500
MOST_QUERIES_PER_CLASS = 1_000
MOST_POINTS_PER_CLASS = 250

# Multiply-adds for the episodes, and again for the bound: a few seconds of one core each.
WORK_BUDGET = 1e11


@dataclass(frozen=True)
class Plan:
    ways: int
    shots: int
    queries: int
    episodes: int
    bound_tasks: int
    bound_queries_per_class: int
    choices: tuple[str, ...]  # Where the data or the budget overruled a default, and why.

    def split(self, size: int) -> tuple[int, int]:
        """How many of a class's points are bound queries, and how many give its radii."""
        return _split(size, self.bound_queries_per_class)


def _split(size: int, most_queries: int) -> tuple[int, int]:
    queries = max(1, min(size // 4, most_queries))
    return queries, min(size - queries, MOST_POINTS_PER_CLASS)


def _bound_effort(sizes: tuple[int, ...], ways: int, width: int) -> tuple[int, int]:
    """How many tasks, and the most queries from each class of one."""
    points = sum(min(size, MOST_POINTS_PER_CLASS) for size in sizes) / len(sizes) * ways
    affordable = min(max(WORK_BUDGET / (points * width), LEAST_BOUND_QUERIES), MOST_BOUND_QUERIES)
    # One task covers every class. Otherwise the draw of classes needs many.
    least_tasks = 1 if ways == len(sizes) else min(MOST_BOUND_TASKS, math.ceil(affordable / ways))
    per_class = min(math.ceil(affordable / (ways * least_tasks)), MOST_QUERIES_PER_CLASS)
    per_task = sum(_split(size, per_class)[0] for size in sizes) / len(sizes) * ways
    return min(MOST_BOUND_TASKS, math.ceil(affordable / per_task)), per_class


def make_plan(pool: Pool, ways: int | None, shots: int | None) -> Plan:
    sizes, width = pool.grouping.sizes, pool.embeddings.shape[1]
    labels = pool.grouping.classes.tolist()
    if len(sizes) < 2:
        raise InputError(
            f"a classifier needs two classes or more, but every label is {labels[0]!r}"
        )
    ways = len(sizes) if ways is None else as_count("--ways", ways, least=2)
    if ways > len(sizes):
        raise InputError(f"--ways is {ways}, but there are only {len(sizes)} classes")

    smallest = min(sizes)
    limit = f"class {labels[sizes.index(smallest)]!r} has only {smallest} points"
    choices = []
    if shots is None:
        pool.require_points(2, "a shot and a query")
        shots = min(USUAL_SHOTS, smallest - 1)
        if shots < USUAL_SHOTS:
            choices.append(f"Shots are {shots} in place of {USUAL_SHOTS}: {limit}.")
    else:
        pool.require_points(as_count("--shots", shots) + 1, f"--shots {shots} and a query")
    queries = min(USUAL_QUERIES, smallest - shots)
    if queries < USUAL_QUERIES:
        choices.append(f"Queries a class are {queries} in place of {USUAL_QUERIES}: {limit}.")

    work = ways * (shots + ways * queries) * (width + 32)
    episodes = int(min(max(WORK_BUDGET // work, LEAST_EPISODES), MOST_EPISODES))
    if episodes < MOST_EPISODES:
        choices.append(f"Episodes are capped at {episodes:,} by the work budget.")
    tasks, per_class = _bound_effort(sizes, ways, width)
    if sum(_split(max(sizes), per_class)) < max(sizes) and max(sizes) > MOST_POINTS_PER_CLASS:
        choices.append(
            f"The bound draws shots from at most {MOST_POINTS_PER_CLASS} points a class."
        )
    return Plan(ways, shots, queries, episodes, tasks, per_class, tuple(choices))
