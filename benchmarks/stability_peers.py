"""The chance that `stability` encloses, in the fastest plain torch that we could write.

Each peer gives only the estimate: it has no rounding allowance, no ends and no sound bound.
"""

import functools
import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

DRAWS = 16384

Reducer = Callable[..., Tensor]


def _terms(embeds: Tensor, support: Tensor) -> tuple[Tensor, Tensor]:
    """`|a|^2 - 2 s` of `[E, N, m, Q]` less the query's own square, and the Gram matrices."""
    centers = support.mean(-2, keepdim=True)
    offsets = support - centers
    start = (2 * support - centers).mul_(centers).sum(-1).flatten(1)[..., None]
    terms = torch.baddbmm(start, support.flatten(1, 2), embeds.mT, alpha=-2)
    return terms.view(*support.shape[:-1], -1), offsets @ offsets.mT


def sampled_by_weighting(embeds: Tensor, support: Tensor, targets: Tensor, shots: int) -> Tensor:
    """A matrix product for each class, over the queries that it could win."""
    (terms,), (gram,) = _terms(embeds, support)
    ways, points, queries = terms.shape
    terms = torch.cat([terms, terms.new_ones(ways, 1, queries)], 1).mT.contiguous()
    lowest, is_own = (
        terms[..., :points].amin(-1),
        targets == torch.arange(ways).to(targets)[:, None],
    )
    owners = [row.nonzero()[:, 0] for row in is_own]
    wins, block = embeds.new_zeros(queries), 512 if embeds.is_cpu else DRAWS
    own, nearest, scratch = embeds.new_empty(3, queries, block)
    for _ in range(DRAWS // block):
        picks = torch.randint(points, (ways, block, shots), device=gram.device)
        weights = gram.new_zeros(ways, block, points + 1).scatter_(
            2, picks, 1 / shots, reduce="add"
        )
        shares = weights[..., :points]
        weights[..., points] = squares = torch.linalg.vecdot(shares @ gram, shares)
        for i, rows in enumerate(owners):
            own[rows] = terms[i, rows] @ weights[i].T
        is_open = (lowest + squares.amin(1, keepdim=True) <= own.amax(1)) & ~is_own
        nearest.fill_(math.inf)
        for i, count in enumerate(is_open.sum(1).tolist()):
            if count > queries // 2:
                torch.mm(terms[i], weights[i].T, out=scratch).index_fill_(0, owners[i], math.inf)
                torch.minimum(nearest, scratch, out=nearest)
            elif count:
                rows = is_open[i].nonzero()[:, 0]
                found = torch.minimum(terms[i, rows] @ weights[i].T, nearest.index_select(0, rows))
                nearest.index_copy_(0, rows, found)
        wins += nearest.gt_(own).sum(1)
    return wins[None] / DRAWS


def squares_of_picks(gram: Tensor, picks: Tensor) -> Tensor:
    """`|c'|^2` of `[draws, N]`, for picks that count through all classes."""
    points, shots = gram.shape[-1], picks.shape[-1]
    first = torch.arange(len(gram), device=gram.device) * points
    entries, total = gram.flatten(), 0
    for p in range(shots):
        for q in range(p, shots):
            total += entries[picks[..., p] * points + picks[..., q] - first] * (1 + (p != q))
    return total / shots**2


def wins_by_gathering(terms: Tensor, picks: Tensor, squares: Tensor, targets: Tensor) -> Tensor:
    """To be compiled into one loop. `terms` is `[N * m, Q]`, and already divided by the shots."""
    distances = sum(terms[picks[..., p]] for p in range(picks.shape[-1])) + squares[..., None]
    is_own = targets == torch.arange(picks.shape[1], device=picks.device).to(targets)[:, None]
    nearest = torch.where(is_own, math.inf, distances).amin(1)
    return (nearest > torch.where(is_own, distances, 0).sum(1)).to(terms).sum(0)


def sampled_by_gathering(
    embeds: Tensor, support: Tensor, targets: Tensor, shots: int, measure: Reducer, count: Reducer
) -> Tensor:
    (terms,), (gram,) = _terms(embeds, support)
    ways, points, queries = terms.shape
    picks = torch.randint(points, (DRAWS, ways, shots), device=gram.device, dtype=torch.int32)
    picks += torch.arange(ways).to(picks)[:, None] * points
    squares = measure(gram, picks)
    panel = 80 if embeds.is_cpu else queries
    spare = -queries % panel
    terms = torch.nn.functional.pad(terms.flatten(0, 1) / shots, (0, spare))
    owners = torch.nn.functional.pad(targets, (0, spare)).to(terms)
    parts = zip(terms.split(panel, 1), owners.split(panel), strict=True)
    wins = [count(part.contiguous(), picks, squares, own) for part, own in parts]
    return torch.cat(wins)[None, :queries] / DRAWS


def sampled_by_averaging(embeds: Tensor, support: Tensor, targets: Tensor, shots: int) -> Tensor:
    ways, points, _ = support.shape[1:]
    wins, block = 0, 32 if embeds.is_cpu else 1024
    first = torch.arange(ways).to(targets)[:, None] * points
    for _ in range(DRAWS // block):
        picks = torch.randint(points, (block, ways, shots), device=embeds.device) + first
        protos = torch.nn.functional.embedding_bag(picks.flatten(0, 1), support.flatten(0, 2))
        scores = torch.addmm(protos.square().sum(1, keepdim=True), protos, embeds[0].T, alpha=-2)
        scores = scores.view(block, ways, -1)
        wins += (scores.gather(1, targets.expand(block, 1, -1))[:, 0] <= scores.amin(1)).sum(0)
    return wins[None] / DRAWS


@functools.cache
def _listed(points: int, shots: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The weights `[redraws, m]` of every distinct redraw, and their chances."""
    picks = torch.tensor(list(itertools.combinations_with_replacement(range(points), shots)))
    counts = torch.nn.functional.one_hot(picks).sum(1).double()
    logs = math.lgamma(shots + 1) - (counts + 1).lgamma().sum(1) - shots * math.log(points)
    return (counts / shots).to(device, torch.float32), logs.exp().to(device, torch.float32)


def tails_by_sorting(rivals: Tensor, own: Tensor, chances: Tensor) -> Tensor:
    """For `[pairs, redraws]`, the chance that the rival is farther than each own redraw."""
    rivals, order = rivals.sort(-1)
    below = torch.nn.functional.pad(chances[order].cumsum(-1), (1, 0))
    return 1 - below.gather(-1, torch.searchsorted(rivals, own, right=True))


def tails_by_comparing(rivals: Tensor, own: Tensor, chances: Tensor) -> Tensor:
    """The same, to be compiled into one loop."""
    return torch.where(rivals[:, :, None] > own[:, None], chances[:, None], 0).sum(1)


def exact_by_weighting(embeds: Tensor, support: Tensor, shots: int, tails: Reducer) -> Tensor:
    """Finds the rivals that could win, first by a lower limit and then by their nearest redraw."""
    weights, chances = _listed(support.shape[-2], shots, support.device)
    products = (weights[:, :, None] * weights[:, None]).flatten(1)
    block, results = max(1, (2**14 if embeds.is_cpu else 2**20) // embeds.shape[1]), []
    for some_embeds, some_support in zip(embeds.split(block), support.split(block), strict=True):
        terms, gram = _terms(some_embeds, some_support)
        episodes, ways, points, queries = terms.shape
        squares = gram.flatten(-2) @ products.T
        targets = terms.sum(2).min(1).indices
        slots = targets + ways * torch.arange(episodes).to(targets)[:, None]
        own_terms = terms.gather(1, targets[:, None, None].expand(-1, 1, points, -1))[:, 0].mT
        squares = squares.flatten(0, 1)
        own = squares[slots.flatten()].addmm_(own_terms.flatten(0, 1), weights.T)
        farthest = own.amax(1)
        is_open = terms.amin(2) <= farthest.view(episodes, 1, queries)
        episode, way, query = is_open.scatter_(1, targets[:, None], False).nonzero(as_tuple=True)
        rivals = squares[episode * ways + way].addmm_(terms[episode, way, :, query], weights.T)
        rows = episode * queries + query
        near = (rivals.amin(1) <= farthest[rows]).nonzero()[:, 0]
        result = own.new_ones(len(own))
        if len(near) > 0:
            at_risk, places = rows[near].unique(return_inverse=True)
            survival = own.new_ones(len(at_risk), len(chances))
            beyond = tails(rivals[near], own[rows[near]], chances)
            survival.scatter_reduce_(0, places[:, None].expand_as(beyond), beyond, "prod")
            result[at_risk] = survival @ chances
        results.append(result.view(episodes, queries))
    return torch.cat(results)
