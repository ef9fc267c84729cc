"""Independent truth: enumeration, and the formulas written out plainly in float64 NumPy."""

import itertools
from bisect import bisect_right
from fractions import Fraction
from math import lcm, lgamma, prod

import numpy as np

log_factorial = np.vectorize(lambda count: lgamma(count + 1))


def exact_probability(x, classes, shots, target):
    """Over every support set, in whole numbers, so that a tie is a tie."""
    arrays = [np.asarray(values, float).tolist() for values in ([x], *classes)]
    # In this unit every coordinate is whole, and so is that of every prototype.
    unit = max(v.as_integer_ratio()[1] for rows in arrays for row in rows for v in row)
    unit *= lcm(*map(int, shots))

    def whole(value):
        numerator, denominator = value.as_integer_ratio()
        return numerator * unit // denominator

    (query,), *members = ([list(map(whole, row)) for row in rows] for rows in arrays)
    squares = []
    for rows, k in zip(members, map(int, shots), strict=True):
        known = {
            draw: sum((q - sum(rows[p][d] for p in draw) // k) ** 2 for d, q in enumerate(query))
            for draw in itertools.combinations_with_replacement(range(len(rows)), k)
        }
        draws = itertools.product(range(len(rows)), repeat=k)
        squares.append(sorted(known[tuple(sorted(draw))] for draw in draws))
    own = squares.pop(target)
    # Given the own distance, the rivals' draws are independent.
    wins = sum(prod(len(r) - bisect_right(r, mine) for r in squares) for mine in own)
    return Fraction(wins, len(own) * prod(map(len, squares)))


def listed_probability(queries, classes, shots, targets):
    """The same for many queries and larger classes, in float64, by averaging the points."""
    squares, chances = [], []
    for points, k in zip(classes, shots, strict=True):
        draws = np.array(list(itertools.combinations_with_replacement(range(len(points)), k)))
        counts = np.stack([np.bincount(draw, minlength=len(points)) for draw in draws])
        squares.append(np.square(queries[:, None] - counts @ points / k).sum(-1))
        logs = log_factorial(k) - log_factorial(counts).sum(1) - k * np.log(len(points))
        chances.append(np.exp(logs))
    found = []
    for q, own in enumerate(targets):
        rivals = (i for i in range(len(classes)) if i != own)
        wins = prod((squares[i][q] > squares[own][q][:, None]) @ chances[i] for i in rivals)
        found.append(np.sum(wins * chances[own]))
    return np.array(found)


def cantelli(variance, gap):
    return variance / (variance + gap**2) if gap > 0 else 1.0


def moments(x, points, k):
    c = points - points.mean(0)
    a = x - points.mean(0)
    s, squares = a @ c.T, (c**2).sum(1)
    q = (squares.var() + 2 * (k - 1) * ((c @ c.T) ** 2).mean()) / k**3
    linear = 4 * (s**2).mean(-1) / k
    return {
        "square": (a**2).sum(-1),
        "mean": (a**2).sum(-1) + squares.mean() / k,
        "var": linear - 4 * (s * squares).mean(-1) / k**2 + q,
        "linear": linear,
        "q": q,
        "s": s / k,
    }


def plain_bound(x, classes, shots, target):
    rivals = [moments(x, points, k) for points, k in zip(classes, shots, strict=True)]
    own, result = rivals.pop(target), 1.0
    for rival in rivals:
        chance = cantelli(rival["var"] + own["var"], rival["mean"] - own["mean"])
        if (h := rival["square"] - own["mean"]) > 0:
            t, b = 2 * h / 3, 2 * max(rival["s"].max(), (-own["s"]).max())
            tail = np.exp(-1.5 * t**2 / (3 * (rival["linear"] + own["linear"]) + b * t))
            chance = min(chance, cantelli(own["q"], h / 3) + tail)
        result *= 1 - chance
    return result


def plain_paper_bound(x, protos, radii, k, support_radius, dim, centered):
    t = np.linalg.norm(x - protos if centered else x[None], axis=1) - radii
    v = 2 * (1 + 1 / k) * (support_radius + radii)
    return np.prod(1 - (1 + dim) * np.exp(-1.5 * t**2 / (3 * v - radii.max() * t**2)))


def plain_pairwise_bound(queries, classes, shots):
    """Cantelli's inequality on each pair of classes' margin, and a union bound over rivals."""
    found = [moments(queries, points, shots) for points in classes]
    mean, var = (np.stack([m[key] for m in found]) for key in ("mean", "var"))  # [i, j, query]
    own = np.arange(len(classes))
    gaps, noise = mean - mean[own, own], var + var[own, own]
    chances = np.vectorize(cantelli)(gaps.var(-1) + noise.mean(-1), gaps.mean(-1))
    return np.maximum(0, 2 - chances.sum(0)).mean()  # A class against itself counts 1.
