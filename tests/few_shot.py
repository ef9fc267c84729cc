"""Pools to simulate on, real and awkward, and tasks drawn from them."""

import functools

import numpy as np

from wfsl_ext.analysis.nearest_mean import nearest_is_right
from wfsl_ext.guarantees.certificate import certify_flags
from wfsl_ext.guarantees.copies.held_out import Repeats
from wfsl_ext.guarantees.shift import Shift

REAL = ["digits", "omniglot-conv4", "banking77-minilm", "cifarfs-dinov2"]
AWKWARD = ["heavy tails", "pure noise", "repeated rows", "unequal spreads"]


@functools.cache
def awkward_pool(name, classes=24, size=120, width=16):
    random = np.random.default_rng(AWKWARD.index(name))
    labels = np.arange(classes).repeat(size)
    means = random.normal(size=(classes, width))[labels] * 1.2
    noise = random.normal(size=means.shape)
    points = {
        "heavy tails": means + noise / np.sqrt(random.chisquare(3, (len(labels), 1)) / 3),
        "pure noise": noise,
        "repeated rows": (means + noise)[:, :5] > 0,
        "unequal spreads": means + noise * np.exp(random.normal(size=classes) / 2)[labels, None],
    }
    return points[name].astype(np.float64), labels


def gaussian_pool(sizes, width=8, separation=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    means = rng.normal(size=(len(sizes), width)) * separation
    spreads = rng.uniform(0.5, 1.5, size=(len(sizes), 1))
    return means[labels] + spreads[labels] * rng.normal(size=(len(labels), width)), labels


class Tasks:
    def __init__(self, name, pool_named, seed=0):
        self.points, labels = awkward_pool(name) if name in AWKWARD else pool_named(name)
        self.labels = np.unique(labels, return_inverse=True)[1]
        self.members = [np.flatnonzero(self.labels == c) for c in range(self.labels.max() + 1)]
        self.random = np.random.default_rng(seed)

    def draw(self, ways, shots, queries=None):
        """Distinct rows for the shots and the queries. A count may be one for each class."""
        classes = self.random.permutation(len(self.members))[:ways]
        rows = [self.random.permutation(self.members[c]) for c in classes]
        shots = np.broadcast_to(shots, len(classes))
        ends = shots + np.broadcast_to(len(self.labels) if queries is None else queries, len(rows))
        return (
            np.concatenate([own[:first] for own, first in zip(rows, shots, strict=True)]),
            np.concatenate([own[a:b] for own, a, b in zip(rows, shots, ends, strict=True)]),
        )

    def strangers(self, shots):
        return np.flatnonzero(~np.isin(self.labels, self.labels[shots]))

    def noisy(self, points, share=0.02):
        """With noise that is a `share` of the pool's own in each column."""
        return points + share * self._deviations * self.random.normal(size=points.shape)

    @functools.cached_property
    def _deviations(self):
        return self.points.std(0, dtype=np.float64)

    def __getitem__(self, rows):
        return self.points[rows], self.labels[rows]


def repeats_among(rows):
    """For rows that were drawn from a finite set, by their numbers in it."""
    _, first, groups = np.unique(rows, return_index=True, return_inverse=True)
    return Repeats(first[groups], [])


def at_most(shares, promised):
    """Whether a mean over independent draws is within three standard errors of the promise."""
    return np.mean(shares) <= promised + 3 * np.std(shares) / np.sqrt(len(shares))


def floor_of(points, protos, targets, doubtful=None, shift=0.0, ground_cost="manhattan"):
    """The certificate's floor with no search for copies, so that a test chooses the doubtful."""
    rows = np.arange(len(targets))
    repeats = Repeats(rows if doubtful is None else np.where(doubtful, -1, rows), [])
    right = nearest_is_right(points, protos, targets.numpy())
    moved = Shift(shift, ground_cost).measured(points, protos, targets)
    return certify_flags(right, targets.numpy(), range(len(protos)), repeats, 0.95, moved).lower
