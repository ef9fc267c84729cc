"""What more shots would buy for Gaussian classes that are as accurate now as the labelled ones.

Where the prototypes' noise is much of each lead, it cannot be taken back out point by point.
This model needs only moments pooled over all the classes. See docs/forecasts.md.
"""

import math

import numpy as np

from wfsl_ext._core.rows import spaced
from wfsl_ext.analysis.forecasting.leads import LeadSample

_MOST_CLASSES = 64
# An even grid, since the chance of beating a thousand rivals is too steep for Gauss-Hermite.
_NODES = np.linspace(-5, 5, 25)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
# Gaps that scatter by more than this share of their mean show groups of classes, far apart.
_MOST_SCATTER = 0.4
# In spreads. So far apart, no class is confused with another.
_AMPLE_GAP = 100
_BISECTIONS = 24
_TINY = 1e-100


def _scale_without(variance: float, part: float) -> float:
    """The factor that takes `part` out of some values' variance."""
    return math.sqrt(max(1 - part / (variance + _TINY), 0))


class GaussianClasses:
    """Classes with the sample's gaps and spreads, less their error. The gaps can move together.

    Args:
        sample: the measured leads.
        level: the shots that set each present prototype's distance, as in `model_accuracy`.
        optimism: the share to take away of the variance that no shots would remove.
    """

    def __init__(self, sample: LeadSample, level: float, optimism: float = 0.0) -> None:
        pairs, unit = sample.all_pairs, float(sample.all_pairs.spread.mean())
        own, rival = pairs.size, pairs.rival_size
        gaps = np.minimum(pairs.gap, _AMPLE_GAP * unit) / unit
        spreads, rival_spreads = pairs.spread / unit, pairs.rival_spread / unit
        mean_gap = max(gaps.mean(), 0)
        length = np.mean(pairs.gap + pairs.spread / own + pairs.rival_spread / rival)
        # With a covariance S, these are tr(S S) and the variance along the axis of a pair.
        overlap = pairs.overlap.mean() / unit / unit / 8
        along_axis = min(pairs.variance.mean() / (4 * length), unit) / unit if length > 0 else 0

        linear = 4 * along_axis * mean_gap * (1 / own + 1 / rival)
        own_pairs, rival_pairs = own * (own - 1), rival * np.maximum(rival - 1, 1)
        quadratic = overlap * (2 / own_pairs + 2 / rival_pairs + 4 / (own * rival))
        gap_error = np.mean(linear + quadratic)
        spread_error = np.mean(2 * overlap / (own - 1))
        # Noise hides which pairs are the close ones, so the gaps' scatter joins every lead's.
        scatter = min(max(gaps.var() - gap_error, 0), (_MOST_SCATTER * mean_gap) ** 2)

        rows = spaced(len(gaps), _MOST_CLASSES).numpy()
        self._gaps = (gaps[rows] - gaps.max()) * _scale_without(gaps.var(), gap_error + scatter)
        excess = (rival_spreads - spreads)[rows]
        self._rival_excess = excess * _scale_without(spreads.var(), spread_error)
        self._sizes, self._rival_sizes, self._level = own[rows], rival[rows], level
        self._overlap = overlap
        self._along_axis = (1 - optimism) * along_axis
        self._scatter = (1 - optimism) * scatter / (mean_gap**2 + _TINY)
        self._rivals_per_column = (sample.ways - 1) / gaps.shape[1]
        self._widest_gaps = dict[float, float | None]()

    def grown(self, accuracy: float, shots: float) -> float:
        """The accuracy with `shots`, if the present shots give `accuracy`."""
        if accuracy not in self._widest_gaps:
            self._widest_gaps[accuracy] = self._widest_gap_for(accuracy)
        widest = self._widest_gaps[accuracy]
        return accuracy if widest is None else self._accuracy(widest, shots)

    def _accuracy(self, widest_gap: float, shots: float | None = None) -> float:
        from scipy.special import ndtr

        own, rival = shots or self._sizes, shots or self._rival_sizes
        gaps = np.maximum(self._gaps + widest_gap, 0)
        of_points = 4 * self._along_axis * gaps
        # Between equally distant classes, half of a lead's variance is common to all rivals.
        half = (of_points + self._scatter * gaps**2) / 2 + _TINY
        common = half + self._overlap * (4 / own + 2 / own**2)
        separate = half + self._overlap * (4 / rival + 2 / rival**2) + of_points / rival
        centers = (gaps + self._rival_excess / (shots or self._level)) / np.sqrt(separate)
        wins = ndtr(centers + _NODES[:, None, None] * np.sqrt(common / separate))
        return min(float((wins.prod(2) ** self._rivals_per_column).mean(1) @ _WEIGHTS), 1.0)

    def _widest_gap_for(self, accuracy: float) -> float | None:
        """None if `accuracy` is no better than chance, or more than any gap gives."""
        ample = _AMPLE_GAP - float(self._gaps.min())
        if not self._accuracy(0) < accuracy < self._accuracy(ample):
            return None
        # Accuracy rises with the root of a gap, so the search runs over roots.
        low, high = 0.0, math.sqrt(ample)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if self._accuracy(middle**2) < accuracy else (low, middle)
        return high**2
