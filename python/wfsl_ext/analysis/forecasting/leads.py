"""Leave-one-out leads of labelled points, with the statistics that a forecast needs.

A point's lead is its squared distance to a rival's mean, less that to its own class's mean.
docs/forecasts.md derives what is measured here.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.pool import Pool
from wfsl_ext._core.rows import row_blocks, spaced
from wfsl_ext._core.units import in_units, unit_of

Floats = NDArray[np.float64]

# These cap the work on large inputs. A few-shot task is below all of them.
_MOST_RIVALS = 32
_MOST_LEADS = 2**17
_LEAST_POINTS_OF_A_CLASS = 16
_MOST_VALUES_OF_A_CLASS = 2**21
_MULTIPLY_ADDS = 1e10
_POINTS_FOR_OVERLAP = 32
# The rivals that cause most of a class's errors, and so stand for all in what they share.
_NEAR_RIVALS = 4


class Pairs(NamedTuple):
    """Arrays that broadcast together, with an entry for each pair of a class and a rival."""

    gap: Floats  # The squared distance between their true means, without bias.
    variance: Floats  # The variance of the lead over the class's points.
    noise_share: Floats  # The share of `variance` that is the present prototypes' noise.
    rival_size: Floats
    rival_spread: Floats  # The trace of the covariance.
    size: Floats
    spread: Floats
    overlap: Floats  # A lead's variance gains this over k from prototypes of k shots.


class LeadSample(NamedTuple):
    pairs: Pairs  # [points, rivals], for each point's nearest rivals.
    residuals: Floats  # [points, rivals], the leads less their pair's mean.
    weights: Floats  # [points], which make the classes count equally.
    all_pairs: Pairs  # [classes, rivals], an even sample of them, near and far.
    correlation: float  # Between a point's leads to two rivals.
    classes: int
    scored: NDArray[np.int64]  # How many distinct points of each class with spread are here.
    ways: int  # The classes of a task.
    reach: Floats | float  # [points, 1], each squared offset over its class's mean one.
    tail_weight: float  # The mean square of `reach`, over what Gaussian classes would give.
    sizes: Floats  # Of the classes with spread,
    known_share: float  # and their share of all the classes.


class ClassStats:
    """The means and spreads of some classes of a pool, in float64 and at a scale near 1."""

    def __init__(self, pool: Pool, positions: NDArray[np.intp]) -> None:
        self._points, self._unit = pool.embeddings, unit_of(pool.magnitude)
        members = pool.grouping.order.split(pool.grouping.sizes)
        self._members = [members[position] for position in positions]
        self.labels = pool.grouping.classes[positions]
        self.sizes = np.array(pool.grouping.sizes, dtype=np.float64)[positions]
        centers, spreads = zip(*map(self._moments, self._members), strict=True)
        self.centers, spread = np.stack(centers), np.array(spreads)
        self.has_spread = spread > 0
        typical = spread[self.has_spread].mean() if self.has_spread.any() else 0.0
        self.spreads = np.where(self.has_spread, spread, typical)

    def _read(self, rows: Tensor) -> Floats:
        return in_units(self._points.index_select(0, rows), self._unit).numpy()

    def _moments(self, rows: Tensor) -> tuple[Floats, float]:
        # Measured from one of the points, equal points give exactly 0, and an offset costs nothing.
        origin = self._read(rows[:1])[0]
        total, squares = np.zeros_like(origin), 0.0
        for block in row_blocks(len(rows), len(origin)):
            offsets = self._read(rows[block])
            offsets -= origin
            total += offsets.sum(0)
            squares += float(np.einsum("xd,xd->", offsets, offsets))
        mean = total / len(rows)
        return origin + mean, (squares - total @ mean) / max(len(rows) - 1, 1)

    def offsets(self, position: int, most: int) -> Floats:
        rows = self._members[position]
        if len(rows) > most:
            rows = rows[spaced(len(rows), most).to(rows.device)]
        offsets = self._read(rows)
        offsets -= self.centers[position]
        return offsets

    def covariance_root(self, position: int) -> Floats:
        """A matrix `R` whose `R.T @ R` estimates the class's covariance."""
        offsets, size = self.offsets(position, _POINTS_FOR_OVERLAP), self.sizes[position]
        return offsets * np.sqrt(size / (size - 1) / len(offsets))


def _products(rows: Floats, others: Floats) -> Floats:
    """On torch's threads. NumPy's would spin between the calls, and take the cores from those."""
    return (torch.from_numpy(rows) @ torch.from_numpy(others).T).numpy()


def _overlap(classes: ClassStats, own: int, near: NDArray[np.intp]) -> float:
    """`4 tr(S S) + 4 tr(S S')` of the covariances. Only the second is measured without bias."""
    root = classes.covariance_root(own)
    rivals = near[classes.has_spread[near]]
    products = [np.sum(_products(root, classes.covariance_root(i)) ** 2) for i in rivals]
    return 8 * float(np.mean(products)) if products else 0.0


def _correlation(residuals: Floats) -> float:
    """The mean correlation of distinct columns."""
    lengths = np.linalg.norm(residuals, axis=0)
    units = residuals[:, lengths > 0] / lengths[lengths > 0]
    count = units.shape[1]
    return float((np.sum(units.sum(1) ** 2) - count) / max(count * (count - 1), 1))


def _class_leads(classes: ClassStats, own: int, most: int) -> tuple[Pairs, Floats, float, Floats]:
    """The `pairs`, `residuals`, `correlation` and `reach` of up to `most` points of one class."""
    rivals = np.delete(np.arange(len(classes.sizes)), own)
    size, spread = classes.sizes[own], classes.spreads[own]
    rival_sizes, rival_spreads = classes.sizes[rivals], classes.spreads[rivals]
    axes = classes.centers[rivals]
    np.subtract(classes.centers[own], axes, out=axes)  # A second large array is slow to get.
    lengths = np.einsum("id,id->i", axes, axes)

    offsets = classes.offsets(own, most)
    # Leaving a point out stretches its offset by size / (size - 1).
    squares = np.einsum("xd,xd->x", offsets, offsets)
    excess = squares - spread * (size - 1) / size
    residuals = 2 * _products(offsets, axes) - ((size / (size - 1)) ** 2 - 1) * excess[:, None]
    variance = np.mean(residuals**2, axis=0) * size / (size - 1)

    near = np.argsort(lengths, kind="stable")[:_NEAR_RIVALS]
    overlap = _overlap(classes, own, rivals[near])
    # One pair's variance is too noisy to divide by, so the near pairs' is scaled to each axis.
    expected = variance[near].mean() * lengths / (lengths[near].mean() or 1)
    noise = overlap * (1 / size + 1 / rival_sizes) / 2
    noise_share = noise / np.maximum(expected, noise if overlap else 1)
    gap = lengths - spread / size - rival_spreads / rival_sizes
    shared = (np.array([value]) for value in (size, spread, overlap))
    pairs = Pairs(gap, variance, noise_share, rival_sizes, rival_spreads, *shared)
    reach = squares / (squares.mean() or 1)
    return pairs, residuals, _correlation(residuals[:, near]), reach


def _tail_weight(mean_squares: list[float], pairs: Pairs) -> float:
    """For a Gaussian class, the mean square of `reach` is `1 + 2 tr(S S) / tr(S)^2`."""
    largest = pairs.spread.max()  # A spread's own square may underflow.
    squared_spread = np.mean((pairs.spread / largest) ** 2)
    gaussian = 1 + pairs.overlap.mean() / largest / largest / 4 / squared_spread
    return float(np.average(mean_squares, weights=pairs.size[:, 0] - 1) / gaussian)


def _select_rivals(pairs: Pairs, rivals: NDArray[np.intp]) -> Pairs:
    by_rival, shared = pairs[:5], pairs[5:]
    return Pairs(
        *(values[rivals] for values in by_rival),
        *(np.full((len(rivals), 1), value) for value in shared),
    )


def _join(parts: list[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def sample_leads(classes: ClassStats, ways: int, seed: int) -> LeadSample:
    """With fewer `ways` than classes, each point meets a random set of rivals."""
    count, width = classes.centers.shape
    kept_rivals = min(ways - 1, _MOST_RIVALS)
    affordable = min(_MULTIPLY_ADDS / count**2, _MOST_VALUES_OF_A_CLASS) / width
    most_points = max(int(affordable), _LEAST_POINTS_OF_A_CLASS)
    most_scored = max(_MOST_LEADS // (count * kept_rivals), 2)
    far_and_near = spaced(count - 1, _MOST_RIVALS).numpy()[None]
    random = np.random.default_rng(seed % 2**64)

    nearest, every, residual_parts, weights, correlations, scored = [], [], [], [], [], []
    reaches, mean_squares = [], []
    for own in np.flatnonzero(classes.has_spread).tolist():
        pairs, residuals, correlation, reach = _class_leads(classes, own, most_points)
        mean_squares.append(float(np.mean(reach**2)))
        rows = spaced(len(residuals), most_scored).numpy()
        scored.append(len(rows))
        if ways < count:
            # Each point meets several sets, so that their draw adds little noise.
            rows = np.tile(rows, max(1, most_scored // 4 // len(rows)))
        residuals = residuals[rows]
        reaches.append(reach[rows, None])
        leads = pairs.gap + pairs.rival_spread / pairs.rival_size + residuals
        if ways < count:
            present = np.broadcast_to(np.arange(count - 1) < ways - 1, leads.shape)
            leads[~random.permuted(present, axis=1)] = np.inf
        rivals = np.argpartition(leads, kept_rivals - 1, axis=1)[:, :kept_rivals]
        nearest.append(_select_rivals(pairs, rivals))
        every.append(_select_rivals(pairs, far_and_near))
        residual_parts.append(np.take_along_axis(residuals, rivals, axis=1))
        weights.append(np.full(len(rivals), 1 / len(rivals)))
        correlations.append(correlation)
    all_pairs = _join(every)
    return LeadSample(
        _join(nearest),
        np.concatenate(residual_parts),
        np.concatenate(weights) / len(weights),
        all_pairs,
        float(np.mean(correlations)),
        count,
        np.array(scored),
        ways,
        np.concatenate(reaches),
        _tail_weight(mean_squares, all_pairs),
        classes.sizes[classes.has_spread],
        float(classes.has_spread.mean()),
    )
