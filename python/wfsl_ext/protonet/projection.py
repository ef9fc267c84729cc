"""Principal components of embeddings, for the PCA ProtoNet and the intrinsic dimension."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from wfsl_ext._core.arguments import TensorLike, as_count, as_floats, finite_magnitude
from wfsl_ext._runtime.no_gradient import without_gradient
from wfsl_ext.errors import InputError

PAPER_COMPONENTS = 60
_NO_GRADIENT = (
    "a Projection's directions have no gradient for the embeddings that it was fitted on, since "
    "equal eigenvalues leave them undetermined. Use fit_projection(embeddings.detach()), which "
    "still passes gradients to the embeddings that it projects"
)


@dataclass(frozen=True, eq=False)
class Projection:
    """Principal components, as `fit_projection` returns them. Call it to project embeddings.

    It is the eigendecomposition of the embeddings' covariance matrix, in float64.

    Attributes:
        mean: `[D]`, the mean embedding.
        eigenvalues: `[D]`, the variance along each direction, the largest first.
        directions: `[D, D]`, with an eigenvector in each column. Unlike the other two, they have no
            gradient, and a backward pass that reaches them raises a `RuntimeError`.

    Example:
        >>> from wfsl_ext import protonet
        >>> projection = protonet.fit_projection([[3, 0], [-3, 0], [0, 0.3], [0, -0.3]])
        >>> projection([[2.0, 5.0]], components=1).tolist()
        [[2.0]]
        >>> projection.intrinsic_dimension(), projection.components_for(0.999)
        (1, 2)
    """

    __module__ = "wfsl_ext.protonet"

    mean: Tensor
    eigenvalues: Tensor
    directions: Tensor

    def __call__(self, embeddings: TensorLike, components: int = PAPER_COMPONENTS) -> Tensor:
        """Projects `[..., D]` embeddings, and returns `[..., min(components, D)]`.

        Distances between the results are those that zeroing the other components would leave.
        """
        (points,) = as_floats(embeddings=embeddings)
        if points.shape[-1:] != self.mean.shape:
            raise InputError(
                f"embeddings must have width {len(self.mean)}, got shape {list(points.shape)}"
            )
        leading = self.directions[:, : as_count("components", components)]
        projected = (points.cpu().double() - self.mean) @ leading
        return projected.to(points.device, torch.promote_types(points.dtype, torch.float32))

    def intrinsic_dimension(self, share: float = 0.05) -> int:
        """How many eigenvalues are above `share` times the largest (Fukunaga and Olsen)."""
        return int((self.eigenvalues > share * self.eigenvalues[0]).sum())

    def components_for(self, share: float) -> int:
        """The fewest leading components that hold this share of the variance."""
        held = self.eigenvalues.cumsum(0)
        return int((held < share * held[-1]).sum()) + 1


def fit_batches(batches: Iterable[Tensor]) -> Projection:
    """As `fit_projection`, holding one batch at a time."""
    count, anchor = 0, None
    total = products = torch.zeros((), dtype=torch.float64)
    for batch in batches:
        points = batch.cpu().double()
        finite_magnitude(f"the batch of embeddings that starts at row {count}", points)
        # Sums about a point near the mean do not cancel.
        anchor = points.mean(0) if anchor is None else anchor
        offsets = points - anchor
        count += len(points)
        total, products = total + offsets.sum(0), products + offsets.T @ offsets
    if anchor is None or count < 2:
        raise InputError(f"a covariance needs two embeddings or more, got {count}")
    shift = total / count
    values, vectors = torch.linalg.eigh((products - count * shift.outer(shift)) / (count - 1))
    # An eigenvector's sign is arbitrary. Fixing it makes files from two machines agree.
    vectors = vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
    directions = without_gradient(vectors.detach().flip(1), [total], _NO_GRADIENT)
    return Projection(anchor + shift, values.flip(0).clamp(min=0), directions)


def fit_projection(embeddings: TensorLike) -> Projection:
    """Finds the principal components of `[M, D]` embeddings, where M is at least 2.

    Returns:
        A `Projection`, which holds the mean, the eigenvalues and the directions.

    Example:
        >>> from wfsl_ext import protonet
        >>> projection = protonet.fit_projection([[3, 0], [-3, 0], [0, 0.3], [0, -0.3]])
        >>> projection.eigenvalues.round(decimals=2).tolist()
        [6.0, 0.06]
    """
    (points,) = as_floats(embeddings=embeddings)
    if points.dim() != 2:
        raise InputError(f"embeddings must have shape [points, width], got {list(points.shape)}")
    finite_magnitude("embeddings", points)
    return fit_batches(points.split(4096))
