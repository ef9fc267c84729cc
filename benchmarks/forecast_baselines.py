"""Other ways to estimate accuracy from `[classes, shots, width]` support points alone."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

Floats = NDArray[np.float64]


def _leads(support: Floats, corrected: bool) -> Floats:
    """Each point's leave-one-out lead to its nearest rival."""
    classes, shots, _ = support.shape
    means, own = support.mean(1), np.arange(classes)
    squares = ((support[:, :, None] - means) ** 2).sum(-1)
    spreads = support.var(1, ddof=1).sum(-1) * corrected
    to_own = squares[own, :, own] * (shots / (shots - 1)) ** 2 - spreads[:, None] / (shots - 1)
    squares[own, :, own] = np.inf
    return (squares - spreads / shots).min(-1) - to_own


def leave_one_out(support: Floats, _shots: int) -> float:
    return float((_leads(support, corrected=False) > 0).mean())


def smoothed(support: Floats, _shots: int) -> float:
    """Leads corrected for the means' noise, under a Gaussian kernel that keeps their variance."""
    leads = _leads(support, corrected=True)
    share = leads.size ** (-2 / 5)
    centers = leads.mean() + np.sqrt(1 - share) * (leads - leads.mean())
    return float(ndtr(centers / (np.sqrt(share) * leads.std())).mean())


def signal_to_noise(support: Floats, shots: int) -> float:
    """Each pair's lead as one Gaussian, with plug-in moments, and the pairs as independent."""
    classes, size, _ = support.shape
    means = support.mean(1)
    offsets = (support - means[:, None]) / np.sqrt(size - 1)
    spreads = (offsets**2).sum((1, 2))
    axes = means[:, None] - means
    along = (np.einsum("jxd,jid->jix", offsets, axes) ** 2).sum(-1)
    signal = (axes**2).sum(-1) - (spreads[:, None] + spreads) / size
    signal += (spreads - spreads[:, None]) / shots
    noise = 2 * np.sqrt(along + np.eye(classes))
    return float(np.where(np.eye(classes), 1, ndtr(signal / noise)).prod(1).mean())


BASELINES = {"leave-one-out": leave_one_out, "smoothed": smoothed, "Gaussian": signal_to_noise}
