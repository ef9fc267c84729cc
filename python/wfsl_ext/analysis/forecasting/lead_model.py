"""The accuracy that a sample of leads implies at any shot count. See docs/forecasts.md."""

import math
from typing import NamedTuple

import numpy as np
import torch

from wfsl_ext.analysis.forecasting.leads import Floats, LeadSample, Pairs

_QUADRATURE_NODES = 15
# Nearer 1, the integrand is too steep for so few nodes.
_MOST_CORRELATION = 0.9
_TINY = 1e-290
# Between these tail weights, a point's kernel goes from its class's width to its own.
_LIGHT_TAILS, HEAVY_TAILS = 1.25, 2.0


def smoothing(sample: LeadSample) -> float:
    """Smoothing trades noise for bias. Many classes average the noise out, so it fades."""
    return min(1.0, 4 / (sample.classes - 1))


def kernel_share(sample: LeadSample, size: Floats) -> Floats:
    """The share of the leads' variance that a Gaussian kernel stands in for: Scott's rule."""
    return math.sqrt(smoothing(sample)) * size ** (-2 / 5)


def _kernel_scale(sample: LeadSample) -> Floats | float:
    """With heavy tails a few far points make the variance, which would blur all the others."""
    own_share = float(np.interp(sample.tail_weight, (_LIGHT_TAILS, HEAVY_TAILS), (0, 1)))
    return 1 + own_share * (sample.reach - 1)


class _ShotNoise(NamedTuple):
    """The variance that all of a pair's leads gain at another shot count. Negative for more."""

    own: Floats
    rival: Floats

    @property
    def removed(self) -> Floats:
        return np.maximum(-self.own - self.rival, 0)


def _shot_noise(pairs: Pairs, shots: float | None) -> _ShotNoise:
    own_shots, rival_shots = shots or pairs.size, shots or pairs.rival_size
    along_axis = pairs.variance * (1 - pairs.noise_share) * pairs.rival_spread / pairs.spread
    return _ShotNoise(
        pairs.overlap / 4 * (own_shots**-2.0 - pairs.size**-2.0),
        pairs.overlap / 4 * (rival_shots**-2.0 - pairs.rival_size**-2.0)
        + along_axis * (1 / rival_shots - 1 / pairs.rival_size),
    )


def _shrunk_gaps(sample: LeadSample, noise: _ShotNoise, shots: float | None) -> Floats:
    """Empirical Bayes: the pairs that look closest are, in part, only unlucky."""

    def error(pairs: Pairs, noise: _ShotNoise) -> Floats:
        return smoothing(sample) * (pairs.variance / pairs.size + noise.removed)

    gaps, pairs = sample.all_pairs.gap, sample.pairs
    typical_error = error(sample.all_pairs, _shot_noise(sample.all_pairs, shots)).mean()
    true_variance = max(gaps.var() - typical_error, 0) + _TINY
    trust = true_variance / (true_variance + error(pairs, noise))
    return gaps.mean() + trust * (pairs.gap - gaps.mean())


def _all_positive(means: Floats, common: Floats, separate: Floats) -> Floats:
    """The chance for each row of Gaussians that share one factor, given both variances."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    scale = np.sqrt(separate + _TINY)
    centers, slopes = torch.from_numpy(means / scale), torch.from_numpy(np.sqrt(common) / scale)
    each = [torch.special.ndtr(centers.add(slopes, alpha=node)).prod(1) for node in nodes]
    chances = torch.stack(each, 1).numpy()
    return chances @ (weights / weights.sum())


def model_accuracy(sample: LeadSample, shots: float | None, level: float | None = None) -> float:
    """The accuracy with `shots` per class, or for None that of the present prototypes.

    A prototype of fewer shots lies farther from every point. With `level`, each is put as far as
    one of that many shots, so that large classes do not take the small ones' points.
    """
    pairs, noise = sample.pairs, _shot_noise(sample.pairs, shots)
    own_shots, rival_shots = shots or pairs.size, shots or pairs.rival_size
    gaps = _shrunk_gaps(sample, noise, shots)
    means = gaps + pairs.rival_spread / (level or rival_shots) - pairs.spread / (level or own_shots)

    # Variances here are multiples of the pair's. What shrinking leaves in the gaps, of their error
    # and of the shots' noise, is taken from the points instead, so that the total stays right.
    left = 1 - smoothing(sample)
    present = 1 - left / pairs.size
    noise_ratio = (1 / own_shots + 1 / rival_shots) / (1 / pairs.size + 1 / pairs.rival_size)
    wanted = present * (1 + pairs.noise_share * (noise_ratio - 1))
    wanted = wanted / (1 + left * noise.removed / (wanted * pairs.variance + _TINY))
    from_points = (1 - kernel_share(sample, pairs.size)) * np.minimum(wanted, present)
    kernel = (wanted - from_points) * pairs.variance * _kernel_scale(sample)

    correlation = min(max(sample.correlation, 0), _MOST_CORRELATION)
    chances = _all_positive(
        means + np.sqrt(from_points * pairs.size / (pairs.size - 1)) * sample.residuals,
        correlation * kernel + np.maximum(noise.own, 0),
        (1 - correlation) * kernel + np.maximum(noise.rival, 0),
    )
    return min(float(chances @ sample.weights), 1.0)
