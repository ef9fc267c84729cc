"""Chooses the task, and how much of it fits a work budget."""

import math
from dataclasses import dataclass

from wfsl_ext._core.arguments import as_count
from wfsl_ext._core.pool import Pool
from wfsl_ext._core.spelling import argument, keyword
from wfsl_ext.errors import InputError

USUAL_SHOTS = 5
USUAL_QUERIES = 15
MOST_EPISODES, LEAST_EPISODES = 10_000, 20
MOST_BOUND_QUERIES, LEAST_BOUND_QUERIES = 20_000, 2_000
MOST_BOUND_TASKS, LEAST_TASKS_ALLOWED = 500, 10
FOLDS = 4  # A split holds out at most one in so many of a class's points.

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
    notes: tuple[str, ...]  # Where the data or the budget overruled a default, and why.

    def bound_queries(self, size: int) -> int:
        """How many of a class's points a task holds out. All the others give its radii."""
        return _held_out(size, self.bound_queries_per_class)


def _held_out(size: int, most_queries: int) -> int:
    return max(1, min(size // FOLDS, most_queries))


def _bound_effort(sizes: tuple[int, ...], ways: int, width: int) -> tuple[int, int]:
    """How many tasks, and the most queries from each class of one."""
    share = ways / len(sizes)  # Of the classes, in one task.
    query_work = sum(sizes) * share * width
    queries = min(max(WORK_BUDGET / query_work, LEAST_BOUND_QUERIES), MOST_BOUND_QUERIES)
    task_work = sum(size * (min(size, width) + 32) for size in sizes) * share * width
    most_tasks = int(min(max(WORK_BUDGET / task_work, LEAST_TASKS_ALLOWED), MOST_BOUND_TASKS))
    # One task covers every class. Otherwise the draw of classes needs many.
    least_tasks = 1 if share == 1 else min(most_tasks, math.ceil(queries / ways))
    per_class = math.ceil(queries / (ways * least_tasks))
    per_task = sum(_held_out(size, per_class) for size in sizes) * share
    return min(most_tasks, math.ceil(queries / per_task)), per_class


def make_plan(pool: Pool, ways: int | None, shots: int | None) -> Plan:
    sizes, width = pool.grouping.sizes, pool.embeddings.shape[1]
    labels = pool.grouping.classes.tolist()
    if len(sizes) < 2:
        raise InputError(
            f"a classifier needs two classes or more, but every label is {labels[0]!r}"
        )
    ways = len(sizes) if ways is None else as_count(argument("ways"), ways, least=2)
    if ways > len(sizes):
        raise InputError(f"{argument('ways')} is {ways}, but there are only {len(sizes)} classes")

    smallest = min(sizes)
    limit = f"class {labels[sizes.index(smallest)]!r} has only {smallest} points"
    notes = []
    if shots is None:
        pool.require_points(2, "a shot and a query")
        shots = min(USUAL_SHOTS, smallest - 1)
        if shots < USUAL_SHOTS:
            notes.append(f"Shots per class are cut from {USUAL_SHOTS} to {shots}: {limit}.")
    else:
        shots = as_count(argument("shots"), shots)
        pool.require_points(shots + 1, f"{keyword('shots', shots)} and a query")
    queries = min(USUAL_QUERIES, smallest - shots)
    if queries < USUAL_QUERIES:
        notes.append(f"Queries per class are cut from {USUAL_QUERIES} to {queries}: {limit}.")

    work = ways * (shots + ways * queries) * (width + 32)
    episodes = int(min(max(WORK_BUDGET // work, LEAST_EPISODES), MOST_EPISODES))
    if episodes < MOST_EPISODES:
        notes.append(f"Episodes are capped at {episodes:,} by the work budget.")
    tasks, per_class = _bound_effort(sizes, ways, width)
    return Plan(ways, shots, queries, episodes, tasks, per_class, tuple(notes))
