"""The nearest mean's scores, and its certificate for prototypes that are given."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_floats, as_indices, finite_magnitude
from wfsl_ext._core.rows import row_blocks
from wfsl_ext._core.units import in_units, unit_of
from wfsl_ext.errors import InputError
from wfsl_ext.guarantees.certificate import (
    Certificate,
    as_confidence,
    certify_flags,
    warn_of_doubts,
)
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import Compared, find_repeats
from wfsl_ext.guarantees.ranking import Ranking
from wfsl_ext.guarantees.shift import as_shift
from wfsl_ext.ops.distances import distances


def closeness(queries: Tensor, centers: Tensor) -> Tensor:
    """`[Q, N]`, the negative squared distances, which stay finite."""
    return distances(queries, centers).clamp_(max=torch.finfo(torch.float64).max).neg_()


def nearest_is_right(embeds: Tensor, protos: Tensor, targets: NDArray[np.intp]) -> Mask:
    """A tie is not right."""
    unit = unit_of(finite_magnitude("protos", protos))
    centers, right = in_units(protos, unit), np.empty(len(embeds), dtype=bool)
    for block in row_blocks(len(embeds), sum(protos.shape)):
        ranking = Ranking(closeness(in_units(embeds[block], unit), centers))
        right[block] = (ranking.best.numpy() == targets[block]) & ~ranking.tied.numpy()
    return right


def _check_shapes(embeds: Tensor, protos: Tensor, targets: Tensor) -> None:
    if protos.dim() != 2 or protos.shape[0] < 2 or protos.shape[1] == 0:
        raise InputError(
            "protos must have shape [classes, width], with two classes or more, got "
            f"{list(protos.shape)}"
        )
    if embeds.dim() != 2 or embeds.shape[1] != protos.shape[1]:
        raise InputError(
            f"embeds must have shape [points, {protos.shape[1]}], to match protos, got "
            f"{list(embeds.shape)}"
        )
    if targets.shape != embeds.shape[:1]:
        raise InputError(
            f"targets must have one entry for each of the {len(embeds)} rows of embeds, got shape "
            f"{list(targets.shape)}"
        )
    outside = ((targets < 0) | (targets >= len(protos))).nonzero()
    if len(outside):
        row = int(outside[0])
        raise InputError(
            f"targets must be positions in the class order, from 0 to {len(protos) - 1}, got "
            f"{int(targets[row])} in row {row}"
        )


def certify(
    embeds: TensorLike,
    protos: TensorLike,
    targets: TensorLike,
    *,
    confidence: float = 0.95,
    shift: float = 0.0,
    ground_cost: str = "manhattan",
) -> Certificate:
    """A lower bound on the nearest-prototype rule's accuracy on unseen data, at any sample size.

    Without a shift it is the one-sided Clopper-Pearson limit on the share of the held-out points
    that are nearest to their own class's prototype. A tie is an error. With a shift, a point also
    counts as partly wrong if its margin, the distance to the nearest wrong decision, is small.

    The points must be independent of each other, and must have had no part in making the
    prototypes or training the embedding. The claim is for the class mix that they were drawn from,
    or for their own proportions if the counts were fixed. A row that repeats an earlier one or a
    prototype may be a copy, so it counts only if it is wrong, with an `EvidenceWarning`.

    Args:
        embeds: `[Q, D]`, the held-out points.
        protos: `[N, D]`, the prototypes of two classes or more.
        targets: `[Q]`, each point's true class, as a row number of `protos`.
        confidence: the chance, over the draw of the points, that the bound is true. At least 0.75.
        shift: makes the bound hold for every distribution within this Wasserstein-1 distance of
            the data's, with labels kept. It is in the embedding's units.
        ground_cost: `"manhattan"` or `"euclidean"`, the cost of moving a point.

    Returns:
        A `Certificate`, whose `lower` is the bound.

    Example:
        >>> import numpy as np
        >>> import wfsl_ext
        >>> held_out, protos = np.linspace(-5, 5, 100)[:, None], [[-2.0], [3.0]]
        >>> targets = [0] * 50 + [1] * 50
        >>> certificate = wfsl_ext.certify(held_out, protos, targets)
        >>> certificate.observed, round(certificate.lower, 2)
        (0.95, 0.9)
        >>> round(wfsl_ext.certify(held_out, protos, targets, shift=0.05).lower, 2)
        0.72
    """
    confidence, moved = as_confidence(confidence), as_shift(shift, ground_cost)
    points, centers = (values.detach() for values in as_floats(embeds=embeds, protos=protos))
    device = targets.device if isinstance(targets, Tensor) else torch.device("cpu")
    own = as_indices("targets", targets, device).cpu()
    _check_shapes(points, centers, own)
    finite_magnitude("embeds", points)
    right, classes = nearest_is_right(points, centers, own.numpy()), np.arange(len(centers))
    # With one shot, a prototype is that shot.
    shots, rows = Compared(centers, classes), Compared(points, own.numpy())
    repeats = find_repeats(shots, rows, "embeds", "prototypes")
    moved = moved.measured(points, centers, own)
    certificate = certify_flags(right, own.numpy(), classes.tolist(), repeats, confidence, moved)
    warn_of_doubts(certificate, repeats)
    return certificate
