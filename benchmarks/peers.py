"""The same work as each op, in the fastest plain torch that we could write.

The peers leave out the argument checks and rounding guards that the ops pay for. Arrays keep the
queries in their last dimension wherever that lets torch reduce with whole vectors.
"""

import torch
from torch import Tensor


def prototypes(support: Tensor) -> Tensor:
    return support.mean(-2)


def radii(support: Tensor) -> tuple[Tensor, ...]:
    centers = support.mean(-2)
    offsets = support - centers[..., None, :]
    lengths = torch.linalg.vector_norm(offsets, dim=-1)
    w1 = offsets.abs_().sum((-1, -2)) / support.shape[-2]
    return centers, w1, lengths.square().mean(-1).sqrt(), lengths.amax(-1)


def radii_to_train(support: Tensor) -> tuple[Tensor, ...]:
    """Autograd needs the offsets that `radii` overwrites."""
    centers = support.mean(-2)
    offsets = support - centers[..., None, :]
    lengths = torch.linalg.vector_norm(offsets, dim=-1)
    w1 = offsets.abs().sum((-1, -2)) / support.shape[-2]
    return centers, w1, lengths.square().mean(-1).sqrt(), lengths.amax(-1)


def _squared_norms(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=-1, keepdim=True).square()


def product_by_blas(a: Tensor, b: Tensor, scale: int, of_a: Tensor, of_b: Tensor | None) -> Tensor:
    """`scale * a @ b.mT`, plus a term for each row of `a` and of `b`."""
    return torch.baddbmm(of_a if of_b is None else of_a + of_b.mT, a, b.mT, alpha=scale)


# An op of its own, since torch.compile takes oneDNN's only with a constant weight.
@torch.library.custom_op("peers::linear", mutates_args=())
def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


_linear.register_fake(torch.nn.functional.linear)


def product_by_onednn(
    a: Tensor, b: Tensor, scale: int, of_a: Tensor, of_b: Tensor | None
) -> Tensor:
    """The same for one episode. On some processors oneDNN uses wider vectors than MKL does."""
    if scale != 1:
        a, b = (a * scale, b) if a.numel() < b.numel() else (a, b * scale)
    return _linear(a, b[0], None if of_b is None else of_b.flatten()).add_(of_a)


product = product_by_blas


def sqeuclidean(a: Tensor, b: Tensor) -> Tensor:
    return product(a, b, -2, _squared_norms(a), _squared_norms(b))


def sqeuclidean_by_cdist(a: Tensor, b: Tensor) -> Tensor:
    return torch.cdist(a, b).square()


def sqeuclidean_to_fuse(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, :, None] - b[:, None]).square().sum(-1)


def euclidean(a: Tensor, b: Tensor) -> Tensor:
    return sqeuclidean(a, b).clamp_(min=0).sqrt_()


def manhattan(a: Tensor, b: Tensor) -> Tensor:
    return torch.cdist(a, b, p=1)


def manhattan_to_fuse(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, :, None] - b[:, None]).abs().sum(-1)


def cosine(a: Tensor, b: Tensor) -> Tensor:
    directions = b / torch.linalg.vector_norm(b, dim=-1, keepdim=True)
    return 1 - (a @ directions.mT) / torch.linalg.vector_norm(a, dim=-1, keepdim=True)


def _scores(embeds: Tensor, protos: Tensor) -> Tensor:
    """`[E, N, Q]`: negative squared distances, less the term that all classes share."""
    return torch.baddbmm(-_squared_norms(protos), protos, embeds.mT, alpha=2)


def log_probabilities(embeds: Tensor, protos: Tensor) -> Tensor:
    return _scores(embeds, protos).log_softmax(1).mT


def _cantelli(variance: Tensor, gap: Tensor) -> Tensor:
    return variance / (variance + gap.clamp(min=0).square())


def _outlast(chances: Tensor, own: Tensor) -> Tensor:
    return (1 - chances).scatter(1, own, 1.0).prod(1)


def bound(embeds: Tensor, protos: Tensor, support: Tensor) -> Tensor:
    episodes, ways, k, _ = support.shape
    c = support - protos[:, :, None]
    gram = c @ c.mT
    squares = gram.diagonal(dim1=-1, dim2=-2)
    w2_squared = squares.mean(-1, keepdim=True)
    excess = (squares - w2_squared) / k
    cross = 2 * (k - 1) / k**3 * gram.square().mean((-1, -2))[..., None]
    quadratic = excess.square().mean(-1, keepdim=True) / k + cross

    start = -(c @ protos[..., None]).flatten(1, 2)
    s = product(c.flatten(1, 2), embeds, 1, start, None).view(episodes, ways, k, -1)
    square = sqeuclidean(protos, embeds)
    mean = square + w2_squared / k
    linear = s.square().sum(2) * (4 / k**2)
    variance = torch.add(excess[..., None], s, alpha=-2).square().sum(2) / k**2 + cross

    own = square.min(1, keepdim=True).indices
    own_mean = mean.gather(1, own)
    by_variance = _cantelli(variance + variance.gather(1, own), mean - own_mean)
    t = (square - own_mean).clamp(min=0) * (2 / 3)
    own_s = s.gather(1, own[:, :, None].expand(-1, -1, k, -1))
    step = torch.maximum(s.amax(2), -own_s.amin(2)) * (2 / k)
    bernstein = torch.exp(-1.5 * t * t / (3 * (linear + linear.gather(1, own)) + step * t))
    own_quadratic = quadratic.mT.gather(2, own)
    return _outlast(torch.minimum(by_variance, _cantelli(own_quadratic, t / 2) + bernstein), own)


def support_to_bound(embeds: Tensor, support: Tensor) -> tuple[Tensor, ...]:
    centers, *sizes = radii(support)
    return bound(embeds, centers, support), *sizes


def ball_bound(embeds: Tensor, protos: Tensor, sizes: Tensor, shots: int) -> Tensor:
    squares = sqeuclidean(protos, embeds).clamp_(min=0)
    variances = sizes.square()[..., None] / shots
    own_square, own = squares.min(1, keepdim=True)
    own_variance = variances.mT.gather(2, own)
    gaps = squares.sqrt() - (own_square + own_variance).sqrt()
    return _outlast(_cantelli(variances + own_variance, gaps), own)


def paper_bound(embeds: Tensor, protos: Tensor, sizes: Tensor, k: int, centered: bool) -> Tensor:
    r = sizes[..., None].double()
    reach = torch.linalg.vector_norm(protos, dim=-1).amax(-1)[:, None, None]
    norms = (
        euclidean(protos, embeds) if centered else torch.linalg.vector_norm(embeds, dim=-1)[:, None]
    )
    squares = (norms - r).square()
    spread = 6 * (1 + 1 / k) * (reach + r) - r.amax(1, keepdim=True) * squares
    return (
        (1 - (1 + embeds.shape[-1]) * torch.exp(-1.5 * squares / spread)).prod(1).to(embeds.dtype)
    )


def predict_episodes(pool: Tensor, rows: Tensor, shots: int) -> Tensor:
    """`rows` is `[episodes, ways, shots + queries]`. Returns each query's predicted way."""
    episodes, ways, _ = rows.shape
    protos = torch.nn.functional.embedding(rows[..., :shots], pool).mean(2)
    embeds = torch.nn.functional.embedding(rows[..., shots:].flatten(1), pool)
    return _scores(embeds, protos).max(1).indices.view(episodes, ways, -1)


def draw_episodes(
    classes: int, size: int, episodes: int, ways: int, points: int, device: torch.device
) -> Tensor:
    """Rows of a pool that is sorted into classes of one size."""

    def distinct(rows: int, choices: int, count: int) -> Tensor:
        # A Fisher-Yates shuffle with no deck: several times faster than ranking random keys.
        steps = torch.arange(count, device=device)[:, None]
        partners = (steps + torch.rand(count, rows, device=device) * (choices - steps)).int()
        items = partners.clamp_(max=choices - 1).clone()
        for step in reversed(range(count - 1)):
            items[step + 1 :].masked_fill_(items[step + 1 :] == partners[step], step)
        return items.T.contiguous()

    chosen = distinct(episodes, classes, ways)
    return chosen[..., None] * size + distinct(episodes * ways, size, points).view(
        episodes, ways, points
    )
