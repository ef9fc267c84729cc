"""Accuracy against shots, with its interval, from two models of the leads and a few measurements.

Accuracies are on the angle scale until they leave. See docs/forecasts.md.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.analysis.forecasting.gaussian_model import GaussianClasses
from wfsl_ext.analysis.forecasting.lead_model import HEAVY_TAILS, kernel_share, model_accuracy
from wfsl_ext.analysis.forecasting.leads import LeadSample, Pairs

_TAIL = 0.025
# Between these shares of the leads' variance, the prototypes' noise becomes too much to take out
# of each point, and Gaussian classes take over.
_LITTLE_NOISE, _MUCH_NOISE = 0.3, 0.6
_MOST_OPTIMISM = 0.9
# Past this, the small classes are too few among many to sway the accuracy any further.
_MOST_UNEVENNESS = 4


def _to_angle(accuracy: float) -> float:
    """On this scale a share of n trials has variance 1 / 4n, whatever the share."""
    return math.asin(math.sqrt(accuracy))


def _to_share(angle: float) -> float:
    return math.sin(min(max(angle, 0), math.pi / 2)) ** 2


class LearningCurve:
    """It keeps no reference to the points. `errors` are the model's, at the measured shots."""

    def __init__(self, sample: LeadSample, errors: dict[int, float]) -> None:
        self._sample, self._sizes, self._errors = sample, sample.sizes, errors
        self._angles = dict[int | None, float]()
        self._chance = _to_angle(1 / sample.ways)
        # The equal count that leaves as much noise in the prototypes as the present ones. It is
        # rounded, so that equal classes give exactly their size.
        self._present_shots = round(float(1 / np.mean(1 / sample.sizes)), 6)

    @classmethod
    def through(cls, sample: LeadSample, measured: dict[int, float]) -> "LearningCurve":
        """The curve that meets the accuracy `measured` at each of some shot counts."""
        curve = cls(sample, {})
        curve._errors = {k: _to_angle(value) - curve._modelled(k) for k, value in measured.items()}
        return curve

    @classmethod
    def from_plain(cls, sample: dict[str, Any], errors: dict[int, float]) -> "LearningCurve":
        pairs: dict[str, Any] = {name: Pairs(**sample[name]) for name in ("pairs", "all_pairs")}
        return cls(LeadSample(**sample | pairs), errors)

    def as_plain(self) -> dict[str, Any]:
        """The arguments of `from_plain`, for a pickle that names none of these classes."""
        pairs = {name: getattr(self._sample, name)._asdict() for name in ("pairs", "all_pairs")}
        return {"sample": self._sample._asdict() | pairs, "errors": self._errors}

    @property
    def heavy_tails(self) -> bool:
        return self._sample.tail_weight > HEAVY_TAILS

    def accuracy(self, shots: int | None) -> float:
        return _to_share(self._center(shots))

    def interval(self, shots: int | None) -> Interval:
        center, doubt = self._center(shots), self._sampling_half_width(shots)
        # What the model adds to the nearest measured accuracy may be off by as much again. Gaussian
        # classes get half that allowance, since their own range is added below.
        extrapolation = min(abs(center - self._center(seen)) for seen in (None, *self._errors))
        half_width = math.hypot(doubt, extrapolation * (1 - self._noisiness / 2))
        low, high = _to_share(center - half_width), _to_share(center + half_width)
        if shots is not None and shots > self._present_shots:
            # More shots multiply the doubt too: chance stays chance, but a little more may go far.
            worst, best = self._start - doubt, max(self._start, self._chance) + doubt
            low = min(low, self._gaussian.grown(_to_share(worst), shots))
            high = max(high, self._hopeful_gaussian.grown(_to_share(best), shots))
        known = self._sample.known_share
        return known * low, 1 - known * (1 - high)

    @cached_property
    def _noisiness(self) -> float:
        """From 0, where the leads show the classes, to 1, where they show the shots' luck."""
        pairs = self._sample.pairs
        # The variance within a class does not show the noise that moves all its leads together.
        shares = pairs.noise_share * pairs.size / (pairs.size - 1)
        noise_share = shares.mean(1) @ self._sample.weights
        return float(np.interp(noise_share, (_LITTLE_NOISE, _MUCH_NOISE), (0, 1)))

    @cached_property
    def _start(self) -> float:
        """The present accuracy, without the pull of the larger classes."""
        return _to_angle(model_accuracy(self._sample, None, level=self._present_shots))

    @cached_property
    def _gaussian(self) -> GaussianClasses:
        return GaussianClasses(self._sample, self._present_shots)

    @cached_property
    def _hopeful_gaussian(self) -> GaussianClasses:
        """Noisy means hide the axes between classes, along which points may vary far less."""
        return GaussianClasses(self._sample, self._present_shots, _MOST_OPTIMISM * self._noisiness)

    def _modelled(self, shots: int | None) -> float:
        if shots not in self._angles:
            self._angles[shots] = _to_angle(model_accuracy(self._sample, shots))
        return self._angles[shots]

    def _center(self, shots: int | None) -> float:
        """The model, bent through what was measured. The bend ends at the present shots."""
        if shots is None:
            return self._modelled(None)
        if shots > self._present_shots:
            # Present shots that do worse than chance were unlucky, and more would not keep that up.
            return max(self._beyond_present(shots), self._chance)
        inverses = np.array([np.mean(1 / self._sizes), *(1 / k for k in reversed(self._errors))])
        errors = np.array([0, *reversed(self._errors.values())])
        return self._modelled(shots) + float(np.interp(1 / shots, inverses, errors))

    def _beyond_present(self, shots: int) -> float:
        by_points = self._modelled(shots)
        if not self._noisiness:
            return by_points
        # Noise left in the leads only lowers what they give, so the result never goes under that.
        grown = max(_to_angle(self._gaussian.grown(_to_share(self._start), shots)), by_points)
        # More shots would multiply any accuracy above chance, so what may be luck is discounted.
        error = self._standard_error(None)
        belief = 1 - (error / max(self._start - self._chance, error)) ** 2
        by_gaussian = self._start + belief * (grown - self._start)
        return by_points + self._noisiness * (by_gaussian - by_points)

    def _standard_error(self, shots: int | None) -> float:
        scored, sizes = self._sample.scored, self._sizes
        # Shots beyond the present ones average away the luck of these, which the kernel stood for.
        beyond = np.maximum(0, 1 - sizes / shots) if shots else 0
        faded = beyond * kernel_share(self._sample, sizes) * (1 - self._noisiness)
        # Noisy leads are not independent. Two points are each in the other's prototype, and a
        # small class's luck is in the leads of every larger one.
        unevenness = min(np.mean(sizes**-2.0) / np.mean(1 / sizes) ** 2, _MOST_UNEVENNESS)
        dependence = 1 + self._noisiness * (1.5 * unevenness - 1)
        return math.sqrt(dependence * np.sum((1 - faded) / (4 * scored))) / len(scored)

    def _sampling_half_width(self, shots: int | None) -> float:
        """The interval's half-width, before any allowance for extrapolating."""
        from scipy.special import stdtrit

        quantile = stdtrit(np.sum(self._sample.scored - 1), 1 - _TAIL)
        # The model's corrections are of order 1 / size, and more classes do not average out their
        # error.
        bias = np.mean(1 / self._sizes) / 4
        return math.hypot(quantile * self._standard_error(shots), bias)
