"""An interval for each class's accuracy, as wide as its few distinct rows require."""

import numpy as np
from numpy.typing import NDArray

from wfsl_ext._core.pool import Pool
from wfsl_ext.analysis.evaluation import Evaluation
from wfsl_ext.analysis.evaluation.intervals import Interval

_TAIL = 0.025


def effective_rows(pool: Pool, originals: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each class's distinct rows, or fewer if some are copied more than others (Kish's count)."""
    copies = np.bincount(originals)[originals]
    return np.square(pool.grouping.sizes) / np.bincount(pool.positions(), copies)


def _rival_rows(result: Evaluation, rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """The harmonic mean of the other classes' rows, weighted by the mistakes that go to each."""
    position = {label: index for index, label in enumerate(result.classes.tolist())}
    # One more mistake, spread over all the rivals, gives weights to a class that made none.
    mistakes, inverses = np.ones(len(rows)), ((1 / rows).sum() - 1 / rows) / (len(rows) - 1)
    for label, rival, count in result.most_confused(len(rows) ** 2):
        mistakes[position[label]] += count
        inverses[position[label]] += count / rows[position[rival]]
    return mistakes / inverses


def accuracy_intervals(
    result: Evaluation, queries: int, rows: NDArray[np.float64]
) -> list[Interval]:
    """95% intervals for the classes' accuracies on new shots and queries from the same classes.

    Episodes reuse the rows, so their queries are not independent trials. Three things are sampled:
    the class's rows, its rivals' rows, and the episodes. Their variances are added as if each were
    a count of trials, and Clopper-Pearson is applied to the count that the sum stands for.
    """
    from scipy.special import betaincinv

    accuracy = np.array(list(result.class_accuracy.values()))
    episodes = np.array(list(result.class_queries.values())) / queries
    trials = episodes / (1 + episodes / rows + episodes / _rival_rows(result, rows))
    right, wrong = accuracy * trials, (1 - accuracy) * trials
    # A class that was never drawn has NaN for both, and so gets (0, 1).
    low = np.where(right > 0, betaincinv(right, wrong + 1, _TAIL), 0.0)
    high = np.where(wrong > 0, betaincinv(right + 1, wrong, 1 - _TAIL), 1.0)
    return list(zip(low.tolist(), high.tolist(), strict=True))
